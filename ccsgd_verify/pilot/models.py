"""The pilot study of a PyTorch or JAX model. It looks at the loss alone, and trains only when a check asks."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from .._util.source import where_raised
from .._util.text import describe_error
from ..method.adapter import Form, ScoreError
from ..solving.derivatives import curves_both_ways
from ..solving.scales import Centre
from ..subjects.model import Model
from ..subjects.problem import Problem
from ..subjects.rows import Rows
from ..validity.model_guard import require_complex_input
from ..validity.projections import STEP, with_projections
from ..validity.samples import sample_of
from ..validity.trace.models import trace_model
from .pilot import Pilot, admit_on_rows, first_pilot, noise_scales, pilot_study
from .training import BATCH, adam

NEARBY = 0.1  # of each weight's natural step: how far from the starting weights θ is tried
# Finding an optimum forms the Hessian, and testing the rate takes thousands of runs with a gradient for each row.
MOST_PARAMETERS_FOR_RATES = 64
BATCH_ROWS = 256  # on which the loss is traced, and its curvature read
FEW_PARAMETERS = 6  # up to which an optimum is soon found, or given up, even if the objective is not convex


@dataclass(frozen=True, eq=False)
class ModelPilot:
    """``losses`` is the ordinary pilot of a score whose one component is the model's loss. ``batch`` is some rows."""

    problem: Problem
    model: Model
    losses: Pilot
    batch: Rows

    @property
    def start(self) -> Centre:
        return self.losses.centres[0]

    @cached_property
    def with_optimum(self) -> Pilot:
        """The pilot that the claims get: of the loss and projections of its gradient, up to the trained weights."""
        score = with_projections(self.losses.score, self.model.units, self.losses.stream("projections"))
        optimum = None if self.as_score is None else self.as_score.optimum
        if optimum is None or not optimum.attracts:
            rng, optimum = self.losses.stream("training"), None
            trained = adam(self.start, lambda theta: self.model.gradient(theta, *self.problem.draw(rng, BATCH)))
        else:
            trained = optimum.theta
        centres = self.start, replace(self.start, theta=trained)
        return replace(
            self.losses, score=score, precision=self.losses.precision / STEP, centres=centres, optimum=optimum
        )

    @cached_property
    def as_score(self) -> Pilot | None:
        """For a tiny model or a small convex one, the pilot of its whole gradient as a score, with its optimum."""
        p, rng = self.problem.n_params, self.losses.stream("curvature")
        if p > MOST_PARAMETERS_FOR_RATES:
            return None
        gradient = partial(self.model.gradient, z=self.batch.z, y=self.batch.y)
        if p > FEW_PARAMETERS and curves_both_ways(gradient, self.start.near(rng), self.model.units):
            return None
        pilot = pilot_study(self.problem, self.losses.stream("as a score"))
        # A call of the framework costs as much as thousands of rows.
        score = replace(pilot.score, form=Form.BROADCAST, rows_worth_a_call=np.inf)
        return replace(pilot, score=score, trace=self.losses.trace)


def model_pilot_study(problem: Problem, rng: np.random.Generator) -> ModelPilot:
    """Admits the model's loss as a score is admitted. Raises ScoreError if it breaks a rule."""
    assert problem.model is not None
    model, problem, of_the_loss = problem.model.as_it_is_now(), copy.copy(problem), copy.copy(problem)
    problem.score, of_the_loss.score = model, model.loss
    start = Centre(problem.theta0, model.units, NEARBY * problem.n_params**0.5)
    pilot, theta = first_pilot(of_the_loss, rng), start.near(rng)
    batch = sample_of(pilot.every_row(rng, BATCH_ROWS), BATCH_ROWS)
    try:
        model.loss(theta, batch.z, batch.y)
    except Exception as error:
        advice = "It is called on a batch of rows with the shape of z, and its loss gets the same rows of y."
        raise ScoreError(
            f"On real rows the model raised {describe_error(error)}.", advice, where_raised(error)
        ) from error
    trace = trace_model(model, theta, batch.z, batch.y, noise_scales(pilot))
    require_complex_input(model, theta, batch, trace, rng)
    score, precision = admit_on_rows(pilot, np.array([start.theta, start.near(rng)]), rng)
    losses = replace(pilot, score=score, precision=precision, centres=(start,), trace=trace)
    return ModelPilot(problem, model, losses, batch)
