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
from ..._util.global_state import seeded_globals
from ..model import ROWS_AT_ONCE, Model
from ..model_layout import Layout
from ..model_watch import Watch
from .arithmetic import CopyArithmetic, every_unit_kept, no_dropout, without_autocast
from .modules import Loss, Output, as_array, copy_of
from .watched import watched_copy

_IN_USE = RLock()  # a call puts θ into the module, which two threads cannot do at once
MOST_ROWS_AT_ONCE = 8192  # of a small model, whose calls cost mostly PyTorch's own overhead
DESCENT_STEPS = 200  # of Rprop, whose steps grow by a fifth each, so that it goes 7,000 units


class TorchModel(Model):
    """Keeps two copies of the module: one as it was given, and one on the CPU in double precision."""

    framework = "PyTorch"

    @torch.inference_mode(False)  # type: ignore[untyped-decorator]
    def __init__(self, module: Module, loss: Loss, layout: Layout) -> None:
        require_module_and_loss(module, loss)
        module = getattr(module, "_orig_mod", module)  # or torch.compile would compile every trial
        self.as_given, self.trials = copy_of(module), 0
        self.dropout: Callable[..., Any] = every_unit_kept
        self.shapes = {name: weights.shape for name, weights in module.named_parameters() if weights.requires_grad}
        super().__init__(type(module).__name__, layout, self.weights_of(module))
        values_per_row = layout.dim * sum(weights.numel() for weights in module.parameters())  # or far fewer
        self.rows_at_once = int(np.clip(MEMORY_VALUES // values_per_row, ROWS_AT_ONCE, MOST_ROWS_AT_ONCE))
        copies: dict[int, Any] = {}  # a loss may read the module, and must then read the copy
        self.module, self.loss_function = copy_of(module, copies), copy_of(loss, copies)
        self.module.cpu().double()  # in that order, since MPS has no double precision
        for layer in self.module.modules():
            if isinstance(layer, _SpectralNorm):  # in training its power iteration is a step that no gradient follows
                layer.eval()
        self.buffers = dict(self.module.named_buffers())

    def batch_loss(self, theta: Array, z: Array, y: Array | None) -> float:
        with self.trial(CopyArithmetic(self.dropout)):
            return float(self.loss_of(torch.tensor(theta), *self.tensors(z, y)).real)

    def gradient(self, theta: Array, z: Array, y: Array | None) -> Array:
        with self.trial():
            flat = torch.tensor(theta, requires_grad=True)
            with CopyArithmetic(self.dropout):
                loss = self.loss_of(flat, *self.tensors(z, y)).real
            return as_array(torch.autograd.grad(loss, flat)[0]) if loss.requires_grad else np.zeros(len(theta))

    def output_gradients(self, output: Output, y: Array) -> Array:
        """The gradient (rows, ...) that the real part of the loss sends back into a module's output."""
        with self.trial():
            parts = [part.to(torch.promote_types(part.dtype, torch.float64)).requires_grad_() for part in output.by_row]
            loss = self.loss_at(output.with_rows(parts), y)
            return output.with_rows(torch.autograd.grad(loss, parts, materialize_grads=True)).columns()

    def least_loss(self, z: Array, y: Array | None) -> float:
        """The lowest loss that descent finds, if each row's output may be any real numbers."""
        with self.trial():
            output, least = self.output_at(z), np.inf
            parts = [part.double().clone().requires_grad_() for part in output.by_row]
            optimiser = torch.optim.Rprop(parts)
            for _ in range(DESCENT_STEPS):
                optimiser.zero_grad()
                loss = self.loss_at(output.with_rows(parts), y)
                loss.backward(inputs=parts)
                optimiser.step()
                least = min(least, loss.item())
        return least

    def output_at(self, z: Array) -> Output:
        """With the weights that the module was given with."""
        with self.trial(CopyArithmetic(self.dropout), torch.no_grad()):
            return Output.of(self._forward(torch.tensor(self.theta0), self.tensors(z, None)[0]), [len(z)])

    def loss_at(self, output: Output, y: Array | None) -> Tensor:
        with CopyArithmetic(self.dropout):
            return self.loss_function(output.whole(), *self._responses(y)).real.mean()

    def loss_of(self, theta: Tensor, x: Tensor, responses: list[Tensor]) -> Tensor:
        """That of a batch, within a ``trial`` whose modes bring the complex arithmetic."""
        return self.loss_function(self._forward(theta, x), *responses).mean()

    @contextmanager
    def trial(self, *modes: Any, seed: int = 0) -> Iterator[None]:
        """A use of the copy within some of PyTorch's modes, whichever ones the caller is in.

        A model that draws random numbers gets those of the ``seed``, and leaves the caller's stream as it was.
        """
        others = seeded_globals(np.random.default_rng(seed))
        with others, _IN_USE, torch.random.fork_rng(devices=[]), torch.inference_mode(False), ExitStack() as stack:
            torch.default_generator.manual_seed(seed)
            for mode in (torch.enable_grad(), without_autocast(), *modes):
                stack.enter_context(mode)
            yield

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
        other.buffers = {name: buffers.get(name, own).cpu().to(own, copy=True) for name, own in self.buffers.items()}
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
        self.trials += 1  # each has other random numbers, so that the contract sees any that are drawn
        with self.trial(CopyArithmetic(self.dropout), torch.no_grad(), seed=self.trials):
            x, responses = self.tensors(z, y)
            output = Output.of(self._forward(torch.from_numpy(np.require(theta, requirements="W")), x), [len(z)])
            losses = output.row_losses(self.loss_function, responses)
        return as_array(losses)

    def _row_gradients(self, thetas: Array, z: Array, y: Array | None) -> Array:
        def one_loss(theta: Tensor, *row: Tensor) -> Tensor:
            x, *responses = (part[None] for part in row)
            return self.loss_of(theta, x, responses).real

        # With a copy of θ for each row, one backward pass gives every row its own gradient.
        with self.trial():
            copies = torch.tensor(thetas, requires_grad=True)
            x, responses = self.tensors(z, y)
            with CopyArithmetic(self.dropout):
                total = torch.vmap(one_loss)(copies, x, *responses).sum()
            return as_array(torch.autograd.grad(total, copies)[0])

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
