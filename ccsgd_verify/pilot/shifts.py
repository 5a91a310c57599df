"""How far a biased score moves the estimates: the roots of the corrected and the uncorrected mean score.

Both are solved on the same clean rows as the optimum is measured from, so the rows' own scatter cancels. The corrected
mean score is the clean one plus its bias, in which only the defect varies. The roots are found by Broyden's method,
starting from the clean Jacobian. A shift is quoted in the sandwich standard errors of the corrected equation at its
root, which are those that ``fit`` would give.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import root

from .._util.arrays import Array, column_means, ratio
from .._util.precision import TINY
from ..method.adapter import Form, Score
from ..method.noise.base import Noise
from ..results import Shift
from ..solving.derivatives import jacobian
from ..solving.stability import Stability
from ..stats.estimates import critical_value
from ..subjects.rows import Rows
from ..validity.bias import FEW_TURNS, NOMINAL_ROWS, Cost, affordable_draws, mean_bias, spread_of
from ..validity.budget import MOST_DRAWS
from ..validity.score_at import ScoreAt
from ..validity.tails import Tails
from .optimum import Optimum
from .pilot import Pilot
from .search import at_unusual_rows

MORE_CLEAN_ROWS = 16  # times as many as there are draws, for the optimum of a sample
MOST_STEPS, SOLVED = 25, 1e-5  # a root is sought to this share of one row's standard deviation
FURTHEST = 10  # times the first step; so far out the mean score is too flat for a root of it to mean anything
STEP = 0.05  # of that standard deviation, for a derivative: wide enough to step over the roughness that poles cause


# From a position near the optimum, to a mean score there less the clean one at the optimum, and its standard error.
Gap = Callable[[Array], Array]


@dataclass(frozen=True)
class Shifts:
    """The shift in each parameter, and its ``cost`` in the standard errors of a fit to so many ``rows``.

    ``quoted`` is the parameter that the noise moves most, as in the chart of the runs. If any shifts matter, it is
    among those.
    """

    by_parameter: tuple[Shift, ...]
    cost: Cost
    rows: int
    has_mean: bool
    quoted: int


def shifts_at(pilot: Pilot, noise: Noise) -> Shifts | str:
    """Or a sentence on why there are none. Every case of a problem gets the same figures for one noise."""
    optimum = pilot.optimum
    if pilot.score.is_model:
        why = "that needs the Hessian in all the model's weights"
    elif pilot.invented:
        why = "the rows were invented: give sample=, or use Problem.from_data"
    elif optimum is None:
        why = "no optimum was found on clean rows to measure it from"
    elif optimum.stability is not Stability.STABLE:
        why = "the optimum on clean rows is not surely a stable root"
    else:
        return pilot.once("shifts", partial(_measured, pilot, optimum, noise), noise)
    return f"No shift in the estimates could be found, because {why}."


def _measured(pilot: Pilot, optimum: Optimum, noise: Noise, rng: np.random.Generator) -> Shifts:
    assert optimum.preconditioner is not None
    target, basis, left = optimum.theta, optimum.preconditioner.basis, optimum.preconditioner.left
    # Without a mean CCSGD has no limit, although the mean over any fixed sample has a root.
    unusual = at_unusual_rows(pilot, target, rng)
    has_mean, n = Tails.of(unusual, noise, rng).has_mean, affordable_draws(unusual, noise, MOST_DRAWS, FEW_TURNS)
    if pilot.data is None and pilot.problem.optimum is None:
        # The pilot's optimum has the error of its few rows. One Newton step on more removes most of that.
        target = target - basis @ (pilot.mean_score(target, rng, MORE_CLEAN_ROWS * n) @ left)

    to_effects = np.hstack([left, left @ basis.T])

    def effects(theta: Array, rows: Rows, *, corrected: bool = True) -> ScoreAt:
        """Each row's effects on the position, and then on the parameters. No correction is a dropped imaginary part."""

        def function(theta: Array, q: Array, *y: Array) -> Array:
            return pilot.score.tolerant(theta, q if corrected else q.real, *y) @ to_effects

        return ScoreAt.of(Score(function, Form.BATCH, to_effects.shape[1]), theta, rows)

    rows, axis = pilot.balanced.draw(rng, n), unusual.leading_axis(noise)
    at_optimum = effects(target, rows).clean
    unit, spread = np.split(spread_of(effects(target, pilot.draw(rng, n)), noise, rng), [left.shape[1]])

    def gap(position: Array, *, corrected: bool) -> Array:
        here = effects(target + basis @ position, rows, corrected=corrected)
        bias, error = mean_bias(here, noise, copy.deepcopy(rng), n, axis=axis, turns=FEW_TURNS)
        change = here.clean - at_optimum
        return np.array([column_means(change) + bias, np.hypot(change.std(axis=0) / n**0.5, error)])

    unit += TINY
    corrected = _root(partial(gap, corrected=True), unit) if has_mean else None
    uncorrected = _root(partial(gap, corrected=False), unit)

    if corrected is not None:  # the root that fit would find
        at_root = Score(pilot.score.tolerant, Form.BATCH, len(target)), target + basis @ corrected
        slopes = left.T @ _mean_slopes(ScoreAt.of(*at_root, rows), noise, basis, STEP * unit, rng)
        influence = basis @ np.linalg.pinv(slopes) @ left.T
        covariance = _covariance_over_rows(ScoreAt.of(*at_root, pilot.draw(rng, n)), noise, rng)
        sandwich = np.sum(influence @ covariance * influence, axis=1)
        spread = np.sqrt(np.where(sandwich > 0, sandwich, spread**2))

    # Without a root, the first step towards one still says whether the optimum is far from being it.
    step, error = gap(0 * unit if corrected is None else corrected, corrected=True)[:, len(unit) :]
    study = NOMINAL_ROWS if pilot.data is None else len(pilot.data)
    # A defect that no row shows may still be on one in as many, and be as large as the spread.
    cost = Cost.of(step if corrected is None else basis @ corrected, error + spread / n, spread, study)

    def estimate(position: Array | None, j: int) -> float | None:
        return None if position is None else float(target[j] + basis[j] @ position)

    def matters(j: int) -> bool | None:
        return False if cost.is_tolerable[j] else True if cost.matters[j] or not has_mean else None

    margins = (critical_value(0.05) * error).tolist()
    shifts = tuple(
        Shift(name, float(target[j]), estimate(corrected, j), estimate(uncorrected, j), margins[j], matters(j))
        for j, name in enumerate(pilot.problem.parameter_names)
    )
    moved = 0 * spread if uncorrected is None else ratio(np.abs(basis @ uncorrected), spread)
    quoted = max(range(len(shifts)), key=lambda j: (bool(matters(j)), moved[j]))
    return Shifts(shifts, cost, study, has_mean, quoted)


