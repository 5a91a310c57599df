"""PyTorch modules on complex input."""

from ..frameworks import require_framework

require_framework("torch", "PyTorch")
