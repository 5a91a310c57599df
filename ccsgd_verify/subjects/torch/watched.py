"""A copy of a module that reports what a training loop does with it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch.autograd.graph import register_multi_grad_hook
from torch.nn import Module
from torch.optim.optimizer import register_optimizer_step_post_hook

from ..model_watch import Watch
from .arithmetic import inexact_tensors, map_inexact
from .modules import Output, as_array, copy_of, is_transformed

_WATCHED_CLASSES: WeakValueDictionary[str, type] = WeakValueDictionary()


def watched_copy(module: Module, watch: Watch, input_axes: int) -> Module:
    """The copy is of a subclass, and not given hooks, so that a direct call of ``forward`` is seen too."""
    base: Any = type(module)
    watched, key = copy_of(module), uuid4().hex
    watch.finishers.enter_context(torch.compiler.set_stance("force_eager"))  # compiled code would hide its calls
    if not (watch.records or watch.removes_v):
        return watched

    def forward(self: Module, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        if watch.removes_v and x.is_complex() and not watch.is_probed:
            x = x.real.to(x.dtype)
        if watch.is_probed or not watch.records:
            return base.forward(self, x, *args, **kwargs)
        seen = x.detach().clone()  # the model may work in place
        output = base.forward(self, x, *args, **kwargs)
        if is_transformed():
            watch.sees_gradients = False
            with torch._C._DisableFuncTorch():
                watch.saw(as_array(torch.func.debug_unwrap(seen)))
        else:
            _report_on_backward(watch, seen, output, leading_axes=max(seen.ndim - input_axes, 0))
            watch.complex_weights |= any(bool(part.imag.any()) for part in self.parameters() if part.is_complex())
        return output

    def reduce(self: Module, protocol: int) -> tuple[Any, ...]:
        return _restored, (base, key), self.__getstate__()

    members = {"forward": forward, "__reduce_ex__": reduce, "__module__": base.__module__}
    watched.__class__ = _WATCHED_CLASSES[key] = type(base.__name__, (base,), members)
    if watch.records:
        _watch_the_optimiser(watched, watch)
    return watched


def _restored(base: type, key: str) -> Any:
    """A module that the loop saves and loads, or copies, is still watched. In any other process it is a plain one."""
    return object.__new__(_WATCHED_CLASSES.get(key, base))


def _report_on_backward(watch: Watch, x: Tensor, returned: Any, leading_axes: int) -> None:
    """A call whose gradient is never taken only evaluates the model, and is left out."""
    rows = x.shape[:leading_axes]
    output = Output.of(returned, rows)
    kept = replace(output, leaves=map_inexact(lambda leaf: leaf.detach().to("cpu", copy=True), output.leaves))
    kept = kept.with_rows([part.reshape(rows.numel(), *part.shape[leading_axes:]) for part in kept.by_row])

    def with_gradient(gradients: Sequence[Tensor | None]) -> None:
        pairs = zip(kept.by_row, gradients, strict=True)
        shaped = [torch.zeros_like(part) if back is None else back.cpu().reshape(part.shape) for part, back in pairs]
        watch.saw(as_array(x), output=kept, gradient=kept.with_rows(shaped).columns())

    if output.by_row and all(part.requires_grad for part in output.by_row):
        register_multi_grad_hook(output.by_row, with_gradient)
    elif computed := [leaf for leaf in inexact_tensors(returned) if leaf.grad_fn is not None]:
        register_multi_grad_hook(computed, lambda _: watch.saw(as_array(x)))


def _watch_the_optimiser(module: Module, watch: Watch) -> None:
    """Notices an optimiser that gets the last step's gradient on top of this one's.

    Gradients may rightly be summed over several batches, clipped or scaled before a step. So the test is made where
    they accumulate: what one array of weights holds as the first gradient after a step arrives.
    """
    weights = [part for part in module.parameters() if part.requires_grad][-1]
    left_behind: Tensor | None = None

    def after_step(optimiser: Any, *_: Any) -> None:
        nonlocal left_behind
        is_ours = any(part is weights for group in optimiser.param_groups for part in group["params"])
        if is_ours and weights.grad is not None and weights.grad.any():
            left_behind = weights.grad.clone()

    def on_gradient(gradient: Tensor) -> None:
        nonlocal left_behind
        if left_behind is not None and weights.grad is not None:
            watch.stale_gradient |= torch.equal(weights.grad, left_behind)
        left_behind = None

    weights.register_hook(on_gradient)
    watch.finishers.enter_context(register_optimizer_step_post_hook(after_step))
