"""Claim: E‖θ_t − θ*‖² falls as t^−α for α < 1; for α = 1 as 1/t, log t / t or t^−2μc as 2μc is above, at or
below 1; and a constant step leaves it on a plateau.

No affordable run reaches those slopes. So short runs must follow the exact recursion at every checkpoint. That
the recursion goes on to the stated rates does not depend on the score, and is for the project's own tests. A pass is
about preconditioned steps near the optimum, where μ = 1.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._util.text import listed
from ...method.schedules import PowerSchedule
from ...results import Chart, Series
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ...stats.slopes import slope_weights
from ..check import Finding, Sample
from ..conclusions import beside_theory, conclude
from .premises import ADVICE, Theorem
from .recursion_runs import RecursionRuns

OFFSET = 5  # added to t in the schedules, which shortens the first steps
START_VARIANCE = 0.08  # over the batch size: about the most that these schedules give a whitened coordinate
REGIMES = {
    "α = 0.6": PowerSchedule(0.5, OFFSET, 0.6),
    "constant step": PowerSchedule(0.1, power=0),
    "2μc = 2": PowerSchedule(1, OFFSET),
    "2μc = 1": PowerSchedule(0.5, OFFSET),
    "2μc = 1/2": PowerSchedule(0.25, OFFSET),
}
STATED = dict(zip(REGIMES, ("t^−0.6", "a plateau", "1/t", "log t / t", "t^−0.5"), strict=True))


class RateRuns(RecursionRuns):
    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        errors = (self.paths([*REGIMES.values()], size, rng)[:, :, self.runs.checkpoints] ** 2).sum(axis=-1)
        curves = {name: Moments.of(curve) for name, curve in zip(REGIMES, errors, strict=True)}
        return {**curves, "gradient": self.gradient_moments(size, rng)}

    def judge(self, sample: Sample, level: float) -> Finding:
        gradient, checkpoints = sample["gradient"], self.runs.checkpoints
        times, evidence = checkpoints + OFFSET, self.runs.evidence
        groups: list[Estimates] = []
        series: list[Series] = []
        for name, schedule in REGIMES.items():
            theory = np.einsum("kii->k", self.predicted(gradient, schedule, checkpoints))
            ratios = Estimates.of_means(
                sample[name],
                name=f"error's departure from the recursion at {name}",
                units="of the predicted error",
                tolerance=self.tolerance,
                labels=[f"after {t} steps" for t in checkpoints],
                unit=theory,
                exact=False,
            )
            groups.append(self.with_prediction_error(replace(ratios, value=ratios.value - 1), gradient, ratios.value))
            slope, due = np.log([sample[name].mean, theory]) @ slope_weights(times)
            evidence[f"slope at {name}"] = (
                f"{slope:.2f}, where the recursion has {due:.2f} on its way to {STATED[name]}"
            )
            series += beside_theory(name, "other", times, sample[name], theory, f"recursion, {name}")
        charts = (
            Chart(title, f"t + {OFFSET}", "mean squared error (whitened)", tuple(shown), log_x=True, log_y=True)
            for title, shown in (("Slow and constant steps", series[:4]), ("The three regimes of α = 1", series[4:]))
        )
        return conclude(
            groups,
            level,
            passed="Under all five schedules the error follows the exact recursion, which goes on to the stated rates: "
            f"{listed([f'{rate} ({name})' for name, rate in STATED.items()])}.",
            advice=ADVICE,
            evidence=evidence,
            scope=self.runs.scope("near the optimum"),
            charts=tuple(charts),
        )


RATES = Theorem(partial(RateRuns, start_variance=START_VARIANCE)).check(
    "rates",
    "The error falls as t^−α for α < 1. For α = 1 it falls as 1/t, log t / t or t^−2μc, as 2μc is above, at or "
    "below 1. A constant step leaves a plateau.",
)
