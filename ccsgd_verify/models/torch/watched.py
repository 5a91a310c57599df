"""A copy of a module that reports what a training loop does with it."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim.optimizer import register_optimizer_step_post_hook

from ..watch import Watch

WATCHED = "_is_watched_by_ccsgd_verify"  # an attribute of the copy, and of any copy of that


def watched_copy(module: Module, watch: Watch) -> Module:
    """The copy is of a subclass, and not given hooks, so that a direct call of ``forward`` is seen too."""
    base: Any = type(module)

    def forward(self: Module, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        if watch.is_probed:
            return base.forward(self, x, *args, **kwargs)
        if watch.removes_v and x.is_complex():
            x = x.real.to(x.dtype)
        seen = x.detach().clone()  # the model may work in place
        output = base.forward(self, x, *args, **kwargs)
        first = output if isinstance(output, Tensor) else torch.utils._pytree.tree_leaves(output)[0]
        if watch.records and first.requires_grad:
            shown = output.detach().clone() if first is output else None
            first.register_hook(partial(_report, watch, seen, shown))
            watch.complex_weights |= any(
                weights.is_complex() and bool(weights.imag.any()) for weights in self.parameters()
            )
        return output

    watched = copy.deepcopy(module)
    watched.__class__ = type(base.__name__, (base,), {"forward": forward, "__module__": base.__module__, WATCHED: True})
    if watch.records:
        _OptimiserWatch(watched, watch)
    return watched


def _report(watch: Watch, x: Tensor, output: Tensor | None, gradient: Tensor) -> None:
    if output is None:
        watch.saw(x.numpy(force=True))
    else:
        watch.saw(x.numpy(force=True), output=output.numpy(force=True), gradient=gradient.numpy(force=True))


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
