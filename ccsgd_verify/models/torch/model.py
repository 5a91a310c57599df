"""A PyTorch module and its loss, as the checks see them."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from ..._util.arrays import Array
from ..layout import Layout
from ..model import Model, Operation
from ..watch import Watch
from .arithmetic import ComplexArithmetic
from .operations import Recorder
from .watched import watched_copy

Loss = Callable[..., Tensor]

_IN_USE = RLock()  # a call puts θ into the module, which two threads cannot do at once


class TorchModel(Model):
    """Keeps two copies of the module: one as it was given, and one on the CPU in double precision."""

    framework = "PyTorch"

    def __init__(self, module: Module, loss: Loss, layout: Layout) -> None:
        require_module_and_loss(module, loss)
        self.as_given, self.loss_function = copy.deepcopy(module), loss
        self.shapes = {name: weights.shape for name, weights in module.named_parameters() if weights.requires_grad}
        super().__init__(type(module).__name__, layout, self.weights_of(module))
        self.module = copy.deepcopy(module).to("cpu", torch.float64)

    def gradient(self, theta: Array, z: Array, y: Array | None) -> Array:
        flat = torch.tensor(theta, requires_grad=True)
        with _complex_arithmetic(), torch.enable_grad():
            loss = self._batch_loss(self._weights(flat), *self._tensors(z, y)).real
        return as_array(torch.autograd.grad(loss, flat)[0]) if loss.requires_grad else np.zeros(len(theta))

    def output_gradients(self, outputs: Array, y: Array | None) -> Array:
        """For each row, the gradient that the real part of its loss sends back into the module's output."""
        tensor = torch.tensor(outputs, requires_grad=True)
        with _complex_arithmetic(), torch.enable_grad():
            total = self._row_losses(tensor, self._responses(y)).real.sum()
        return as_array(torch.autograd.grad(total, tensor)[0])

    def operations(self, theta: Array, z: Array, y: Array | None) -> list[Operation]:
        module = copy.deepcopy(self.module)
        weights = self._weights(torch.tensor(theta))
        x, responses = self._tensors(z + 0j, y)
        with torch.no_grad():
            for name, values in weights.items():
                module.get_parameter(name).copy_(values)
        return Recorder(module).record(lambda: self.loss_function(module(x), *responses))

    def watched(self, watch: Watch) -> Module:
        return watched_copy(self.as_given, watch)

    def weights_of(self, trained: Any) -> list[Array]:
        trained = (
            getattr(trained, "module", trained) if _lacks(trained, self.shapes) else trained
        )  # as in AveragedModel
        if _lacks(trained, self.shapes):
            raise TypeError(f"returned a {type(trained).__name__}, and not the trained module")
        return [as_array(trained.get_parameter(name)) for name in self.shapes]

    def _losses(self, theta: Array, z: Array, y: Array | None) -> Array:
        x, responses = self._tensors(z, y)
        weights = self._weights(torch.from_numpy(np.require(theta, requirements="W")))
        with _complex_arithmetic(), torch.no_grad():
            losses = self._row_losses(torch.func.functional_call(self.module, weights, (x,)), responses)
        return as_array(losses)

    def _row_gradients(self, thetas: Array, z: Array, y: Array | None) -> Array:
        def one_loss(theta: Tensor, *row: Tensor) -> Tensor:
            x, *responses = (part[None] for part in row)
            return self._batch_loss(self._weights(theta), x, responses).real

        # With a copy of θ for each row, one backward pass gives every row its own gradient.
        copies = torch.tensor(thetas, requires_grad=True)
        x, responses = self._tensors(z, y)
        with _complex_arithmetic(), torch.enable_grad():
            total = torch.vmap(one_loss)(copies, x, *responses).sum()
        return as_array(torch.autograd.grad(total, copies)[0])

    def _batch_loss(self, weights: dict[str, Tensor], x: Tensor, responses: list[Tensor]) -> Tensor:
        return self.loss_function(torch.func.functional_call(self.module, weights, (x,)), *responses).mean()

    def _row_losses(self, outputs: Any, responses: list[Tensor]) -> Tensor:
        """The loss may average over its batch, so each row is a batch of its own."""

        def one_loss(*row: Any) -> Tensor:
            return self.loss_function(*torch.utils._pytree.tree_map(lambda part: part[None], row)).mean()

        return torch.vmap(one_loss)(outputs, *responses)

    def _weights(self, theta: Tensor) -> dict[str, Tensor]:
        parts = theta.split([shape.numel() for shape in self.shapes.values()])
        return {name: part.view(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}

    def _tensors(self, z: Array, y: Array | None) -> tuple[Tensor, list[Tensor]]:
        return torch.from_numpy(self.layout.inputs(z).copy()), self._responses(y)

    def _responses(self, y: Array | None) -> list[Tensor]:
        """The loss's arguments after the output: y, if there is one."""
        return [] if (responses := self.layout.responses(y)) is None else [torch.from_numpy(responses)]


def require_module_and_loss(module: object, loss: object) -> None:
    if not isinstance(module, Module):
        raise TypeError(f"model must be a torch.nn.Module, got a {type(module).__name__}.")
    if isinstance(loss, type) or not callable(loss):
        raise TypeError(
            f"loss must be a function of (output, y), such as F.mse_loss or nn.MSELoss(), got {loss!r:.60}."
        )


def as_array(value: Any) -> Array:
    """A tensor on any device as a NumPy array. Anything else, such as a table, stays as it is."""
    return cast(Array, value.numpy(force=True) if isinstance(value, Tensor) else value)


@contextmanager
def _complex_arithmetic() -> Iterator[None]:
    # Dropout's mask is independent of the noise, so it has no bearing on the correction.
    with _IN_USE, ComplexArithmetic(dropout=False):
        yield


def _lacks(module: Any, shapes: dict[str, Any]) -> bool:
    found = dict(module.named_parameters()) if isinstance(module, Module) else {}
    return any(name not in found or found[name].shape != shape for name, shape in shapes.items())
