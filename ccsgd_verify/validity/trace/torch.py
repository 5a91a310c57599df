"""Traces a PyTorch module and its loss, on a whole batch."""

import sys
from collections.abc import Hashable
from contextlib import suppress
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ..._util.arrays import Array
from ..._util.source import PACKAGE, location_at
from ...models.torch.arithmetic import ComplexArithmetic, Function, map_inexact
from ...models.torch.model import TorchModel
from .dependence import CONSTANT, UNKNOWN, Dependence, Suspect, Trace, Tracer, joined
from .operations import Action, operation_named

REFLECTED = {"rdiv": "div", "rtruediv": "div", "rpow": "pow"}
OWN_BACKWARD = "a step with a backward pass of its own"


def trace_module(model: TorchModel, theta: Array, q: Array, y: Array | None, degrees: Array) -> Trace:
    """The trace on the complex rows q, whose columns have these ``degrees``."""
    tracer = _TorchTracer(model.module)
    weights, (x, responses) = torch.tensor(theta), model.tensors(q, y)
    tracer.follow(x, Dependence(degrees.reshape(x.shape[1:]), has_zeros=True))
    for constant in (weights, *responses):
        tracer.follow(constant, CONSTANT)
    with suppress(Exception):
        loss = model.followed_by([_UnseenSteps(tracer), tracer], weights, x, responses)
        return tracer.trace_of(tracer.dependence_of(loss))
    return tracer.unfinished()


class _TorchTracer(Tracer, ComplexArithmetic):
    def __init__(self, module: torch.nn.Module) -> None:
        Tracer.__init__(self)
        ComplexArithmetic.__init__(self)
        self.layers = {id(layer): f"layer {path} ({type(layer).__name__})" for path, layer in module.named_modules()}
        self.layers[id(module)] = f"the model ({type(module).__name__})"
        self.followed: dict[int, tuple[Tensor, Dependence]] = {}  # the tensors are kept, so that no id is used twice
        self.is_in_a_step = False

    def place(self, name: str) -> Suspect:
        """With the user's line, unless one of PyTorch's own layers made the call."""
        location = None
        caller: FrameType | None = sys._getframe()
        while caller is not None and caller.f_code is not trace_module.__code__:
            if location is None and str(caller.f_globals.get("__name__")).partition(".")[0] not in (PACKAGE, "torch"):
                location = location_at(caller.f_code, caller.f_lasti)
            if layer := self.layers.get(id(caller.f_locals.get("self"))):
                return Suspect(name, location, layer)
            caller = caller.f_back
        return Suspect(name, location, "the loss")

    def follow(self, tensor: Tensor, dependence: Dependence) -> None:
        self.followed[id(tensor)] = tensor, dependence
        self.hold(_storage(tensor), _kind(tensor))

    def follows_any(self, tree: Any) -> bool:
        return any(isinstance(leaf, Tensor) and self.holds(_storage(leaf)) for leaf in tree_leaves(tree))

    def dependence_of(self, argument: Any) -> Dependence:
        if not self.follows_any(argument):
            return Dependence(literal=argument)
        if isinstance(argument, Tensor):
            return self.read(_storage(argument), self.followed.get(id(argument), (None, UNKNOWN))[1])
        return joined([self.dependence_of(leaf).mixed for leaf in tree_leaves(argument)])

    def __torch_function__(self, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.is_in_a_step = True
        try:
            return self._followed_step(function, args, kwargs or {})
        finally:
            self.is_in_a_step = False

    def _followed_step(self, function: Function, args: Any, kwargs: Any) -> Any:
        if not self.follows_any((args, kwargs)):
            return super().__torch_function__(function, (), args, kwargs)
        name, operands = self._name_and_operands(function, args, kwargs)
        versions = [(leaf, leaf._version) for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        try:
            result = super().__torch_function__(function, (), args, kwargs)
        except RuntimeError:  # go on with real numbers, so that one fault hides no later one
            self.lose_sight(name)
            real_args, real_kwargs = map_inexact(torch.real, (args, kwargs))
            result = map_inexact(lambda tensor: tensor + 0j, function(*real_args, **real_kwargs))

        operation = operation_named(name)
        action, written = (
            operation.action if operation else None,
            [leaf for leaf, before in versions if leaf._version != before],
        )
        parts = [*tree_leaves(result), *written] if result is not None else written
        if action is Action.SHAPE and not any(map(torch.is_tensor, parts)):
            return result
        if not (operation and args and parts and all(map(torch.is_tensor, parts))) or self._may_reshape(action, args):
            self.lose_sight(name)
            return result

        dependence = self.step(name, operands, _kind(parts[0]))
        if dependence.moves and not torch.is_grad_enabled():  # as in the forward pass of an autograd.Function
            self.lose_sight(OWN_BACKWARD)
        dependences = [dependence] * len(parts)
        if action in (Action.MOVE, Action.LOOKUP) and not (written or self.follows_any((args[1:], kwargs))):
            moved = function(tree_map_only(Tensor, self._degrees, args[0]), *args[1:], **kwargs)
            dependences = [dependence.with_degree(part.numpy()) for part in tree_leaves(moved)]
        for part, of_part in zip(parts, dependences, strict=True):
            self.follow(part, of_part)
        for part in written:
            self.write(_storage(part), dependence, name)
        return result

    def _name_and_operands(self, function: Function, args: Any, kwargs: Any) -> tuple[str, list[Dependence]]:
        """The name is such as "relu" for ``relu_``, and "real" for the attribute."""
        owner: Any = function.__self__ if function.__name__ == "__get__" else function  # type: ignore[attr-defined]
        name, operands = owner.__name__.strip("_"), list(map(self.dependence_of, (*args, *kwargs.values())))
        if name in REFLECTED:
            return REFLECTED[name], operands[::-1]
        if name == "batch_norm" and not kwargs["training"]:
            return "frozen_batch_norm", operands
        if name == "poisson_nll_loss":
            return name if kwargs["log_input"] else "log", [operand.mixed for operand in operands]
        return name, operands

    def _may_reshape(self, action: Action | None, args: Any) -> bool:
        """Whether θ or the data may change the shape of the result, as a mask or a count would."""
        if action is Action.LOOKUP:
            return self.follows_any([leaf for leaf in tree_leaves(args[1:]) if getattr(leaf, "dtype", 0) == torch.bool])
        return action is Action.MOVE and (
            self.follows_any(args[1:]) or any(isinstance(arg, torch.dtype) for arg in args)
        )

    def _degrees(self, tensor: Tensor) -> Tensor:
        return torch.tensor(np.broadcast_to(self.dependence_of(tensor).degree, tensor.shape), dtype=torch.float64)


class _UnseenSteps(TorchDispatchMode):  # type: ignore[misc]
    """Notices a kernel that runs outside any step of the tracer, as those of TorchScript and of C++ code do."""

    def __init__(self, tracer: _TorchTracer) -> None:
        super().__init__()
        self.tracer = tracer

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or PyTorch would import its compiler, which takes seconds

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            if not self.tracer.is_in_a_step and self.tracer.follows_any(args):
                self.tracer.lose_sight("compiled code")
            return function(*args, **(kwargs or {}))


def _storage(tensor: Tensor) -> Hashable:
    return int(tensor.untyped_storage().data_ptr())


def _kind(tensor: Tensor) -> str:
    return "c" if tensor.is_complex() else "f" if tensor.is_floating_point() else "i"
