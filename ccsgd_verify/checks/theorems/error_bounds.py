"""Claim: with η_1 ≤ 1/(L(1 + ρ)), the errors of CCSGD keep under two explicit bounds.

    convex:      E F(θ̄) − F* ≤ (‖θ_1 − θ*‖² + σ² Ση²) / (2 Ση), for the η-weighted average θ̄
    non-convex:  Σ η_t E‖∇F(θ_t)‖² / Ση ≤ (2(F(θ_1) − F*) + L σ² Ση²) / Ση

F is integrated from the clean score, and L, σ² and ρ are measured where the runs go. Runs start at theta0
if one was given, and otherwise near the optimum. The bounds are loose, so only a gross fault breaks them.
"""

from dataclasses import replace

import numpy as np
from scipy.special import roots_sh_legendre

from ..._util.arrays import Array
from ...method.schedules import PowerSchedule
from ...pilot.batches import Arm, Batches
from ...pilot.pilot import SIZING_ROWS, SIZING_THETAS
from ...results import Chart, Verdict
from ...solving.derivatives import jacobian
from ...stats.moments import Moments
from ..check import Decided, Experiment, Finding, Sample
from ..conclusions import REPLICATES_FOR_SQUARES, beside_theory, conclude
from ..near_optimum.local_runs import LocalRuns
from ..optimum import strongly_convex_optimum
from ..setting import Setting
from .bounds import excess_over, variance_constants
from .premises import ADVICE, Theorem
from .recursion_runs import theorem_runs

POWER = 0.6  # α, in the steps η_t = η_1 t^−α
OFF_PATH = 3  # times the spread that one Newton step leaves: how far off the path the constants are measured
CONVEX, NON_CONVEX = "convex", "non-convex"
MEASURED = {CONVEX: "F(θ̄) − F*", NON_CONVEX: "weighted mean of ‖∇F‖²"}


