"""Claim: V is fresh at every step, and has the conjugate law of the noise in the data's own units.

The loop's rescaling of its inputs is known from their real parts, so each V can be taken back to independent unit
coordinates, and from there to standard normals. Repeats are looked for exactly, and the law is tested by moments.
"""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
from scipy.special import ndtr

from ...._util.arrays import Array, ratio
from ....method.noise.base import Noise
from ....results import Verdict
from ....stats.estimates import Estimates
from ....stats.moments import Moments
from ....subjects.model_watch import Call
from ...check import Check, CheckContext, Decided, Experiment, Finding, Sample
from ...conclusions import conclude, replicates_for
from ..calling import USE_THE_GENERATOR
from ..covariances import EXPLAINS, FACTOR, Target, name_covariance
from ..normal_terms import TERM_UNITS
from .draw_terms import term_labels, term_moments
from .mistakes import COMPLEX_RANDN, NOT_RESCALED, Mistake, mean_cov, shows_complex_randn
from .row_matching import distinct_rows
from .runs import Run, Trainer, WatchedTraining

ROUNDING = 1e-3  # of a variance: single precision, and the error of the fitted rescaling
STRAY = 1e-2  # of V's size: the most that may lie where Ω has no variance
REPEATS = 0.01  # of the draws
SINGLE_VALUES = 2**22  # a sampler in single precision has a few times as many values, so lone numbers recur by chance
LINE_SEARCH = 30  # calls on one batch in a step: L-BFGS makes up to 25
NORMAL_GRID = np.linspace(-7, 7, 2801)  # on which the map from normals to another law's V is inverted
LEAST_DRAWS = 600  # which the tail guard wants
FRESH = "Seed one generator before the loop, and draw V anew at every step. In JAX, split the key at every step."
FOR_VALIDATION = "If the V that repeats serves only a validation loss, draw that afresh too."


class Draws(Experiment):
    """A replicate is one draw of V. The loop is run, on new rows, as often as it takes to make enough."""

    def __init__(self, context: CheckContext[WatchedTraining]) -> None:
        self.trainer, self.effort = context.pilot.trainer, context.effort
        first, self.noise = context.pilot.first, self.trainer.noise
        _require_draws(self.noise, first)
        _require_fresh(self.noise, first)
        second = self.trainer.run(replace(first.rows, seed=first.rows.seed ^ 1))
        if np.array_equal(first.seen.imag, second.seen.imag):
            message = "Runs that were given different seeds drew the same V: a fixed seed or key is reused."
            raise Mistake("V is reused", message, USE_THE_GENERATOR.replace("rng", "seed")).failure()
        self.first_rows, self.fixed_v = first.rows, _fixed_for_validation(self.trainer, first, second)
        first = self._without_fixed_v(first)
        _require_draws(self.noise, first)
        _require_support(self.noise, first)
        self.mistake = _named_mistake(self.noise, first)
        self.scope = self.trainer.scope(first, "whole runs")

        for_variance = replicates_for(self.effort.sampler_variance_tolerance, (2 / self.noise.rank) ** 0.5)
        self.first_size = max(for_variance, 2 * replicates_for(self.effort.sampler_feature_tolerance), LEAST_DRAWS)
        self.largest_size = 8 * self.first_size
        self.values_per_replicate = 1  # a block is a run or more, which cannot be cut short

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        terms: list[Moments] = []
        while sum(part.count for part in terms) < size:
            given = self.trainer.new_rows(rng)
            if self.fixed_v:  # on other rows the loop might rescale it, and it would not be recognised
                given = replace(self.first_rows, seed=given.seed)
            run = self._without_fixed_v(self.trainer.run(given))
            _require_draws(self.noise, run)
            normals, rows, step = _as_normals(self.noise, run)
            terms.append(term_moments(normals, rows, step))
        return {"terms": reduce(add, terms)}

    def _without_fixed_v(self, run: Run) -> Run:
        calls = enumerate(run.watch.calls if self.fixed_v else ())
        return run.without_calls({place for place, call in calls if _v_of(call) in self.fixed_v})

    def judge(self, sample: Sample, level: float) -> Finding:
        terms, rank = sample["terms"], self.noise.rank
        everything = Estimates.of_means(
            terms,
            name="departure",
            units=TERM_UNITS,
            tolerance=self.effort.sampler_feature_tolerance,
            labels=term_labels(rank),
            rounding=ROUNDING * rank**0.5,
        )
        per_unit = (2 / rank) ** 0.5  # the first term is the variance over all coordinates, standardised
        variance = Estimates(
            name="error in the variance of V",
            units="of the variance",
            value=everything.value[:1] * per_unit,
            error=everything.error[:1] * per_unit,
            kurtosis_over_n=everything.kurtosis_over_n[:1],
            tolerance=self.effort.sampler_variance_tolerance,
            rounding=ROUNDING,
        )
        finding = conclude(
            [variance, everything],
            level,
            passed=f"Over {terms.count:,} draws, V is fresh, and cannot be told from the conjugate of the noise.",
            advice=f"{FACTOR if self.noise.is_gaussian else 'Draw V with noise.conjugate, or corrected_loss.'} {FRESH}",
            evidence={"draws": terms.count},
            scope=self.scope,
        )
        if not finding.rejected or self.mistake is None:
            return finding
        named = self.mistake
        return replace(finding, message=f"{named.message} {finding.message}", advice=named.advice, cause=named.cause)


