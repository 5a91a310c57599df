"""The pilot study of a PyTorch or JAX model. It looks at the loss alone, and trains only when a check asks."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._util.arrays import Array, take
from .._util.source import where_raised
from .._util.text import describe_error
from ..method.adapter import Form, ScoreError
from ..models.model import Model
from ..problems.noise_words import noise_by_name
from ..problems.problem import DataRows, Problem
from .circles import Defect
from .growth_in_reach import GrowthInReach, growth_in_reach
from .offending_layers import ROWS, Offender, not_run_on_complex, offenders
from .parameter_scale import Centre
from .pilot import Pilot, admit_on_rows, first_pilot, noise_scales, pilot_study
from .projections import STEP, with_projections
from .search import at_unusual_rows
from .training import BATCH, adam

NEARBY = 0.1  # of each weight's natural step: how far from the starting weights θ is tried
# Finding an optimum forms the Hessian, and testing the rate takes thousands of runs with a gradient for each row.
MOST_PARAMETERS_FOR_RATES = 64
GROWTH_ROWS = 64
KRYLOV_STEPS, CURVATURE_ROWS = 20, 512
CURVATURE_STEP = 1e-2  # in natural steps, over all weights together
NEGATIVE = 1e-3  # of the largest curvature: well above the error of the differences, even in single precision


@dataclass(frozen=True, eq=False)
class ModelPilot:
    """``losses`` is the ordinary pilot of a score whose one component is the model's loss."""

    problem: Problem
    model: Model
    losses: Pilot

    @property
    def start(self) -> Centre:
        return self.losses.centres[0]

    @cached_property
    def projected(self) -> Pilot:
        """The same with projections of the gradient beside the loss, and centred on the trained weights too."""
        score = with_projections(self.losses.score, self.model.units, self.losses.stream("projections"))
        centres = self.start, replace(self.start, theta=self.trained)
        return replace(self.losses, score=score, precision=self.losses.precision / STEP, centres=centres)

    @cached_property
    def is_convex(self) -> bool:
        """Whether no negative curvature shows near the starting weights, as it does in any network with hidden units.

        The Hessian is never formed. Its products with vectors are differences of gradients, and its extreme eigenvalues
        are read from the space that those products span (Rayleigh–Ritz on a Krylov space).
        """
        rng, units = self.losses.stream("curvature"), self.model.units
        theta, rows = self.start.near(rng), self.problem.draw(rng, CURVATURE_ROWS)

        def times_hessian(vector: Array) -> Array:
            step = CURVATURE_STEP * units * vector
            ahead, behind = (self.model.gradient(theta + sign * step, *rows) for sign in (1, -1))
            return np.asarray(units * (ahead - behind) / (2 * CURVATURE_STEP))

        basis, products = np.empty((0, len(theta))), [rng.standard_normal(len(theta))]
        for _ in range(min(KRYLOV_STEPS, len(theta))):
            new_direction = np.linalg.qr(np.vstack([basis, products[-1]]).T)[0][:, -1]
            basis = np.vstack([basis, new_direction])
            products.append(np.nan_to_num(times_hessian(new_direction)))
        projected = basis @ np.array(products[1:]).T
        curvatures = np.linalg.eigvalsh((projected + projected.T) / 2)
        return bool(curvatures[0] >= -NEGATIVE * curvatures[-1])

    @cached_property
    def as_score(self) -> Pilot | None:
        """For a small convex model, the pilot of its whole gradient as an ordinary score, with its optimum."""
        p = self.problem.n_params
        if p > MOST_PARAMETERS_FOR_RATES or not self.is_convex:
            return None
        pilot = pilot_study(self.problem, self.losses.stream("as a score"))
        # A call of the framework costs as much as thousands of rows.
        return replace(pilot, score=replace(pilot.score, form=Form.BROADCAST, rows_worth_a_call=np.inf))

    @property
    def has_optimum(self) -> bool:
        return self.as_score is not None and self.as_score.knows_where_training_ends

    @cached_property
    def trained(self) -> Array:
        """The optimum, or else where Adam takes the weights on clean rows."""
        if self.as_score is not None and self.has_optimum:
            return self.as_score.centres[-1].theta
        rng = self.losses.stream("training")
        return adam(self.start, lambda theta: self.model.gradient(theta, *self.problem.draw(rng, BATCH)))

    def visited(self, rng: np.random.Generator) -> dict[str, Array]:
        """Weights that training passes through, by their names in a message. The trained ones come first."""
        return {
            "the trained weights": self.trained,
            "weights near the starting ones": self.start.near(rng),
            "weights halfway through training": (self.start.theta + self.trained) / 2,
        }

    @cached_property
    def steepest_growth(self) -> tuple[str, GrowthInReach]:
        """The worst among the weights that training passes through, with their name."""
        rng, noise = self.losses.stream("growth"), self.losses.noise
        assert noise is not None
        found = {
            words: growth_in_reach(at_unusual_rows(self.losses, theta, rng, GROWTH_ROWS), noise, rng)
            for words, theta in self.visited(rng).items()
        }
        return min(found.items(), key=lambda item: (not item[1].runs_away, item[1].fall))

    def offenders_at(self, theta: Array, defect: Defect | None = None) -> list[Offender]:
        """The operations that are not entire, on some rows and on the circle of a ``defect``."""
        rng, data, noise = self.losses.stream("offenders"), self.problem.sample, self.problem.noise
        assert isinstance(data, DataRows)
        assert noise is not None
        positions = rng.integers(len(data.z), size=ROWS)
        if defect is not None:
            positions[:1] = np.asarray(defect.score_at.positions)
        offsets = noise.rows(positions).draw_u(rng, (ROWS,)) + 0j
        if defect is not None and not noise.per_row:
            offsets[0] = defect.offset
        return offenders(self.model, theta, data.z[positions], take(data.y, positions), offsets)

    def scope(self, weights: str, *, searched_rows: int = 0) -> str:
        """What a check covered, in a line."""
        count = len(self.losses.data or ())
        searched = "all" if searched_rows >= count else f"{searched_rows:,} of the"
        rows = searched if searched_rows else "draws from the"
        sizes = f"d = {self.problem.dim}, p = {self.problem.n_params:,}"
        assert self.problem.noise is not None
        noise = noise_by_name(self.problem.noise, self.problem.column_names)
        return f"{weights}; {rows} {count:,} rows of the data; {noise}; {sizes}"


