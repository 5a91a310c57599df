"""The guard of JAX's ``corrected_loss``. Under ``jit`` it runs once, while the loss is traced, and costs nothing."""

from collections import defaultdict
from functools import partial
from typing import Any

import jax
import numpy as np

from ..method.adapter import ScoreError
from ..method.noise.base import Noise
from ..subjects.jax.arithmetic import Loss, call_loss
from ..subjects.jax.model import JaxModel
from ..subjects.model_layout import Layout
from .flaws import blaming
from .model_guard import batch_rows, examine_model, require_rows_apart, takes_no_complex_input
from .schedule import Schedule
from .score_guard import ELSEWHERE, way_out
from .trace.dependence import Trace
from .trace.jax import shapes_in_loss, trace_loss

UNPROVED = "The loss is not proved entire, and inside jit or grad its bias cannot be measured."
MAY_HAVE_NO_MEAN = (
    "The loss is entire, but inside jit or grad it cannot be shown to have a mean. It may grow faster than the noise's "
    "density falls, as Gaussian kernels and nested sines can, and exp or sin can unless the noise is Gaussian."
)


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


class JaxGuard:
    """Refuses a loss that is not proved sound, unless its values are at hand and show that V corrects it."""

    def __init__(self, loss: Loss) -> None:
        self.loss = loss
        self.schedules: defaultdict[Trace, Schedule] = defaultdict(Schedule)

    def check(self, params: Any, w: jax.Array, y: Any, noise: Noise, *, is_noise_known: bool = True) -> None:
        require_rows_apart(partial(shapes_in_loss, self.loss, params, w, y), len(w))
        trace = trace_loss(self.loss, params, w + 0j, y, 1.0 * (noise.largest_sd > 0))
        if trace.settles(noise):
            return
        # Under jit even an operation on plain arrays gives a tracer.
        if is_noise_known and not is_traced((params, w + 0, y)):
            self._examine(params, np.asarray(w), None if y is None else np.asarray(y), noise, self.schedules[trace])
            return
        if trace.is_entire:
            raise ScoreError(MAY_HAVE_NO_MEAN, ELSEWHERE)
        call_loss(self.loss, params, w, y)  # an error on real input is not ours to explain
        try:
            call_loss(self.loss, params, w + 0j, y)
        except Exception as error:
            raise takes_no_complex_input(trace, error) from error
        with way_out():
            raise blaming(UNPROVED, trace).refusal()

    def _examine(self, params: Any, w: Any, y: Any, noise: Noise, schedule: Schedule) -> None:
        model, rows = JaxModel(self.loss, params, Layout.of(w, y)), batch_rows(w, y, noise)
        sizes = np.array([np.linalg.norm(model.theta0)])
        if schedule.is_due(sizes, rows):
            examine_model(model, rows)
            schedule.passed(sizes, rows)
