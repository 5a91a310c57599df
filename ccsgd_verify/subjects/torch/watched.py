"""A copy of a module that reports what a training loop does with it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import register_multi_grad_hook
from torch.nn import Module
from torch.optim.optimizer import register_optimizer_step_post_hook

from ..model_watch import Watch
from .arithmetic import inexact_tensors, map_inexact
from .modules import Output, as_array, copy_of, is_transformed

WATCHED = "_is_watched_by_ccsgd_verify"  # an attribute of the copy, and of any copy of that


def watched_copy(module: Module, watch: Watch, input_axes: int) -> Module:
    """The copy is of a subclass, and not given hooks, so that a direct call of ``forward`` is seen too."""
    base: Any = type(module)

    def forward(self: Module, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        if watch.is_probed:
            return base.forward(self, x, *args, **kwargs)
        if watch.removes_v and x.is_complex():
            x = x.real.to(x.dtype)
        if not watch.records:
            return base.forward(self, x, *args, **kwargs)
        seen = x.detach().clone()  # the model may work in place
        output = base.forward(self, x, *args, **kwargs)
        if is_transformed():
            watch.sees_gradients = False
            with torch._C._DisableFuncTorch():
                watch.saw(as_array(torch.func.debug_unwrap(seen)))
        else:
            leading_axes = max(seen.ndim - input_axes, 0)
            _report_on_backward(watch, seen, Output.of(output, seen.shape[:leading_axes]), leading_axes)
            watch.complex_weights |= any(bool(part.imag.any()) for part in self.parameters() if part.is_complex())
        return output

    watched = copy_of(module)
    watched.__class__ = type(base.__name__, (base,), {"forward": forward, "__module__": base.__module__, WATCHED: True})
    if watch.records:
        _OptimiserWatch(watched, watch)
    return watched


def _report_on_backward(watch: Watch, x: Tensor, output: Output, leading_axes: int) -> None:
    """A call whose gradient is never taken only evaluates the model, and is left out."""
    rows = math.prod(x.shape[:leading_axes])
    kept = replace(output, leaves=map_inexact(lambda leaf: leaf.detach().to("cpu", copy=True), output.leaves))
    kept = kept.with_rows([part.reshape(rows, *part.shape[leading_axes:]) for part in kept.by_row])

    def with_gradient(gradients: Sequence[Tensor | None]) -> None:
        pairs = zip(kept.by_row, gradients, strict=True)
        shaped = [torch.zeros_like(part) if back is None else back.cpu().reshape(part.shape) for part, back in pairs]
        watch.saw(as_array(x), output=kept, gradient=kept.with_rows(shaped).columns())

    if output.by_row and all(part.requires_grad for part in output.by_row):
        register_multi_grad_hook(output.by_row, with_gradient)
    elif computed := [leaf for leaf in inexact_tensors(output.leaves) if leaf.grad_fn is not None]:
        register_multi_grad_hook(computed, lambda _: watch.saw(as_array(x)))


class _OptimiserWatch:
    """Notices an optimiser that gets the last step's gradient on top of this one's.

    Gradients may rightly be summed over several batches, clipped or scaled before a step. So the test is made where
    they accumulate: what one array of weights holds as the first gradient after a step arrives.
    """

    def __init__(self, module: Module, watch: Watch) -> None:
        self.watch = watch
        self.left_behind: Tensor | None = None
        self.weights = [weights for weights in module.parameters() if weights.requires_grad][-1]
        self.weights.register_hook(self._on_gradient)
        watch.finishers.append(register_optimizer_step_post_hook(self._after_step).remove)

    def _after_step(self, optimiser: Any, *_: Any) -> None:
        is_ours = any(weights is self.weights for group in optimiser.param_groups for weights in group["params"])
        if is_ours and self.weights.grad is not None and self.weights.grad.any():
            self.left_behind = self.weights.grad.clone()

    def _on_gradient(self, gradient: Tensor) -> None:
        if self.left_behind is not None and self.weights.grad is not None:
            self.watch.stale_gradient |= torch.equal(self.weights.grad, self.left_behind)
        self.left_behind = None
