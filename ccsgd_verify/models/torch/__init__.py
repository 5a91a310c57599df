"""PyTorch modules on complex input."""

from .. import require_framework

require_framework("torch", "PyTorch")
