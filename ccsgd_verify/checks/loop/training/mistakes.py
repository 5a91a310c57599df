"""The mistakes in a training loop that more than one check can meet, in the same words."""

from dataclasses import dataclass

import numpy as np

from ...._util.arrays import Array, ratio
from ...._util.precision import SINGLE
from ....method.noise.base import Noise
from ....results import Verdict
from ...check import Decided
from .row_matching import distinct_rows
from .runs import Run

# A complex normal gives V half of Ω, and widens the rows by the other half. V's share of their variance is then
# between a third and a half of what it should be.
HALF = (0.3, 0.7)
HALF_DRAWS = 200  # with fewer, a sound share may fall in that range by chance
MOSTLY_DISTINCT = 0.9  # of the real parts: in single precision some are equal by chance

NO_V = "no correction"
ADD_V = "Give the model w + 1j * v at every step, and do not cast that to a real type: .float() drops V."
TAKE_THE_REAL_PART = (
    "Compute the loss in complex numbers, with squares as (output - y)**2, and take .real only of the finished loss. "
    "corrected_loss does so."
)


@dataclass(frozen=True)
class Mistake:
    """A failure's cause in a few words, its message and its advice."""

    cause: str
    message: str
    advice: str

    def failure(self) -> Decided:
        """Ready to be raised."""
        return Decided(Verdict.FAIL, self.message, self.advice, self.cause)


COMPLEX_RANDN = Mistake(
    "complex randn",
    "V has half the variance that it should, as when randn or normal is called with a complex dtype, which shares one "
    "unit of variance between the real and the imaginary part.",
    "Draw real normals, from the real w, and only then form w + 1j * v.",
)
NOT_RESCALED = Mistake(
    "Ω not rescaled",
    "The inputs were rescaled, but Ω was not rescaled with them: V still has the covariance Ω in the new units.",
    "Divide each column's noise sd by whatever divides that column, or add 1j * v before you standardise.",
)


def shows_complex_randn(noise: Noise, run: Run) -> bool:
    """Whether a complex normal explains why the run's inputs were not recognised as rows of w.

    It moves their real parts too, so that no two are equal, and it leaves V too small beside them.
    """
    rows, v = run.seen.real, run.seen.imag
    if len(rows) < HALF_DRAWS or not np.isfinite(run.seen).all():
        return False
    if len(distinct_rows(rows)) < MOSTLY_DISTINCT * len(rows):
        return False
    found, due = _share_of_variance(v.T @ v / len(v), rows), _share_of_variance(mean_cov(noise), run.rows.w)
    return HALF[0] * due < found < HALF[1] * due


def _share_of_variance(cov: Array, rows: Array) -> float:
    """The trace of ``cov`` over the rows' covariance, which no rescaling or mixing of the columns changes."""
    inverse_sd = ratio(np.ones(1), rows.std(axis=0))
    standardised = (rows - rows.mean(axis=0)) * inverse_sd
    precision = np.linalg.pinv(standardised.T @ standardised / len(rows), hermitian=True, rtol=SINGLE)
    return float(np.vdot(precision, cov * np.outer(inverse_sd, inverse_sd)))


def mean_cov(noise: Noise) -> Array:
    """Ω, or its mean over the rows if each has its own."""
    if not noise.per_row:
        return noise.cov
    return np.asarray(np.einsum("ndr,ner->de", noise.factor, noise.factor) / len(noise.factor))