class BoundRuns(Experiment):
    """A replicate is one run, with the first step as long as the theorem allows."""

    def __init__(self, setting: Setting) -> None:
        rng, runs = setting.rng, _in_newton_coordinates(theorem_runs(setting, setting.effort.error_bound_steps))
        self.runs = runs = replace(runs, batch=4 * runs.batch)  # for steps that are twice as long as the others'
        self.checkpoints = np.array([runs.steps // 2, runs.steps])
        rows, origin = runs.batches(rng, 1, SIZING_ROWS), np.zeros(runs.dim)

        def at(positions: Array, arm: Arm = "clean") -> Array:
            return rows.at_each(arm, runs.thetas(positions)) @ runs.whitener.T

        spread = np.linalg.norm(at(origin[None], "corrected").std(axis=1)) / runs.batch**0.5
        typical_errors = rng.standard_normal((SIZING_THETAS + 1, runs.dim))
        typical_errors *= spread / np.linalg.norm(typical_errors, axis=1, keepdims=True)
        # The origin and the optimum are the defaults of theta0, and no one's choice.
        starts_at_theta0 = setting.pilot.problem.theta0.any() and len(setting.pilot.centres) > 1
        self.start = position_of_theta0(runs, rows) if starts_at_theta0 else typical_errors[-1]
        self.scope = runs.scope("at theta0" if starts_at_theta0 else "near the optimum")

        points = np.vstack([origin, np.linspace(origin, self.start, SIZING_THETAS) + OFF_PATH * typical_errors[:-1]])
        hessians = jacobian(lambda move: at(points + move).mean(axis=1), origin, float(spread) / 100)
        if not np.isfinite(hessians).all():
            raise Decided(Verdict.SKIPPED, "The score is not finite near the path from theta0, so no L exists there.")
        curvatures = np.linalg.eigvalsh(hessians + hessians.mT) / 2
        smoothness = float(np.abs(curvatures).max())
        sigma2, rho = np.divide(variance_constants(at(points, "corrected"), at(points)), runs.batch)
        self.evidence = runs.evidence
        self.evidence["constants of a batch"] = f"L = {smoothness:.3g}, σ² = {sigma2:.3g}, ρ = {rho:.3g}"

        self.schedule = PowerSchedule(1 / (smoothness * (1 + rho)), power=POWER)
        self.etas = self.schedule(np.arange(1, runs.steps + 1))
        total, squares = (np.cumsum(self.etas**k)[self.checkpoints - 1] for k in (1, 2))
        first_gap = self._excess_objective(self.start[None], SIZING_ROWS, rng, nodes=12)
        self.bounds = {NON_CONVEX: (2 * first_gap + smoothness * sigma2 * squares) / total}
        if curvatures.min() > 0:
            self.bounds[CONVEX] = (self.start @ self.start + sigma2 * squares) / (2 * total)
        self.first_size = 2 * REPLICATES_FOR_SQUARES
        self.largest_size, self.values_per_replicate = 12 * self.first_size, runs.values_per_run

    def _clean_gradients(self, positions: Array, count: int, rng: np.random.Generator) -> Array:
        """∇F (k, R, p) at each position, from ``count`` rows. The score at the optimum cancels most of the noise."""
        rows = self.runs.batches(rng, positions.shape[1], count, m=0)
        at_optimum, *others = (self.runs.by_batch("clean", x, rows) for x in (0 * positions[0], *positions))
        return np.array(others) - at_optimum

    def _excess_objective(self, positions: Array, count: int, rng: np.random.Generator, nodes: int = 3) -> Array:
        """F − F* (R,), by integrating ∇F along the line from the optimum."""
        shares, weights = roots_sh_legendre(nodes)
        along = self._clean_gradients(shares[:, None, None] * positions, count, rng)
        return weights @ np.vecdot(along, positions)

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        (paths,) = self.runs.paths([("corrected", self.schedule)], np.tile(self.start, (size, 1)), rng)
        # The product of two independent estimates is unbiased for the square.
        first, second = (
            self._clean_gradients(np.concatenate(paths)[None], self.runs.batch // 8, rng) for _ in range(2)
        )
        squared_gradients = np.vecdot(first, second).reshape(size, -1)

        def weighted(values: Array) -> list[Array]:
            return [np.average(values[:, :t], axis=1, weights=self.etas[:t]) for t in self.checkpoints]

        gaps = [self._excess_objective(average, self.runs.batch // 2, rng) for average in weighted(paths)]
        return {
            NON_CONVEX: Moments.of(np.transpose(weighted(squared_gradients))),
            CONVEX: Moments.of(np.transpose(gaps)),
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        labels = [f"after {t} steps" for t in self.checkpoints]
        groups, charts, sentences = [], [], []
        for kind, bound in self.bounds.items():
            measured = sample[kind]
            groups.append(excess_over(bound, measured, f"excess over the {kind} bound", labels))
            series = beside_theory("CCSGD", "measured", self.checkpoints, measured, bound, "bound")
            charts.append(Chart(f"The {kind} bound", "steps", MEASURED[kind], series, log_x=True, log_y=True))
            slack = bound[-1] / measured.mean[-1]
            sentences.append(f"The {kind} bound holds, at {slack:.3g} times the measured error.")
        if CONVEX not in self.bounds:
            sentences.append("F is not convex where the runs go, so the convex bound does not apply.")
        passed = " ".join(sentences)
        return conclude(
            groups, level, passed=passed, advice=ADVICE, evidence=self.evidence, scope=self.scope, charts=tuple(charts)
        )


def position_of_theta0(runs: LocalRuns, rows: Batches) -> Array:
    """Positions leave out flat directions. Those are orthogonal to every row's score, so the scores show the rest."""
    theta0 = runs.pilot.problem.theta0
    scores = np.concatenate(rows.at_each("clean", np.array([theta0, runs.optimum])))
    scores = np.nan_to_num(scores / np.linalg.norm(scores @ runs.axes, axis=1, keepdims=True))
    return np.linalg.lstsq(scores @ runs.axes, scores @ (theta0 - runs.optimum))[0]


def _in_newton_coordinates(runs: LocalRuns) -> LocalRuns:
    """Coordinates where the Hessian is I and the steps still follow a gradient, which whitened steps do not."""
    _, preconditioner = strongly_convex_optimum(runs.pilot)
    if preconditioner.curvatures is None:
        raise Decided(Verdict.SKIPPED, "The score is not the gradient of any objective, and the bounds are about one.")
    curvatures, directions = preconditioner.curvatures
    axes = preconditioner.basis @ (directions / np.sqrt(curvatures))
    return replace(runs, axes=axes, whitener=axes.T)


ERROR_BOUNDS = Theorem(BoundRuns).check(
    "error_bounds", "The errors keep under the explicit bounds for convex and for non-convex objectives."
)
