"""Complex sin, cos and exp from real ones.

On a CPU, PyTorch vectorises the real functions and not the complex ones, which are then some twenty times slower and
most of the cost of a corrected step. With x = a + ib, each function and its derivative are products of sin and cos of
one part with exponentials of the other.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .modules import is_transformed

LEAST_SIZE = 512  # numbers in a tensor; with fewer, the calls cost more than they save


def elementary(function: Callable[..., Tensor], x: Tensor, **options: Any) -> Tensor:
    """``function(x)``, where that is the sine, the cosine or the exponential."""
    # torch.func cannot see into a hand-written backward pass of this kind.
    if options or is_transformed() or not (x.is_complex() and x.is_cpu and x.numel() >= LEAST_SIZE):
        return function(x, **options)
    return _FromRealParts.apply(x, function.__name__)


class _FromRealParts(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: Tensor, name: str) -> Tensor:
        a, b = x.real.contiguous(), x.imag.resolve_neg().contiguous()
        # Backpropagation multiplies by the conjugate of the derivative.
        if name == "exp":
            size = a.exp()
            first, second = size * b.cos(), size * b.sin()
            value, slope_parts = torch.complex(first, second), ((first, 1), (second, -1))
        else:
            rising = b.exp().mul_(0.5)
            falling = 0.25 / rising
            cosh, sinh, sin, cos = rising + falling, rising - falling, a.sin(), a.cos()
            if name == "cos":  # cos a = sin(a + π/2)
                sin, cos = cos, sin.neg_()
            value, slope_parts = torch.complex(sin * cosh, cos * sinh), ((cos, cosh), (sin, sinh))
        if ctx.needs_input_grad[0]:
            ctx.save_for_backward(x, torch.complex(*(left * right for left, right in slope_parts)))
            ctx.name = name
        return value

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        x, slope = ctx.saved_tensors
        if torch.is_grad_enabled():  # a second derivative is wanted, so the first must depend on x
            slope = {"exp": x.exp, "sin": x.cos, "cos": lambda: -x.sin()}[ctx.name]().conj()
        return gradient * slope, None
