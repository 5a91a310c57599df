"""JAX losses on complex input."""

from .. import require_framework

require_framework("jax", "JAX")