def _fixed_for_validation(trainer: Trainer, first: Run, second: Run) -> set[bytes]:
    """The V of the calls that are the same at two seeds, if a NumPy loop takes no step along them.

    Such draws would otherwise be counted once for every run, and their chance departure would look like a fault.
    """
    if first.model is not None:
        return set()
    fixed = set(map(_v_of, first.calls)) & set(map(_v_of, second.calls))
    return fixed if fixed and trainer.ignores(first, lambda watch: _v_of(watch.calls[-1]) in fixed) else set()


def _v_of(call: Call) -> bytes:
    return call.q.imag.tobytes()


def _require_draws(noise: Noise, run: Run) -> None:
    """V cannot be judged without its units, which are known only if the rows were recognised."""
    if not run.seen.imag.any():
        raise Decided(Verdict.SKIPPED, "There is no V to test, as the wiring check explains.")
    if run.match is None:
        if shows_complex_randn(noise, run):
            raise COMPLEX_RANDN.failure()
        raise Decided(Verdict.INCONCLUSIVE, "V's units are unknown, since the inputs were not recognised as rows of w.")


def _require_fresh(noise: Noise, run: Run) -> None:
    """No draw may repeat an earlier one, beyond what chance and a line search explain."""
    assert run.match is not None
    has_v = run.seen.imag.any(axis=1)
    v, positions = run.seen.imag[has_v], run.match.positions[has_v]
    of_any_row = 1 - len(distinct_rows(v)) / len(v)  # the share of the draws that repeat an earlier one
    of_its_row = 1 - len(distinct_rows(np.column_stack([v, positions]))) / len(v)
    by_chance = len(v) / SINGLE_VALUES if noise.rank == 1 else 0
    uses = sum(run.watch.corrected[: len(run.watch.calls)]) / len(run.calls)
    if uses > (LINE_SEARCH if len(run.calls) > 1 else 1):
        message = f"Each draw of V is reused in {uses:,.0f} calls."
    elif of_its_row > REPEATS and of_its_row > of_any_row / 2:
        message = (
            f"{of_its_row:.0%} of the draws of V repeat one of the same row: V is drawn once, or a seed is reused."
        )
    elif of_any_row > REPEATS + by_chance:
        message = f"{of_any_row:.0%} of the draws of V repeat earlier ones: a seed or key is reused."
    else:
        return
    advice = FRESH if run.watch.sees_gradients else f"{FRESH} {FOR_VALIDATION}"
    raise Mistake("V is reused", message, advice).failure()


