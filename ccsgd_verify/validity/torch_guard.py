"""The guard of PyTorch's ``corrected_loss``. It knows a model and its loss by the steps that each call really takes."""

from collections.abc import Hashable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from .._util.quiet import quietly
from ..method.noise.base import Noise
from ..subjects.model_layout import Layout
from ..subjects.rows import Rows
from ..subjects.torch.arithmetic import ComplexArithmetic, Function
from ..subjects.torch.model import TorchModel
from ..subjects.torch.modules import Loss, as_array
from .model_guard import batch_rows, examine_model, require_rows_apart
from .overfitting import OverfittingTest
from .schedule import Schedule
from .trace.dependence import Trace
from .trace.operations import Action, operation_named
from .trace.torch import shapes_in_loss

ARITHMETIC = (Action.SUM, Action.PRODUCT, Action.QUOTIENT)

Schedules = dict[Hashable, Schedule | None]  # for each list of steps, when to examine it again, or None for never
# For each model, and each way of calling it.
_MEMORIES: WeakKeyDictionary[Any, dict[Hashable, tuple[Schedules, OverfittingTest]]] = WeakKeyDictionary()


class TorchGuard(ComplexArithmetic):
    """The arithmetic of one call, which notes its steps and refuses a model that V does not correct.

    A new way of calling a model is examined before the call. Any other change shows only in the steps, after it.
    """

    def __init__(self, model: torch.nn.Module, loss: Loss, w: Tensor, y: Tensor | None, noise: Noise, m: int) -> None:
        super().__init__()
        self.model, self.loss, self.w, self.y, self.noise = model, loss, w, y, noise
        self.steps: list[Hashable] = []
        self.coefficients: list[float] = []  # which a loop may change at every step, and no proof depends on
        # A lambda or a module that is made anew at each step is the same loss.
        way: Any = getattr(loss, "__code__", type(loss)), type(noise), (noise.largest_sd > 0).tobytes(), m
        way += (None if y is None else y.shape[1:],)
        memories = _MEMORIES.setdefault(model, {})
        self.schedules, self.overfitting = memories.setdefault(way, ({}, OverfittingTest()))
        self.trace = None if self.schedules else self._examined()

    def __torch_function__(self, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.steps.append(function)
        for argument in (*args, *(kwargs or {}).values()):
            for part in argument if isinstance(argument, tuple) else [argument]:
                if isinstance(part, int | float) and operation_named(function.__name__).action in ARITHMETIC:
                    self.coefficients.append(part)
                elif isinstance(part, int | float | str | slice):
                    self.steps.append(repr(part))
        return super().__torch_function__(function, types, args, kwargs)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        super().__exit__(kind, error, traceback)
        steps = tuple(self.steps)
        if (schedule := self.schedules.get(steps, Schedule())) is None or not isinstance(error, Exception | None):
            return
        length = torch.nn.utils.get_total_norm([weights.detach() for weights in self.model.parameters()])
        rows, sizes = self._rows(), np.array([float(length), *self.coefficients])
        if schedule.is_due(sizes, rows):
            trace = self.trace or self._examined()
            schedule.passed(sizes, rows)
            self.schedules[steps] = None if trace.settles(self.noise) else schedule

    def refuse_overfitting(self, loss: Tensor) -> None:
        """For the loss of a training step."""

        def least_loss() -> float:
            rows = self._rows()
            with quietly():
                return self._copy().least_loss(rows.z, rows.y)

        self.overfitting.step(loss.item(), self._rows, least_loss)

    def _rows(self) -> Rows:
        return batch_rows(as_array(self.w), as_array(self.y), self.noise)

    def _copy(self) -> TorchModel:
        return TorchModel(self.model, self.loss, Layout.of(as_array(self.w), as_array(self.y)))

    def _examined(self) -> Trace:
        copy, rows = self._copy(), self._rows()
        with quietly():
            require_rows_apart(partial(shapes_in_loss, copy, rows.z, rows.y), len(rows))
        return examine_model(copy, rows)
