"""Recognises a V that was drawn as a complex normal, which also keeps the rows from being recognised."""

import numpy as np

from ...._util.arrays import Array, ratio
from ...._util.precision import SINGLE
from ....method.noise.base import Noise
from ..equal_rows import distinct_rows
from .runs import TrainingRun

# A complex normal gives V half of Ω, and widens the rows by the other half. V's share of their variance is then
# between a third and a half of what it should be.
HALF = (0.3, 0.7)
HALF_DRAWS = 200  # with fewer, a sound share may fall in that range by chance
MOSTLY_DISTINCT = 0.9  # of the real parts: in single precision some are equal by chance


def shows_complex_randn(noise: Noise, run: TrainingRun) -> bool:
    """Whether a complex normal explains why the run's inputs were not recognised as rows of w.

    It moves their real parts too, so that no two are equal, and it leaves V too small beside them.
    """
    rows, v = run.seen.real, run.seen.imag
    if len(rows) < HALF_DRAWS or not np.isfinite(run.seen).all():
        return False
    if len(distinct_rows(rows)) < MOSTLY_DISTINCT * len(rows):
        return False
    found, due = _share_of_variance(v.T @ v / len(v), rows), _share_of_variance(mean_cov(noise), run.rows.z)
    return HALF[0] * due < found < HALF[1] * due


def _share_of_variance(cov: Array, rows: Array) -> float:
    """The trace of ``cov`` over the rows' covariance, which no rescaling or mixing of the columns changes."""
    sd = rows.std(axis=0)
    units = np.outer(sd, sd)
    precision = np.linalg.pinv(ratio(np.cov(rows.T, bias=True), units), hermitian=True, rtol=SINGLE)
    return float(np.vdot(precision, ratio(cov, units)))


def mean_cov(noise: Noise) -> Array:
    """Ω, or its mean over the rows if each has its own."""
    if not noise.per_row:
        return noise.cov
    return np.einsum("ndr,ner->de", noise.factor, noise.factor) / len(noise.factor)
