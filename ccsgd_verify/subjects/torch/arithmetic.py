"""Lets an unchanged module with real weights take complex input.

PyTorch will not multiply a real matrix by a complex one, and lacks complex versions of some functions that are
linear or polynomial. Each rule here supplies such a function's one holomorphic extension. A function that has none,
such as ``relu``, is left to raise.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.nn import _reduction, functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ..._util.trees import mapped
from .elementary import elementary

Function = Callable[..., Any]


without_autocast = torch._C._DisableAutocast  # on every device at once. Half precision has no complex arithmetic.


class ComplexArithmetic(TorchFunctionMode):  # type: ignore[misc]
    """Within this context the rules apply, in full precision."""

    def __torch_function__(self, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        hooks = None if torch.compiler.is_compiling() else torch._C._autograd._top_saved_tensors_default_hooks(False)
        if hooks is None and not torch._C._is_any_autocast_enabled():  # torch.compile cannot follow the other path
            return self._step(function, args, kwargs or {})
        with without_autocast(), saved_tensors_hooks(*self.saving(*hooks)) if hooks else nullcontext():
            return self._step(function, args, kwargs or {})

    def saving(self, pack: Function, unpack: Function) -> tuple[Function, Function]:
        """Checkpointing takes its steps again when the backward pass unpacks a tensor, and needs the rules then."""
        return pack, partial(_within_the_rules, unpack)

    def _step(self, function: Function, args: Any, kwargs: Any) -> Any:
        if (rule := RULES.get(function)) is not None and args:
            return rule(function, *args, **kwargs)
        try:
            return function(*args, **kwargs)
        except RuntimeError:
            # An error-free column is typed as complex along with the others, and any function may be applied to it.
            typed_complex = [tensor for tensor in inexact_tensors((args, kwargs)) if tensor.is_complex()]
            if not typed_complex or any(tensor.imag.any() for tensor in typed_complex):
                raise
        return on_real_parts(function, args, kwargs)


class CopyArithmetic(ComplexArithmetic):
    """For the copy of a module that is examined on the CPU. ``dropout`` is a rule in place of those layers' own."""

    def __init__(self, dropout: Function | None = None) -> None:
        super().__init__()
        self.dropout = dropout

    def saving(self, pack: Function, unpack: Function) -> tuple[Function, Function]:
        """Nothing is computed again, since θ is in the module only during its forward pass."""
        return Tensor.detach, lambda tensor: tensor

    def _step(self, function: Function, args: Any, kwargs: Any) -> Any:
        # The code may hold tensors that are no part of any module, and are still on the user's device.
        args, kwargs = mapped(lambda leaf: leaf.cpu() if isinstance(leaf, Tensor) else leaf, (args, kwargs))
        if self.dropout and RULES.get(function) is _masked:
            return self.dropout(function, *args, **kwargs)
        return super()._step(function, args, kwargs)


def _within_the_rules(function: Function, *args: Any) -> Any:
    with ComplexArithmetic():
        return function(*args)


def on_real_parts(function: Function, *arguments: Any) -> Any:
    """Its result is typed as complex again."""
    args, kwargs = map_inexact(torch.real, arguments)
    return map_inexact(lambda tensor: tensor + 0j, function(*args, **kwargs))


def is_inexact(value: Any) -> bool:
    """Whether ``value`` is a tensor of real or complex numbers, and not of labels or indices."""
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def inexact_tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if is_inexact(leaf)]


def map_inexact(function: Function, tree: Any) -> Any:
    return tree_map_only(is_inexact, function, tree)


def _promoted(function: Function, *args: Any, **kwargs: Any) -> Any:
    """A product, with every factor in one type."""
    dtype = reduce(torch.promote_types, (tensor.dtype for tensor in inexact_tensors((args, kwargs))), torch.bool)
    args, kwargs = map_inexact(lambda tensor: tensor.to(dtype), (args, kwargs))
    return function(*args, **kwargs)


