"""Runs the loop three ways, and scores each result on the clean rows, in the units that its weights are for."""

from dataclasses import dataclass, replace

import numpy as np

from ...._util.arrays import Array, evenly_spaced, ratio
from ...._util.streams import named_stream
from ....method.adapter import ScoreError
from ....results import Verdict
from ....subjects.rows import Rows
from ...check import Decided
from ..calling import new_seed
from .clean_loss import CleanLoss
from .responses import response_columns, response_map
from .row_matching import AffineMap
from .runs import TrainingRun, WatchedTraining
from .share import ShareLeft

CLEAN, UNCORRECTED, AS_WRITTEN = ARMS = "clean rows", "uncorrected", "as written"
WITHOUT_FLOOR = "without its floor"
PREDICTED_ROWS = 2048
UNKNOWN_UNITS = (
    Verdict.INCONCLUSIVE,
    "The loop's inputs were not recognised as rows of w, so its runs cannot be put in the same units.",
    "Rescale each column by itself, and do anything else inside the model, where it comes after V is added.",
)


@dataclass(frozen=True)
class Outcome:
    """The mean clean loss of one run, which is infinite if the run diverged or was refused, and its predictions."""

    loss: float
    predictions: Array
    refusal: ScoreError | None


class ThreeArms:
    """The runs of one replicate share their clean rows and their seed. The first as written is the pilot study's.

    The two noisy arms are run with errors U and again with −U, which has the same law. Their mean loses the part of its
    chance error that is linear in U, and that part would hide a small bias, which is quadratic.

    Attributes
    ----------
    rescales
        Whether the weights are for rescaled rows. A loop that standardises has other units in each run.
    knows_the_loss
        Whether the loop was seen to train on the rows and responses that the clean loss is measured on.
    gains
        For each row, by how much the first run on clean rows lowered its loss.
    """

    def __init__(self, pilot: WatchedTraining, rng: np.random.Generator) -> None:
        self.pilot, self.trainer, self.stream = pilot, pilot.trainer, new_seed(rng)
        first, problem = pilot.first, self.trainer.problem
        if first.match is None and not self._treats_each_row_alone():
            raise Decided(*UNKNOWN_UNITS)
        self._outcomes: dict[tuple[str, int, int], Outcome] = {}
        self.predicted_rows = pilot.clean[evenly_spaced(len(pilot.clean), PREDICTED_ROWS)]
        self.clean_loss = CleanLoss(problem, self.predicted_rows, problem.theta0)

        responses = first.match and response_map(first)
        self.knows_the_loss = responses is not None
        self.response_maps = {0: responses or AffineMap.identity(response_columns(first.rows).shape[1])}
        is_as_given = not first.match or (first.match.map.is_identity and self.response_maps[0].is_identity)
        self.rescales = not (is_as_given or self._converts_back())
        if self.rescales:  # the loss at theta0 would depend on each run's units, and a regression's at zero does not
            self.clean_loss = replace(self.clean_loss, origin=np.zeros(problem.n_params))

    def outcomes(self, arm: str, count: int) -> list[Outcome]:
        """Those of the first replicates, two for each."""
        return [self.outcome(arm, k, 1 if arm == CLEAN else sign) for k in range(count) for sign in (1, -1)]

    def losses(self, arm: str, count: int) -> Array:
        return np.reshape([outcome.loss for outcome in self.outcomes(arm, count)], (count, 2))

    def share_left(self, arm: str, count: int) -> ShareLeft:
        runs = [[run.predictions for run in self.outcomes(each, count)] for each in (CLEAN, UNCORRECTED, arm)]
        return ShareLeft.of(*np.reshape(runs, (3, count, 2, -1)).mean(axis=2))

    def outcome(self, arm: str, k: int, sign: int = 1) -> Outcome:
        """That of one run of the k-th replicate, with errors of this sign. It is made when it is first asked for."""
        if (arm, k, sign) not in self._outcomes:
            rng, run = named_stream(self.stream, k), self.pilot.first
            clean = self.trainer.clean_rows(rng) if k else self.pilot.clean
            noisy, seed = self.trainer.noised(clean, rng) if k else (run.rows, run.seed)
            if (arm, k, sign) != (AS_WRITTEN, 0, 1):
                rows = clean if arm == CLEAN else noisy if sign > 0 else replace(noisy, z=2 * clean.z - noisy.z)
                run = self.trainer.run(
                    rows,
                    seed,
                    removes_v=arm in (CLEAN, UNCORRECTED),
                    removes_floor=arm == WITHOUT_FLOOR,
                    records=self.rescales,
                )
            self._outcomes[arm, k, sign] = self._scored(arm, k, run, clean)
        return self._outcomes[arm, k, sign]

    def _scored(self, arm: str, k: int, run: TrainingRun, clean: Rows) -> Outcome:
        predicted = self.predicted_rows
        if not np.isfinite(run.theta).all():
            return Outcome(np.inf, np.full(len(predicted), np.nan), run.refusal)
        if self.rescales:
            # A replicate's runs have the same responses, and only V makes a module's gradients show their units.
            if arm != AS_WRITTEN:
                self.outcome(AS_WRITTEN, k)
            elif k not in self.response_maps and not self.response_maps[0].is_identity:
                self.response_maps[k] = response_map(run) or self.response_maps[0]
            clean, predicted = self._rescaled(clean, run, k), self._rescaled(predicted, run, k)
        losses = self.clean_loss(run, clean)
        if (arm, k) == (CLEAN, 0):
            self.gains = self.clean_loss(replace(run, theta=self.trainer.problem.theta0), clean) - losses
        loss = float(losses.mean())
        return Outcome(loss if np.isfinite(loss) else np.inf, self.clean_loss.predictions(run, predicted), None)

    def _rescaled(self, rows: Rows, run: TrainingRun, k: int = 0) -> Rows:
        if run.match is None:
            raise Decided(*UNKNOWN_UNITS)
        responses = self.response_maps.get(k, self.response_maps[0])
        y = None if rows.y is None else responses(response_columns(rows)).reshape(rows.y.shape)
        return replace(rows, z=run.match.map(rows.z), y=y)

    def _treats_each_row_alone(self) -> bool:
        """If the model is shown some of the same inputs when every other row changes, all runs have the same units."""
        first, z = self.pilot.first, self.pilot.first.rows.z.copy()
        z[::2] = self.pilot.clean.z[::2]
        return first.shares_inputs_with(self.trainer.run(replace(first.rows, z=z), first.seed))

    def _converts_back(self) -> bool:
        """Whether a loop that rescales its rows returns weights in the data's units.

        One that standardises takes the same steps when the noisy columns are halved. Converted weights then say of the
        halved rows what the first run's say of the whole ones. Any other loop has the same units in all three arms, and
        a score's θ is read in those where it is nearer to a root.
        """
        clean, seed = self.pilot.clean, self.pilot.first.seed
        halved = replace(clean, z=clean.z / (1 + (self.trainer.noise.largest_sd > 0)))
        run, again = (self.trainer.run(rows, seed, removes_v=True) for rows in (clean, halved))
        if run.refusal or again.refusal:
            return False
        if run.seen.shape == again.seen.shape and np.allclose(run.seen.real, again.seen.real):
            losses = replace(self.clean_loss, origin=np.zeros_like(run.theta.real))
            converted, kept = (np.linalg.norm(losses(again, rows) - losses(run, clean)) for rows in (halved, clean))
            return bool(converted < kept)

        def distance_from_a_root(rows: Rows) -> float:
            scores = rows.scores(self.clean_loss.score, run.theta.real)
            return float(ratio(scores.mean(axis=0) ** 2, (scores**2).mean(axis=0)).sum())

        return not run.model and distance_from_a_root(clean) < distance_from_a_root(self._rescaled(clean, run))