def _require_support(noise: Noise, run: Run) -> None:
    """V must lie where Ω has variance. Each column is judged in units of its own spread."""
    seen, _, factors = _with_factors(noise, run)
    v = seen.imag
    stray = v - _times(factors, _times(np.linalg.pinv(factors), v))
    spread = np.hypot(seen.real.std(axis=0), v.std(axis=0))
    if np.linalg.norm(ratio(stray, spread)) > STRAY * np.linalg.norm(ratio(v, spread)):
        message = "V moves an error-free column, or a combination of columns in which Ω has no variance."
        mistake = _named_mistake(noise, run) or Mistake("wrong covariance", "", FACTOR)
        raise replace(mistake, message=f"{message} {mistake.message}".strip()).failure()


def _with_factors(noise: Noise, run: Run) -> tuple[Array, Array, Array]:
    """The inputs whose noise is known, their rows, and the factor of Ω in their units: (d, rank), or one for each."""
    assert run.match is not None
    known = run.match.certain if noise.per_row else slice(None)
    if not len(positions := run.match.positions[known]):
        raise Decided(Verdict.INCONCLUSIVE, "The rows are too alike to tell apart, so each one's noise is unknown.")
    return run.seen[known], positions, run.match.map.matrix.T @ noise.rows(positions).factor


def _times(matrices: Array, rows: Array) -> Array:
    """One matrix times each row, or each row's own."""
    return np.asarray(rows @ matrices.T if matrices.ndim == 2 else np.einsum("kij,kj->ki", matrices, rows))


def _as_normals(noise: Noise, run: Run) -> tuple[Array, Array, int]:
    """The draws (k, rank) as standard normals, their rows in the same coordinates, and the usual size of a call."""
    seen, positions, factors = _with_factors(noise, run)
    inverses = np.linalg.pinv(factors)
    # Re g is even in V, so a loop may pair each draw with its negative to no effect. Those are left out.
    kept = distinct_rows(np.column_stack([np.abs(seen.imag), positions]))
    v, rows = _times(inverses, seen.imag)[kept], _times(inverses, seen.real - seen.real.mean(axis=0))[kept]
    if noise.per_row:  # a coordinate in which a row has no error gets a normal of ours, which tests nothing
        absent = ~factors[kept].any(axis=1)
        v = np.where(absent, noise.draw_unit_v(np.random.default_rng(run.rows.seed), v.shape), v)
    if not noise.is_gaussian:
        v = np.interp(v, noise.unit_v_from_normals(NORMAL_GRID, np, ndtr), NORMAL_GRID)
    return v, rows, int(np.median([len(call.q) for call in run.calls]))


def _named_mistake(noise: Noise, run: Run) -> Mistake | None:
    """The common mistake that would explain the covariance of V, if that proves wrong."""
    assert run.match is not None
    v, matrix, omega = run.seen.imag, run.match.map.matrix, mean_cov(noise.rows(run.match.positions))
    wanted = matrix.T @ omega @ matrix
    sd = np.sqrt(np.maximum(wanted.diagonal(), (v**2).mean(axis=0)))

    def distance(cov: Array) -> float:
        return float(np.linalg.norm(ratio((v**2).mean(axis=0) - cov.diagonal(), sd**2)))

    for mistake, cov in ((NOT_RESCALED, omega), (COMPLEX_RANDN, wanted / 2)):
        if distance(cov) < EXPLAINS * distance(wanted):
            return mistake
    in_data_units = v @ np.linalg.pinv(matrix)
    words = name_covariance(in_data_units.T @ in_data_units / len(v), Target.of(omega), digits=2)
    return None if words is None else Mistake("wrong covariance", words, FACTOR)


SAMPLER = Check(
    "sampler", "V is fresh at every step, and has covariance Ω in the data's own units.", Draws, prerequisite=True
)
