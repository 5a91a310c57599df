"""Where no rate theorem applies, a given optimum must still be a root of the mean clean score."""

from dataclasses import dataclass, replace

import numpy as np

from ..._util.arrays import Array, root_mean_square
from ..._util.precision import TINY
from ...pilot.pilot import Pilot
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ..check import Experiment, Finding, Sample
from ..conclusions import conclude, replicates_for
from ..effort import Effort

NO_ROOT = "the given optimum is no root"
WRONG_ROOT = (
    "The clean score is not zero on average at optimum=. One of the score, the sample and the optimum is wrong."
)


@dataclass
class GivenOptimum(Experiment):
    """Can only fail, since being a root shows no convergence. Any other outcome gives the finding ``otherwise``."""

    pilot: Pilot
    optimum: Array
    effort: Effort
    otherwise: Finding

    def __post_init__(self) -> None:
        self.first_size = self.largest_size = replicates_for(self.effort.sd_share)
        self.values_per_replicate = self.pilot.width
        # Where the model fits exactly, the score at the optimum is rounding; a step away shows its real size.
        away = self.pilot.rows.scores(self.pilot.score, self.optimum + self.pilot.centre.units)
        self.rounding = self.pilot.rounding * np.nan_to_num(root_mean_square(away))

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        return {"at optimum": Moments.of(self.pilot.draw(rng, size).scores(self.pilot.score, self.optimum))}

    def judge(self, sample: Sample, level: float) -> Finding:
        unit = np.sqrt(sample["at optimum"].variance) + self.rounding + TINY
        mean = Estimates.of_means(
            sample["at optimum"],
            name="mean clean score at the given optimum",
            units="standard deviations of the score",
            tolerance=self.effort.sd_share,
            labels=[f"in component {j}" for j in range(len(self.optimum))],
            unit=unit,
            exact=False,
            rounding=self.rounding / unit,
        )
        finding = conclude([mean], level, passed="", advice=WRONG_ROOT)
        return replace(finding, cause=NO_ROOT) if finding.rejected else self.otherwise
