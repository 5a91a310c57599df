"""Separates components that are nearly collinear, as a column far from its origin makes them.

With an intercept and Unix time, the score's second component is 1.7e9 times its first, plus a part that is 20,000
times smaller and holds all that is known of the slope. A bias in that part is invisible beside the whole. So such a
component is replaced by its residual from a regression on the earlier ones, which is what centring would give.
"""

from dataclasses import replace

import numpy as np

from .._util.arrays import Array, ratio
from .._util.precision import DOUBLE, SINGLE
from ..validity.budget import SAMPLE_ROWS
from .pilot import Pilot

NEARLY_COLLINEAR = 0.1  # the share of its size that a component keeps after that regression
MORE_THAN_THE_COLUMNS = 100  # times the precision that separating the columns of z loses, which the score may lose


def decorrelation(values: Array, precision: float = DOUBLE, least_precision: float = SINGLE) -> tuple[Array, float]:
    """A matrix (p, p) that does so to the columns of ``values`` (n, p), and the precision of the result.

    A column stays as it is if less than ``least_precision`` would be left of it, as when it is exactly collinear.
    """
    lengths = np.linalg.norm(values, axis=0)
    matrix, worst_loss = np.eye(len(lengths)), 1.0
    if not np.isfinite(lengths).all():
        return matrix, precision
    triangle = np.asarray(np.linalg.qr(ratio(values, lengths), mode="r"))
    shares = np.abs(np.diag(triangle))
    for j in np.flatnonzero((shares < NEARLY_COLLINEAR) & (shares * least_precision > precision)).tolist():
        coefficients = np.linalg.lstsq(triangle[:j, :j], triangle[:j, j], rcond=precision / least_precision)[0]
        loss_of_digits = float(np.abs(coefficients).sum() / shares[j])
        if precision * loss_of_digits < least_precision:
            matrix[:j, j] = -ratio(coefficients * lengths[j], lengths[:j])
            worst_loss = max(worst_loss, loss_of_digits)
    return matrix, precision * worst_loss


def decorrelated(pilot: Pilot) -> Pilot:
    """The pilot of the score with its components so separated, which is biased only where the score is.

    Only collinearity that comes from the columns of z is undone. Any other may hold at one θ and not at the next.
    """
    columns_lose = decorrelation(pilot.rows.z)[1] / DOUBLE
    if columns_lose == 1:
        return pilot
    rng, rows = pilot.stream("decorrelation"), max(SAMPLE_ROWS, 2 * pilot.width)
    scores = [pilot.score_at(pilot.centre.near(rng), rng, rows).clean for _ in range(2)]
    least_precision = min(MORE_THAN_THE_COLUMNS * columns_lose * pilot.precision, SINGLE)
    matrix, precision = decorrelation(np.concatenate(scores), pilot.precision, least_precision)
    if precision == pilot.precision:
        return pilot
    return replace(pilot, score=pilot.score.mapped(lambda values: values @ matrix, len(matrix)), precision=precision)
