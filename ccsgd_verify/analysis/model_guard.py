"""Refuses a model that the correction leaves biased, as ``ccsgd`` refuses such a score."""

from dataclasses import dataclass, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

from .._util.arrays import Array
from .._util.quiet import quietly
from .._util.streams import named_stream
from ..method.adapter import ScoreError
from ..method.bias_check.check import FEWEST_CIRCLES
from ..method.bias_check.defect import RADII, Flaw, find_defect
from ..method.bias_check.growth import outgrows_the_noise
from ..method.bias_check.sample import NoisyRows
from ..method.bias_check.size import measure_bias
from ..method.noise.base import Noise
from ..models.model import Model
from .offending_layers import blaming, not_run_on_complex, offenders
from .projections import with_projections

# Weights grow, and bring poles into reach. So the check returns, each time after so many times as many calls.
SECOND_CHECK, GROWTH = 128, 4
NEARBY = 0.05  # of each weight's natural step: a layer that starts at zero would hide all those before it
ORDINARY = 1 / max(RADII)  # of the noise, so that the widest circle is only as wide as one draw
ELSEWHERE = "cv.verify examines a model in full; check_bias=False runs it as it is."

_GUARDS: WeakKeyDictionary[Any, dict[object, "Guard"]] = WeakKeyDictionary()


@dataclass
class Guard:
    """Counts the calls of ``corrected_loss`` with one model and loss, and says when to check them."""

    calls: int = 0
    next_check: int = 1

    @classmethod
    def of(cls, model: Any, loss: Any, noise: Noise) -> Self:
        """The guard of this model, loss and kind of noise, which lives as long as the model does."""
        # A lambda or a module that is made anew at each step is the same loss.
        kind = getattr(loss, "__code__", type(loss)), type(noise), noise.rank
        return _GUARDS.setdefault(model, {}).setdefault(kind, cls())  # type: ignore[return-value]

    def is_due(self) -> bool:
        """Counts a call, and says whether it is to be checked."""
        self.calls += 1
        return self.calls >= self.next_check

    def check(self, model: Model, w: Array, y: Array | None, noise: Noise) -> None:
        """Raises ``ScoreError`` if the model is not corrected on this batch, and otherwise sets the next check."""
        rows = w.reshape(1, len(w), -1).astype(float)
        responses = None if y is None else y.reshape(1, len(y), -1).astype(float)
        try:
            require_corrected(model, model.theta0, NoisyRows.of(rows, responses, noise))
        except ScoreError as error:
            raise ScoreError(error.message, f"{error.advice} {ELSEWHERE}", error.locations, error.cause) from None
        self.next_check = max(SECOND_CHECK, GROWTH * self.calls)


def require_corrected(model: Model, theta: Array, sample: NoisyRows) -> None:
    """Raises ``ScoreError`` if V does not correct the model near these weights, or leaves a bias that matters."""
    rng = named_stream("bias check")
    theta = theta + NEARBY * model.units * rng.standard_normal(len(theta))
    circles = sample.with_extremes(FEWEST_CIRCLES)
    offsets = circles.offsets(rng)

    def refusal(opening: str) -> ScoreError:
        return blaming(opening, offenders(model, theta, circles.w, circles.y, offsets))

    with quietly():
        try:
            model.losses(theta, circles.w + offsets, circles.y)
        except Exception as error:
            model.losses(theta, circles.w, circles.y)  # an error on real input is not ours to explain
            raise not_run_on_complex(error, offenders(model, theta, circles.w, circles.y, offsets)) from error
        if outgrows_the_noise(model.loss, theta, sample, rng):
            raise ScoreError(
                "At these weights the corrected loss has no mean: off the real axis it grows faster than the noise's "
                "density falls, as a network of sines does once its weights are large.",
                "Stop earlier, or use weight decay or fewer layers.",
            )
        if (defect := find_defect(model.loss, theta, circles, rng)) is None:
            return
        flaw, _ = defect
        if flaw in (Flaw.DROPPED, Flaw.CONJUGATED):
            verb = "drops" if flaw is Flaw.DROPPED else "conjugates, or drops part of,"
            raise refusal(f"The model {verb} the imaginary part of its input, so V does not correct it.")
        # What ordinary draws meet is refused outright. Among many units, its bias could hide in the sampling error.
        if find_defect(model.loss, theta, replace(circles, noise=circles.noise.scaled(ORDINARY)), rng):
            raise refusal("At these weights, ordinary draws of the noise meet a kink or a pole.")
        bias = measure_bias(with_projections(model.loss, model.units, rng), theta, sample.as_clean_rows(), rng)
        # A network's gradient varies so much from row to row that no bias is large beside its spread.
        if bias.rivals_the_uncorrected.any() or (flaw is Flaw.POLE and bias.unsettled):
            raise refusal("At these weights and this noise, the corrected gradient is biased.")
