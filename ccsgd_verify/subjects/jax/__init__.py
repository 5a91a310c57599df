"""JAX losses on complex input."""

from ..frameworks import require_framework

require_framework("jax", "JAX")
