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
from ...method.noise.base import Noise
from ...method.schedules import PowerSchedule
from ...pilot.pilot import Pilot
from ...pilot.whitened_problem import Batches, WhitenedProblem, gradients
from ...results import Chart, Series, Verdict
from ...solving.derivatives import jacobian
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ..check import Check, CheckContext, Decided, Experiment, Finding, Sample
from ..conclusions import banded, conclude, floats
from ..noises import one_family
from ..optimum import strongly_convex_optimum
from ..score.shared.local_runs import ADVICE, LocalRuns
from .premises import design_on_premises, require_optimum
from .relative_variance import variance_constants

POWER = 0.6  # α, in the steps η_t = η_1 t^−α
BATCH_FACTOR = 4  # these steps are longer than those that LocalRuns sizes its batch for
# The constants are measured at this many points along the path, each on this many rows ...
POINTS, PILOT_ROWS = 8, 2048
# ... and each off the path by this many times the spread that one full Newton step leaves.
OFF_PATH = 3
FIRST_RUNS = 2500  # the tail guard wants 100 times the kurtosis of a squared error, which is up to 15
CONVEX, NON_CONVEX = "convex", "non-convex"
MEASURED = {CONVEX: "F(θ̄) − F*", NON_CONVEX: "weighted mean of ‖∇F‖²"}