def model_pilot_study(problem: Problem, rng: np.random.Generator) -> ModelPilot:
    """Admits the model's loss as a score is admitted. Raises ScoreError if it breaks a rule."""
    assert problem.model is not None
    model, of_the_loss = problem.model, copy.copy(problem)
    of_the_loss.score = model.loss
    start = Centre(problem.theta0, model.units, NEARBY * problem.n_params**0.5)
    pilot = ModelPilot(problem, model, replace(first_pilot(of_the_loss, rng), centres=(start,)))
    _require_complex_input(pilot, rng)
    try:
        score, precision = admit_on_rows(pilot.losses, np.array([start.theta, start.near(rng)]), rng)
    except ScoreError as error:
        raise error.said_of_a_loss() from error
    return replace(pilot, losses=replace(pilot.losses, score=score, precision=precision))


def _require_complex_input(pilot: ModelPilot, rng: np.random.Generator) -> None:
    """Raises ScoreError if the model cannot be run on real rows, or on complex ones."""
    theta, losses = pilot.start.near(rng), pilot.losses
    z, y = losses.draw(rng, BATCH)
    try:
        losses.score(theta, z, y)
    except Exception as error:
        advice = "It is called on a batch of rows with the shape of z, and its loss gets the same rows of y."
        raise ScoreError(
            f"On real rows the model raised {describe_error(error)}.", advice, where_raised(error)
        ) from error
    try:
        losses.score(theta, z + 1j * noise_scales(losses) * rng.standard_normal(z.shape), y)
    except Exception as error:
        raise not_run_on_complex(error, pilot.offenders_at(theta)) from error