def _mean_slopes(score_at: ScoreAt, noise: Noise, directions: Array, steps: Array, rng: np.random.Generator) -> Array:
    """The derivatives of the corrected mean score. Each costs two calls, so a wide score gets one draw for a row."""
    draws = max(FEW_TURNS // max(noise.dim, len(directions)), 1)
    offsets = score_at.own(noise).draw_offsets(rng, (len(score_at), draws))

    def mean(theta: Array) -> Array:
        return np.asarray(np.nan_to_num(replace(score_at, theta=theta).near(offsets), posinf=0, neginf=0).mean((0, 1)))

    return jacobian(mean, score_at.theta, steps, directions=directions, central=True)


def _covariance_over_rows(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> Array:
    """That of the corrected score's mean over V, on noisy rows. Two independent means multiply to its square."""
    halves = []
    for block in score_at.blocks(FEW_TURNS):
        some = score_at[block]
        own, count = some.own(noise), len(some)
        values = some.near(own.draw_u(rng, (count, 1)) + 1j * own.draw_v(rng, (count, FEW_TURNS)))
        halves.append(np.nan_to_num(values, posinf=0, neginf=0).reshape(count, 2, FEW_TURNS // 2, -1).mean(axis=2))
    first, second = np.concatenate(halves).swapaxes(0, 1)
    return np.asarray((first - column_means(first)).T @ second / len(first))


def _root(gap: Gap, unit: Array) -> Array | None:
    """Where ``gap``, whose Jacobian is near the identity, is zero to within its own sampling error."""
    at_start, error = gap(np.zeros_like(unit))[:, : len(unit)] / unit
    if not np.isfinite(error).all():
        return None
    # Poles make the mean over a fixed sample rough, on a scale that its error gives.
    close = max(float(error.min()) / 2, SOLVED * min(float(np.abs(at_start).max()), 1), 1e-12)
    options = {"maxiter": MOST_STEPS, "fatol": close, "jac_options": {"alpha": -1}}
    try:
        solution = root(
            lambda at: gap(unit * at)[0, : len(unit)] / unit, np.zeros_like(unit), method="broyden1", options=options
        )
    except (ArithmeticError, ValueError):  # a step left the score's domain
        return None
    is_solved = (np.abs(solution.fun) <= np.fmax(error, close)).all()
    is_near = np.linalg.norm(solution.x) <= FURTHEST * np.linalg.norm(np.abs(at_start) + error)
    return np.asarray(unit * solution.x) if is_solved and is_near else None