class BoundRuns(Experiment):
    """A replicate is one run, with the first step as long as the theorem allows."""

    def __init__(self, context: CheckContext[Pilot], noise: Noise) -> None:
        rng, self.steps = context.rng, context.effort.error_bound_steps
        local_runs = LocalRuns.of(context, noise, BATCH_FACTOR * self.steps, tolerance=0.5)
        self.whitened = _in_newton_coordinates(local_runs.whitened)
        self.local_runs = replace(local_runs, whitened=self.whitened, batch=BATCH_FACTOR * local_runs.batch)
        self.checkpoints = np.array([self.steps // 2, self.steps])

        p, rows = self.whitened.dim, self.whitened.batches(rng, 1, 8 * PILOT_ROWS)
        variance = self.whitened.by_row("corrected", np.zeros(p), rows)[0].var(axis=0).sum() / self.local_runs.batch
        typical_errors = rng.standard_normal((POINTS + 1, p))
        typical_errors *= variance**0.5 / np.linalg.norm(typical_errors, axis=1, keepdims=True)
        given_start = _given_start(self.whitened, rows)
        self.scope = self.local_runs.scope() if given_start is None else self.local_runs.scope("at theta0")
        self.start = typical_errors[-1] if given_start is None else given_start

        on_path = np.linspace(0, 1, POINTS)[:, None] * self.start
        measured = [self._local_shape(point, rng) for point in on_path + OFF_PATH * typical_errors[:-1]]
        curvatures, change_variances, squared_gradients = map(np.array, zip(*measured, strict=True))
        self.smoothness = float(np.abs(curvatures).max())
        self.sigma2, self.rho = variance_constants(
            variance, change_variances / self.local_runs.batch, squared_gradients
        )

        self.schedule = PowerSchedule(1 / (self.smoothness * (1 + self.rho)), power=POWER)
        self.etas = self.schedule(np.arange(1, self.steps + 1))
        total, squares = (np.cumsum(self.etas**k)[self.checkpoints - 1] for k in (1, 2))
        first_gap = self._excess_objective(np.tile(self.start, (PILOT_ROWS // 16, 1)), rng, nodes=12).mean()
        self.bounds = {NON_CONVEX: (2 * first_gap + self.smoothness * self.sigma2 * squares) / total}
        if curvatures.min() > 0:
            self.bounds[CONVEX] = (self.start @ self.start + self.sigma2 * squares) / (2 * total)
        self.first_size, self.largest_size = FIRST_RUNS, 16 * FIRST_RUNS
        self.values_per_replicate = self.local_runs.values_per_run

    def _local_shape(self, position: Array, rng: np.random.Generator) -> tuple[Array, float, float]:
        """The Hessian's eigenvalues, the variance of G's change from the optimum, and ‖∇F‖²."""
        p, rows = len(position), self.whitened.batches(rng, 1, PILOT_ROWS)

        def mean_gradient(x: Array) -> Array:
            return np.asarray(self.whitened.by_row("clean", x, rows)[0].mean(axis=0))

        at_optimum, here = mean_gradient(np.zeros(p)), mean_gradient(position)
        hessian = jacobian(mean_gradient, position, 0.01 * float(np.linalg.norm(position)), value=here)
        from_optimum, from_here = (self.whitened.by_row("corrected", x, rows)[0] for x in (np.zeros(p), position))
        if not np.isfinite(hessian).all():
            raise Decided(Verdict.SKIPPED, "The score is not finite near the path from theta0, so no L exists there.")
        curvatures = np.linalg.eigvalsh(hessian + hessian.T) / 2
        return curvatures, (from_here - from_optimum).var(axis=0).sum(), ((here - at_optimum) ** 2).sum()

    def _clean_gradients(self, positions: Array, count: int, rng: np.random.Generator) -> Array:
        """∇F (k, R, p) at each position, from ``count`` rows. The score at the optimum cancels most of the noise."""
        rows = self.whitened.batches(rng, positions.shape[1], count, m=0)
        at_optimum, *others = (self.whitened.gradients("clean", x, rows)[:, 0] for x in (0 * positions[0], *positions))
        return np.asarray(np.array(others) - at_optimum)

    def _excess_objective(self, positions: Array, rng: np.random.Generator, nodes: int = 3) -> Array:
        """F − F* (R,), by integrating ∇F along the line from the optimum."""
        shares, weights = roots_sh_legendre(nodes)
        along = self._clean_gradients(shares[:, None, None] * positions, self.local_runs.batch // 2, rng)
        return np.asarray(np.einsum("k,krp,rp->r", weights, along, positions))

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        start = np.tile(self.start, (size, 1))
        path = np.concatenate([start[None], *self.local_runs.iterates([self.schedule], start, self.steps - 1, rng)])
        # The product of two independent estimates is unbiased for the square.
        visited, count = path.reshape(1, -1, len(self.start)), self.local_runs.batch // 8
        first, second = (self._clean_gradients(visited, count, rng).reshape(path.shape) for _ in range(2))
        squared_gradients = np.einsum("trp,trp->tr", first, second)

        def weighted(values: Array) -> list[Array]:
            return [np.average(values[:t], axis=0, weights=self.etas[:t]) for t in self.checkpoints]

        return {
            NON_CONVEX: Moments.of(np.transpose(weighted(squared_gradients))),
            CONVEX: Moments.of(np.transpose([self._excess_objective(average, rng) for average in weighted(path)])),
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        groups = [
            Estimates(
                name=f"excess over the {kind} bound",
                units="of the bound",
                value=sample[kind].mean / bound - 1,
                error=sample[kind].error / bound,
                kurtosis_over_n=sample[kind].kurtosis_over_n,
                tolerance=0.0,
                labels=[f"after {t} steps" for t in self.checkpoints],
                upper_only=True,
            )
            for kind, bound in self.bounds.items()
        ]
        slack = {kind: float(bound[-1] / sample[kind].mean[-1]) for kind, bound in self.bounds.items()}
        passed = f"The non-convex bound holds, at {slack[NON_CONVEX]:.3g} times the measured error"
        passed += (
            f", and so does the convex one, at {slack[CONVEX]:.3g} times."
            if CONVEX in slack
            else ". F is not convex where the runs go, so the convex bound does not apply."
        )
        return conclude(
            groups,
            level,
            passed=passed,
            advice=ADVICE,
            evidence={
                **self.local_runs.evidence(sample[CONVEX].count, self.steps),
                "constants of a batch": f"L = {self.smoothness:.3g}, σ² = {self.sigma2:.3g}, ρ = {self.rho:.3g}",
                **{f"{kind} bound over the measured error": factor for kind, factor in slack.items()},
            },
            scope=self.scope,
            charts=tuple(self._chart(kind, sample[kind]) for kind in self.bounds),
        )

    def _chart(self, kind: str, measured: Moments) -> Chart:
        series = (
            banded("CCSGD", "measured", self.checkpoints, measured.mean, measured.error),
            Series("bound", "theory", floats(self.checkpoints), floats(self.bounds[kind])),
        )
        return Chart(f"The {kind} bound", "steps", MEASURED[kind], series, log_x=True, log_y=True)


def _given_start(whitened: WhitenedProblem, rows: Batches) -> Array | None:
    """The position of theta0. None if that is the origin or the optimum, as by default, which is no one's choice."""
    pilot = whitened.pilot
    if not pilot.problem.theta0.any() or len(pilot.centres) == 1:
        return None
    preconditioner = strongly_convex_optimum(pilot)[1]
    to_theta0 = pilot.problem.theta0 - whitened.optimum
    move = preconditioner.coordinates @ to_theta0
    if whitened.dim < len(to_theta0):
        # Positions leave out the flat directions, so take the move that changes the score as the move to theta0 does.
        def mean_score(theta: Array) -> Array:
            return np.asarray(gradients(pilot, "clean", theta[None], rows)[0].mean(axis=0))

        share = 1 / max(np.abs(move / preconditioner.steps).sum(), 1)  # over which the score is nearly linear
        with_move = replace(preconditioner, basis=share * to_theta0[:, None], steps=np.ones(1))
        change = with_move.jacobians(mean_score, whitened.optimum)[:, 0] / share
        move = np.linalg.solve(preconditioner.jacobians(mean_score, whitened.optimum), change)
    return np.asarray(np.linalg.solve(preconditioner.coordinates @ whitened.axes, move))


def _in_newton_coordinates(whitened: WhitenedProblem) -> WhitenedProblem:
    """Coordinates where the Hessian is I and the steps still follow a gradient, which whitened steps do not."""
    _, preconditioner = strongly_convex_optimum(whitened.pilot)
    if preconditioner.curvatures is None:
        raise Decided(Verdict.SKIPPED, "The score is not the gradient of any objective, and the bounds are about one.")
    curvatures, directions = preconditioner.curvatures
    axes = preconditioner.basis @ (directions / np.sqrt(curvatures))
    return replace(whitened, axes=axes, whitener=axes.T)


def design(context: CheckContext[Pilot]) -> Experiment:
    require_optimum(context.pilot, if_unstable=Verdict.FAIL)
    return design_on_premises(BoundRuns, context)


ERROR_BOUNDS = Check(
    "error_bounds",
    "The errors keep under the explicit bounds for convex and for non-convex objectives.",
    design,
    one_family,
    optional=True,
)