def _layer(function: Function, x: Tensor, weight: Tensor, bias: Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
    """A dense or convolutional layer. Real weights act on each part alone, at half the cost of complex ones."""
    if not x.is_complex() or x.dtype.to_real() != weight.dtype:
        return _promoted(function, x, weight, bias, *args, **kwargs)
    real, imaginary = torch.view_as_real(x.resolve_conj()).unbind(-1)
    return torch.complex(
        function(real, weight, bias, *args, **kwargs), function(imaginary, weight, None, *args, **kwargs)
    )


def _bilinear(function: Function, left: Tensor, right: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    """PyTorch's own has no backward pass for complex numbers."""
    products = _promoted(torch.einsum, "...i,oij,...j->...o", left, weight, right)
    return products if bias is None else products + bias


def _affine(function: Function, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """For an affine f, f(a + ib) = f(a) + i (f(b) − f(0))."""
    if not x.is_complex():
        return function(x, *args, **kwargs)
    real, imaginary, at_zero = (function(part, *args, **kwargs) for part in (x.real, x.imag, torch.zeros_like(x.real)))
    return torch.complex(real, imaginary - at_zero)


def _batch_norm(function: Function, x: Tensor, *args: Any, training: bool = False, **kwargs: Any) -> Any:
    """It is affine only while it uses its stored statistics."""
    if training:
        return function(x, *args, training=True, **kwargs)
    return _affine(function, x, *args, **kwargs)


def _masked(function: Function, x: Tensor, *args: Any, inplace: bool = False, **kwargs: Any) -> Any:
    """Dropout, with one mask for both parts."""
    mask = function(torch.ones_like(x.real), *args, **kwargs)
    return x.mul_(mask) if inplace else x * mask


def _like_real_part(function: Function, x: Tensor, **kwargs: Any) -> Any:
    """Noise that the model adds itself. A complex draw would have a mean square of zero."""
    return function(x.real, **kwargs)


def every_unit_kept(function: Function, x: Tensor, p: float, training: bool, inplace: bool) -> Any:
    """Dropout for the checks, which need a fixed function. This mask hides no unit, and has the scale of training."""
    kept = 1 - p if training and p < 1 else 1
    return x.div_(kept) if inplace else x / kept


def no_dropout(function: Function, x: Tensor, **_: Any) -> Any:
    return x


def _aligned(output: Tensor, target: Tensor) -> Tensor:
    """Shapes (n, 1) and (n,) would broadcast to (n, n), which compares every row with every other."""
    return target.reshape(output.shape) if target.squeeze().shape == output.squeeze().shape else target


def _squared_error(
    function: Function, output: Tensor, target: Tensor, reduction: str, weight: Tensor | None = None, **legacy: Any
) -> Any:
    if any(option is not None for option in legacy.values()):
        reduction = _reduction.legacy_get_string(**legacy)
    _reduction.get_enum(reduction)  # which refuses a misspelt one
    error = output - _aligned(output, target.to(torch.result_type(output.real, target)))
    weight = None if weight is None else _aligned(error, weight)
    squares = error * error if weight is None else weight * error * error
    if reduction == "mean":
        return squares.mean() if weight is None else squares.sum() / weight.sum()
    return squares.sum() if reduction == "sum" else squares


def _poisson_loss(function: Function, output: Tensor, target: Tensor, **kwargs: Any) -> Any:
    return function(output, _aligned(output, target), **kwargs)


def _each(owner: Any, names: str, rule: Function) -> dict[Function, Function]:
    return {getattr(owner, name): rule for name in names.split()}


PRODUCTS = "matmul mm bmm mv dot inner addmm addmv baddbmm"
RULES: dict[Function, Function] = {
    **_each(functional, "linear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d", _layer),
    **_each(torch, f"{PRODUCTS} einsum tensordot", _promoted),
    **_each(Tensor, f"{PRODUCTS} __matmul__ __rmatmul__", _promoted),
    **_each(functional, "avg_pool1d avg_pool2d avg_pool3d interpolate", _affine),
    **_each(functional, "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d", _affine),
    **_each(functional, "dropout dropout1d dropout2d dropout3d", _masked),
    **_each(torch, "rand_like randn_like", _like_real_part),
    **_each(torch, "sin cos", elementary),
    **_each(Tensor, "sin cos", elementary),
    torch.bilinear: _bilinear,
    functional.batch_norm: _batch_norm,
    functional.mse_loss: _squared_error,
    functional.poisson_nll_loss: _poisson_loss,
}
