"""Lists the operations that a module carries out, each with its layer and its line."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import CodeType, FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_leaves

from ..._util.arrays import Array
from ..model import Operation, flatten
from .arithmetic import ComplexArithmetic, Function, inexact_tensors, map_inexact


class Recorder(ComplexArithmetic):
    """Records one pass of a module, to which it adds hooks, and which should therefore be a copy."""

    def __init__(self, module: Module) -> None:
        super().__init__(dropout=False)
        self.operations: list[Operation] = []
        self.layers: list[Operation] = []  # those that have been entered and not yet left
        self.paused = False
        self.hooks = []
        for path, layer in module.named_modules():
            self.hooks.append(layer.register_forward_pre_hook(partial(self._enter, path), with_kwargs=True))
            self.hooks.append(layer.register_forward_hook(self._leave))

    def record(self, compute: Callable[[], object]) -> list[Operation]:
        """The operations of ``compute``, up to any that raises."""
        with suppress(Exception), torch.no_grad(), self:
            compute()
        for hook in self.hooks:
            hook.remove()
        return self.operations

    def __torch_function__(self, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self.paused:
            within = self.layers[-1] if self.layers else None
            operation = _operation(_name(function), function, args, kwargs or {})
            layer = within.layer if within else "the loss"
            self.operations.append(replace(operation, layer=layer, source=_source(sys._getframe(1)), within=within))
        return super().__torch_function__(function, types, args, kwargs)

    def _enter(self, path: str, layer: Module, args: Any, kwargs: Any) -> None:
        self.paused, kind = True, type(layer).__name__
        words = f"layer {path} ({kind})" if path else f"the model ({kind})"
        self.layers.append(replace(_operation(kind, layer, args, kwargs), layer=words))
        self.paused = False

    def _leave(self, *_: Any) -> None:
        self.layers.pop()


def _operation(name: str, function: Function, args: Any, kwargs: Any) -> Operation:
    # Copies, because a later step may work in place.
    arguments = map_inexact(lambda tensor: tensor.detach().clone(), (args, kwargs))

    def run(inputs: Sequence[Array]) -> Array:
        remaining = iter(inputs)
        new_args, new_kwargs = map_inexact(lambda _: torch.tensor(next(remaining)), arguments)
        with torch.no_grad(), ComplexArithmetic(dropout=False):
            result = function(*new_args, **new_kwargs)
        results = tree_leaves(new_args[0] if result is None else result)  # an assignment returns nothing
        numbers = [part for part in results if isinstance(part, Tensor | np.ndarray | float | complex)]
        return flatten([part.numpy(force=True) if isinstance(part, Tensor) else np.asarray(part) for part in numbers])

    return Operation(name, tuple(tensor.numpy(force=True) for tensor in inexact_tensors(arguments)), run)


def _name(function: Any) -> str:
    """Such as "relu" for ``relu_``, and "real" for the attribute."""
    owner = function.__self__ if function.__name__ == "__get__" else function
    return str(owner.__name__).strip("_")


def _source(frame: FrameType | None) -> tuple[CodeType, int] | None:
    """The user's code that made the call, unless one of PyTorch's own layers lies between."""
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("torch.nn.modules", __package__)):
            return None
        if module.partition(".")[0] != "torch":
            return frame.f_code, frame.f_lasti
        frame = frame.f_back
    return None
