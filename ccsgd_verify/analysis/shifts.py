"""How far a biased score moves the estimates: the roots of the corrected and the uncorrected mean score.

Both are solved on the same clean rows as the optimum is measured from, so the rows' own scatter cancels. Under
Gaussian noise each row gets one draw of U + iV in several rotations. For an entire score their mean is the clean score
(Cauchy), so what varies is the defect alone, and a shift of a thousandth of a standard deviation shows in a few
thousand rows. The roots are found by Broyden's method, starting from the clean Jacobian.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import root

from .._util.arrays import Array, column_means
from ..method.adapter import Form
from ..method.circles import around_circles, score_near
from ..method.noise.base import Noise
from ..results import Shift
from ..stats.estimates import critical_value
from .linearisation import Rows
from .pilot import Pilot
from .roots import nan_outside_domain
from .stability import Stability

TOLERABLE = 0.1  # standard errors: a 95% interval then loses a tenth of a point of coverage
NOMINAL_ROWS = 10_000  # the study whose standard errors a shift is held to, where no data set gives a size
SURE = 2  # times the 95% margin, between a shift and the tolerable one, before either side is asserted
DRAWS = 8  # of the noise, for each row
ROWS, ROWS_ONE_AT_A_TIME, FEWEST_ROWS, MOST_NUMBERS = 8192, 1024, 256, 2**20
MORE_ROWS = 8  # times as many, if the first rows leave it open whether the shift matters
CLEAN_BLOCKS = 32  # times as many clean rows, for the optimum of a sample
MOST_STEPS, SOLVED = 25, 1e-5  # a root is sought to this share of one row's standard deviation
FURTHEST = 10  # times the first step; so far out the mean score is too flat for a root of it to mean anything
UNSEEN_ROWS = 3  # a defect that no row shows may still hit so many in as large a sample (the rule of three)


@dataclass(frozen=True)
class Shifts:
    """The shift in each parameter, and the standard errors (p,) of a fit to so many ``rows``."""

    by_parameter: tuple[Shift, ...]
    standard_errors: Array
    rows: int


def shifts_at(pilot: Pilot, noise: Noise) -> Shifts | None:
    """None without a stable optimum to measure from. Every case of a problem gets the same figures for one noise."""
    optimum = pilot.optimum
    if optimum is None or optimum.preconditioner is None or optimum.stability is not Stability.STABLE:
        return None
    return pilot.once(("shifts", noise.factor.tobytes()), lambda: _on_enough_rows(pilot, noise))


def _on_enough_rows(pilot: Pilot, noise: Noise) -> Shifts:
    by_row = pilot.score.form is Form.ROW
    rows = max(min(ROWS_ONE_AT_A_TIME if by_row else ROWS, MOST_NUMBERS // (DRAWS * pilot.width)), FEWEST_ROWS)
    found = _measured(pilot, noise, rows)
    verdicts = {shift.matters for shift in found.by_parameter}
    is_open = None in verdicts and True not in verdicts
    return _measured(pilot, noise, MORE_ROWS * rows) if is_open and not by_row else found


def _measured(pilot: Pilot, noise: Noise, n: int) -> Shifts:
    assert pilot.optimum is not None
    assert pilot.optimum.preconditioner is not None
    target, basis, left = pilot.optimum.theta, pilot.optimum.preconditioner.basis, pilot.optimum.preconditioner.left
    rng, balanced = pilot.stream("shifts"), pilot.balanced
    if pilot.data is None and pilot.problem.optimum is None:
        # The pilot's optimum has the error of its few rows. One Newton step on more removes most of that.
        means = [column_means(pilot.score(target, *pilot.draw(rng, n))) for _ in range(CLEAN_BLOCKS)]
        target = target - basis @ (np.mean(means, axis=0) @ left)
    z, y = balanced.draw(rng, n)
    clean, offsets = balanced.score(target, z, y) @ left, _offsets(noise, n, rng)

    def gap_with(offsets: Array) -> Rows:
        def gap(position: Array) -> Array:
            noisy = score_near(balanced.score, target + basis @ position, z, y, offsets)
            return np.asarray(noisy.mean(axis=1) @ left - clean)

        return nan_outside_domain(gap, clean.shape)

    # One row's effect on the estimates. Where the model fits exactly, only the noise gives it any.
    rows, responses = pilot.draw(rng, n)
    spreads = [pilot.score(target, points, responses) @ left for points in (rows, rows + noise.draw_u(rng, (n,)))]
    unit = np.fmax(*(spread.std(axis=0) for spread in spreads)) + np.finfo(float).tiny
    sd = np.fmax(*((spread @ basis.T).std(axis=0) for spread in spreads))
    study = NOMINAL_ROWS if pilot.data is None else len(pilot.data)

    corrected_gap = gap_with(offsets)
    corrected, uncorrected = _root(corrected_gap, unit), _root(gap_with(offsets.real), unit)
    # Without a root, the first step towards one still says whether the optimum is far from being it.
    influence = corrected_gap(np.zeros_like(unit) if corrected is None else corrected) @ basis.T
    size = np.abs(column_means(influence) if corrected is None else basis @ corrected)
    margin = critical_value(0.05) * influence.std(axis=0) / n**0.5
    doubt, tolerable = SURE * margin + UNSEEN_ROWS * sd / n / DRAWS, TOLERABLE * sd / study**0.5

    def estimate(position: Array | None, j: int) -> float | None:
        return None if position is None else float(target[j] + basis[j] @ position)

    def matters(j: int) -> bool | None:
        if size[j] - doubt[j] > tolerable[j]:
            return True
        return False if size[j] + doubt[j] <= tolerable[j] else None

    shifts = (
        Shift(name, float(target[j]), estimate(corrected, j), estimate(uncorrected, j), float(margin[j]), matters(j))
        for j, name in enumerate(pilot.problem.parameter_names)
    )
    return Shifts(tuple(shifts), sd / study**0.5, study)


def _offsets(noise: Noise, n: int, rng: np.random.Generator) -> Array:
    """Draws of U + iV (n, DRAWS, d), balanced within each row."""
    if noise.is_gaussian:
        return around_circles(noise.draw_u(rng, (n,)) + 1j * noise.draw_v(rng, (n,)), DRAWS, rng)
    half = noise.draw_u(rng, (n, DRAWS // 2)) + 1j * noise.draw_v(rng, (n, DRAWS // 2))
    return np.concatenate([half, -half], axis=1)


def _root(gap: Callable[[Array], Array], unit: Array) -> Array | None:
    """Where the mean of ``gap``, whose Jacobian is near the identity, is zero to within its own sampling error."""

    def mean_gap(scaled: Array) -> Array:
        return np.asarray(column_means(gap(unit * scaled)) / unit)

    at_start = gap(np.zeros_like(unit)) / unit
    error = at_start.std(axis=0) / len(at_start) ** 0.5
    if not np.isfinite(error).all():
        return None
    # Poles make the mean over a fixed sample rough, on a scale that its error gives.
    close = max(float(error.min()) / 10, SOLVED * min(float(np.abs(column_means(at_start)).max()), 1), 1e-12)
    options = {"maxiter": MOST_STEPS, "fatol": close, "jac_options": {"alpha": -1}}
    try:
        solution = root(mean_gap, np.zeros_like(unit), method="broyden1", options=options)
    except (ArithmeticError, ValueError):  # a step left the score's domain
        return None
    is_solved = (np.abs(solution.fun) <= np.fmax(error, close)).all()
    is_near = np.linalg.norm(solution.x) <= FURTHEST * np.linalg.norm(np.abs(column_means(at_start)) + error)
    return np.asarray(unit * solution.x) if is_solved and is_near else None
