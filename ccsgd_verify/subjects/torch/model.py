"""A PyTorch module and its loss, as the checks see them."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import RLock
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.utils.parametrizations import _SpectralNorm

from ..._util.arrays import Array
from ..._util.blocks import MEMORY_VALUES
from ..model import ROWS_AT_ONCE, Model
from ..model_layout import Layout
from ..model_watch import Watch
from .arithmetic import ComplexArithmetic, every_unit_kept, no_dropout
from .modules import Output, as_array, copy_of
from .watched import watched_copy

Loss = Callable[..., Tensor]

_IN_USE = RLock()  # a call puts θ into the module, which two threads cannot do at once
MOST_ROWS_AT_ONCE = 8192  # of a small model, whose calls cost mostly PyTorch's own overhead


class TorchModel(Model):
    """Keeps two copies of the module: one as it was given, and one on the CPU in double precision."""

    framework = "PyTorch"

    def __init__(self, module: Module, loss: Loss, layout: Layout) -> None:
        require_module_and_loss(module, loss)
        self.as_given, self.loss_function = copy_of(module), loss
        self.dropout: Callable[..., Any] = every_unit_kept
        self.shapes = {name: weights.shape for name, weights in module.named_parameters() if weights.requires_grad}
        super().__init__(type(module).__name__, layout, self.weights_of(module))
        values_per_row = layout.dim * sum(weights.numel() for weights in module.parameters())  # or far fewer
        self.rows_at_once = int(np.clip(MEMORY_VALUES // values_per_row, ROWS_AT_ONCE, MOST_ROWS_AT_ONCE))
        self.module = copy_of(module).to("cpu", torch.float64)
        for layer in self.module.modules():
            if isinstance(layer, _SpectralNorm):  # in training its power iteration is a step that no gradient follows
                layer.eval()
        self.buffers = dict(self.module.named_buffers())

    def batch_loss(self, theta: Array, z: Array, y: Array | None) -> float:
        return float(self.followed_by([ComplexArithmetic(self.dropout)], torch.tensor(theta), *self.tensors(z, y)).real)

    def gradient(self, theta: Array, z: Array, y: Array | None) -> Array:
        flat = torch.tensor(theta, requires_grad=True)
        with torch.enable_grad():
            loss = self.followed_by([ComplexArithmetic(self.dropout)], flat, *self.tensors(z, y)).real
        return as_array(torch.autograd.grad(loss, flat)[0]) if loss.requires_grad else np.zeros(len(theta))

    def output_gradients(self, output: Output, y: Array) -> Array:
        """The gradient (rows, ...) that the real part of the loss sends back into a module's output."""
        parts = [part.to(torch.promote_types(part.dtype, torch.float64)).requires_grad_() for part in output.by_row]
        with _IN_USE, ComplexArithmetic(self.dropout), torch.enable_grad():
            loss = self.loss_function(output.with_rows(parts).whole(), *self._responses(y)).real.mean()
        gradients = torch.autograd.grad(loss, parts, materialize_grads=True)
        return output.with_rows(gradients).columns()

    def followed_by(self, modes: list[Any], theta: Tensor, x: Tensor, responses: list[Tensor]) -> Tensor:
        """The loss of a batch, computed within some of PyTorch's modes, which bring the complex arithmetic."""
        with _IN_USE, _fixed_random_numbers(), torch.enable_grad(), ExitStack() as stack:
            for mode in modes:
                stack.enter_context(mode)
            return self._batch_loss(theta, x, responses)

    def as_evaluated(self) -> Model:
        other = copy.copy(self)
        other.dropout = no_dropout
        return other

    def watched(self, watch: Watch) -> Module:
        return watched_copy(self.as_given, watch, len(self.layout.shape))

    def weights_of(self, trained: Any) -> list[Array]:
        module = self._module_in(trained)
        return [as_array(module.get_parameter(name)) for name in self.shapes]

    def after(self, trained: Any) -> Model:
        """A loop may fill buffers, such as the means and sds by which the module standardises its input."""
        buffers = dict(self._module_in(trained).named_buffers())
        other = copy.copy(self)
        other.buffers = {name: buffers.get(name, own).to(own, copy=True) for name, own in self.buffers.items()}
        return other

    def _module_in(self, trained: Any) -> Module:
        """The module itself, or the one inside a wrapper such as that of ``torch.compile`` or ``AveragedModel``."""
        found = [
            module
            for module in (trained.modules() if isinstance(trained, Module) else ())
            if self.shapes.items() <= {(name, weights.shape) for name, weights in module.named_parameters()}
        ]
        if len(found) == 1 or (found and found[0] is trained):
            return found[0]
        raise TypeError(f"That holds {len(found)} modules like the one that was trained, and must hold one.")

    def _losses(self, theta: Array, z: Array, y: Array | None) -> Array:
        x, responses = self.tensors(z, y)
        flat = torch.from_numpy(np.require(theta, requirements="W"))
        with _IN_USE, ComplexArithmetic(self.dropout), torch.no_grad():
            losses = self._row_losses(Output.of(self._forward(flat, x), x.shape[:1]), responses)
        return as_array(losses)

    def _row_gradients(self, thetas: Array, z: Array, y: Array | None) -> Array:
        def one_loss(theta: Tensor, *row: Tensor) -> Tensor:
            x, *responses = (part[None] for part in row)
            return self._batch_loss(theta, x, responses).real

        # With a copy of θ for each row, one backward pass gives every row its own gradient.
        copies = torch.tensor(thetas, requires_grad=True)
        x, responses = self.tensors(z, y)
        with _IN_USE, ComplexArithmetic(self.dropout), torch.enable_grad():
            total = torch.vmap(one_loss)(copies, x, *responses).sum()
        return as_array(torch.autograd.grad(total, copies)[0])

    def _batch_loss(self, theta: Tensor, x: Tensor, responses: list[Tensor]) -> Tensor:
        return self.loss_function(self._forward(theta, x), *responses).mean()

    def _row_losses(self, output: Output, responses: list[Tensor]) -> Tensor:
        """The loss may average over its batch, so each row is a batch of its own."""

        def one_loss(parts: list[Tensor], y: list[Tensor]) -> Tensor:
            one_row = output.with_rows([part[None] for part in parts]).whole()
            return self.loss_function(one_row, *(response[None] for response in y)).mean()

        def unless_masked(row: int) -> Tensor:
            """The mean over no entries is NaN whatever the output, and such a row adds nothing to a batch."""
            parts, y = ([tensor[row] for tensor in tensors] for tensors in (output.by_row, responses))
            loss = one_loss(parts, y)
            is_masked = loss.isnan() and one_loss(list(map(torch.ones_like, parts)), y).isnan()
            return torch.zeros_like(loss) if is_masked else loss

        try:
            return torch.vmap(one_loss)(output.by_row, responses)
        except RuntimeError:  # vmap takes no mask, and no branch on a value
            return torch.stack([unless_masked(row) for row in range(len(output.by_row[0]))])

    def _forward(self, theta: Tensor, x: Tensor) -> Any:
        """The module's output at θ. It gets copies of the buffers, which a call may change."""
        parts = theta.split([shape.numel() for shape in self.shapes.values()])
        weights = {name: part.view(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}
        buffers = {name: buffer.clone() for name, buffer in self.buffers.items()}
        return torch.func.functional_call(self.module, weights | buffers, (x,))

    def tensors(self, z: Array, y: Array | None) -> tuple[Tensor, list[Tensor]]:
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


@contextmanager
def _fixed_random_numbers() -> Iterator[None]:
    """A model that draws any gives the same loss twice, and leaves the caller's stream as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield
