"""Traces a PyTorch module and its loss, on a whole batch."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ..._util.arrays import Array, take
from ..._util.trees import leaves
from ...subjects.torch.arithmetic import CopyArithmetic, Function, on_real_parts
from ...subjects.torch.model import TorchModel
from .dependence import CONSTANT, UNKNOWN, Dependence, Suspect, Trace
from .eager import EagerTracer, users_line
from .operations import NOT_LISTED, Action, operation_named

REFLECTED = {"__rdiv__": "div", "__rtruediv__": "div", "__rpow__": "pow"}
IN_PLACE = {"copy_": "setitem", "requires_grad_": "detach"}  # these mean something else without the underscore
OWN_BACKWARD = "a step with a backward pass of its own"


def trace_module(model: TorchModel, theta: Array, q: Array, y: Array | None, degrees: Array) -> Trace:
    """The trace on the complex rows q, whose columns have these ``degrees``."""
    tracer = _TorchTracer(model.module)
    with suppress(Exception), model.trial():
        weights, (x, responses) = torch.tensor(theta), model.tensors(q, y)
        tracer.follow(x, Dependence(degrees.reshape(x.shape[1:]), has_zeros=True))
        for constant in (weights, *responses):
            tracer.follow(constant, CONSTANT)
        with _Kernels(tracer.notice_unseen), tracer:
            loss = model.loss_of(weights, x, responses)
        return tracer.trace_of(tracer.dependence_of(loss))
    return tracer.unfinished()


def shapes_in_loss(model: TorchModel, z: Array, y: Array | None, rows: Any) -> list[tuple[int, ...]]:
    """Those of all that the loss computes from the module's output on some ``rows``.

    A loss may hold a weight for each row of the whole batch. So an axis of that length is given as one of ``rows``,
    unless the output has such an axis of its own.
    """
    output, results = model.output_at(z[rows]), []
    with model.trial(_Kernels(lambda _, result: results.extend(leaves(result)))):
        model.loss_at(output, take(y, rows))
    own = {1, *(length for part in output.by_row for length in part.shape)}
    lengths = {} if len(z) in own else {len(z): len(z[rows])}
    return [tuple(lengths.get(k, k) for k in result.shape) for result in results if torch.is_tensor(result)]


class _TorchTracer(EagerTracer, CopyArithmetic):
    def __init__(self, module: torch.nn.Module) -> None:
        EagerTracer.__init__(self, trace_module)
        CopyArithmetic.__init__(self)
        self.layers = {id(layer): f"layer {path} ({type(layer).__name__})" for path, layer in module.named_modules()}
        self.layers[id(module)] = f"the model ({type(module).__name__})"
        self.tensors: dict[int, tuple[Tensor, Dependence]] = {}  # the tensors are kept, so that no id is used twice
        self.is_in_a_step = False

    def place(self, name: str) -> Suspect:
        """With the user's line, unless one of PyTorch's own layers made the call."""
        location = None
        for frame in self.callers():
            location = location or users_line(frame)
            if layer := self.layers.get(id(frame.f_locals.get("self"))):
                return Suspect(name, location, layer)
        return Suspect(name, location, "the loss")

    def follow(self, tensor: Tensor, dependence: Dependence) -> None:
        self.tensors[id(tensor)] = tensor, dependence
        self.kinds.setdefault(_storage(tensor), set()).add((self.kind_of(tensor), tensor.is_conj()))

    def followed(self, leaf: Any) -> tuple[Hashable, Dependence] | None:
        if not isinstance(leaf, Tensor) or _storage(leaf) not in self.kinds:
            return None
        return _storage(leaf), self.tensors.get(id(leaf), (None, UNKNOWN))[1]

    def kind_of(self, array: Any) -> str:
        if array.is_complex():
            return "c"
        return "b" if array.dtype == torch.bool else "f" if array.is_floating_point() else "i"

    def degrees_of(self, leaf: Any) -> Tensor:
        return torch.tensor(self.dependence_of(leaf).degree, dtype=torch.float64).expand(leaf.shape)

    def __torch_function__(self, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.is_in_a_step = True
        try:
            return self._followed_step(function, args, kwargs or {})
        finally:
            self.is_in_a_step = False

    def notice_unseen(self, args: Any, result: Any) -> None:
        """A kernel that runs outside any step, as those of TorchScript and of C++ code do."""
        if not self.is_in_a_step and self.follows_any(args):
            self.lose_sight("compiled code")

    def _followed_step(self, function: Function, args: Any, kwargs: Any) -> Any:
        if not self.follows_any((args, kwargs)):
            return super().__torch_function__(function, (), args, kwargs)
        name = _name(function, args, kwargs)
        versions = [(leaf, leaf._version) for leaf in leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        try:
            result = super().__torch_function__(function, (), args, kwargs)
        except RuntimeError:  # go on with real numbers, so that one fault hides no later one
            self.lose_sight(name)
            result = on_real_parts(function, args, kwargs)

        operation, written = operation_named(name), [leaf for leaf, before in versions if leaf._version != before]
        parts = written if result is None else leaves((result, written))
        if operation.action is Action.SHAPE and not any(map(torch.is_tensor, parts)):
            return result
        is_listed = operation is not NOT_LISTED and parts and all(map(torch.is_tensor, parts))
        if not (is_listed and self.has_fixed_shape(operation.action, args, kwargs)):
            self.lose_sight(name)
            return result
        operands = args[::-1] if function.__name__ in REFLECTED else args
        dependences = self.results(name, function, operands, kwargs, self.kind_of(parts[0]))
        for part, dependence in zip(parts, dependences, strict=False):
            self.follow(part, dependence)
        for part in written:
            self.write(_storage(part), dependence, name)
        if dependence.moves and not torch.is_grad_enabled():  # as in the forward pass of an autograd.Function
            self.lose_sight(OWN_BACKWARD)
        return result


def _name(function: Any, args: Any, kwargs: Any) -> str:
    """Such as "relu" for ``relu_``, and "real" for the attribute. Some functions do two things, by their options."""
    name = str((function.__self__ if function.__name__ == "__get__" else function).__name__)
    if name == "batch_norm" and not kwargs["training"]:
        return "frozen_batch_norm"
    if name == "poisson_nll_loss" and not kwargs["log_input"]:
        return "log"
    if name == "mse_loss" and kwargs.get("weight") is not None:  # which divides by their sum
        return "mse_loss with weights"
    if (name == "view" and isinstance(args[-1], torch.dtype)) or kwargs.get("rounding_mode") or kwargs.get("reduce"):
        return f"{name} with that option"
    return (REFLECTED | IN_PLACE).get(name, name.strip("_"))


class _Kernels(TorchDispatchMode):  # type: ignore[misc]
    """Shows ``notice`` the arguments and the result of each kernel."""

    def __init__(self, notice: Function) -> None:
        super().__init__()
        self.notice = notice

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or PyTorch would import its compiler, which takes seconds

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            result = function(*args, **(kwargs or {}))
            self.notice(args, result)
            return result


def _storage(tensor: Tensor) -> Hashable:
    return int(tensor.untyped_storage().data_ptr())
