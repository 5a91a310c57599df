"""Complex sin and cos from real ones.

On a CPU, PyTorch vectorises the real functions and not the complex ones, which are then some twenty times slower and
most of the cost of a corrected step. With x = a + ib, each is made of sin a, cos a and exp b.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

LEAST_SIZE = 512  # numbers in a tensor; with fewer, the calls cost more than they save


def elementary(function: Callable[..., Tensor], x: Tensor, **options: Any) -> Tensor:
    """``function(x)``, where that is the sine or the cosine."""
    if options or not (x.is_complex() and x.is_cpu and x.numel() >= LEAST_SIZE):
        return function(x, **options)
    a, b = (part.contiguous() for part in torch.view_as_real(x.resolve_conj()).unbind(-1))
    sin, cos = (a.sin(), a.cos()) if function.__name__ == "sin" else (a.cos(), -a.sin())  # cos a = sin(a + π/2)
    rising = b.exp() / 2
    falling = 0.25 / rising
    return torch.complex(sin * (rising + falling), cos * (rising - falling))
