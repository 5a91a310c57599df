"""Turns the outcomes of trials into rates with intervals, held against their targets."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from statsmodels.stats.proportion import proportion_confint

from ..stats.budget import HIGHEST_LEVEL
from ..stats.estimates import POWER
from .trials import ALPHA, MULTIPLES, Outcome, Part, Trial

MOST_INCONCLUSIVE: dict[Part, float] = {"sound": 0.05, "built_in": 0.01, "theorems": 0.05}
LEAST_DETECTION = 0.99
TITLES = {
    "sound": "Sound subjects, quick effort",
    "built_in": "Built-in problems, standard effort",
    "theorems": "Theorem checks on the built-in problems, quick effort",
}
# A target counts as missed when an interval at this level excludes it; some ninety are tested at once.
MISS_LEVEL = 1e-3


@dataclass(frozen=True)
class Rate:
    """``count`` of ``total``, which should be at most ``at_most`` and at least ``at_least``.

    ``where`` splits the count by the checks that it came from.
    """

    name: str
    count: int
    total: int
    at_most: float = 1.0
    at_least: float = 0.0
    where: Mapping[str, int] | None = None

    def interval(self, level: float = 0.05) -> tuple[float, float]:
        """The Clopper–Pearson interval, which misses the true rate with probability ``level`` at most."""
        low, high = proportion_confint(self.count, self.total, level, "beta") if self.total else (0, 1)
        return float(low), float(high)

    @property
    def missed(self) -> bool:
        low, high = self.interval(MISS_LEVEL)
        return low > self.at_most or high < self.at_least


def summarise(finished: Iterable[tuple[Trial, Outcome]]) -> dict[str, list[Rate]]:
    """Tables of rates, by title, which do not depend on the order in which trials finished."""
    parts: dict[Part, dict[str, list[Outcome]]] = {}
    for trial, outcome in sorted(finished, key=lambda pair: pair[0].key):
        parts.setdefault(trial.part, {}).setdefault(trial.subject, []).append(outcome)
    return {
        **{TITLES[part]: _false_alarms(parts[part], most) for part, most in MOST_INCONCLUSIVE.items()},
        "Faults found, standard effort": _detections(parts["faults"]),
        "Planted errors found, by multiple of the stated detectable error": _power_curves(parts["power"]),
    }


def _false_alarms(subjects: Mapping[str, Sequence[Outcome]], most_inconclusive: float) -> list[Rate]:
    runs = [run for outcomes in subjects.values() for run in outcomes]

    def rate(name: str, key: str, most: float) -> Rate:
        where = Counter(
            f"{subject}/{case_id.split('/')[1]}"
            for subject, outcomes in subjects.items()
            for run in outcomes
            for case_id in run[key]
        )
        count = sum(bool(run[key]) for run in runs)
        return Rate(name, count, len(runs), most, where=dict(where.most_common()))

    rejections = sum(run["rejections"] for run in runs)
    looks = sum(run["looks"] for run in runs)
    return [
        rate("runs that failed", "failed", ALPHA),
        # Twice the level is what the error budget allows a stage.
        Rate("stages that rejected", rejections, looks, 2 * HIGHEST_LEVEL),
        rate("runs that were inconclusive", "inconclusive", most_inconclusive),
    ]


def _detections(faults: Mapping[str, Sequence[Outcome]]) -> list[Rate]:
    rates = []
    for name, outcomes in faults.items():
        checks = Counter(outcome["found by"] for outcome in outcomes if outcome["found by"])
        rates.append(Rate(name, checks.total(), len(outcomes), at_least=LEAST_DETECTION, where=dict(checks)))
    found, tried = sum(rate.count for rate in rates), sum(rate.total for rate in rates)
    return [*rates, Rate("all", found, tried, at_least=LEAST_DETECTION)]


def _power_curves(checks: Mapping[str, Sequence[Outcome]]) -> list[Rate]:
    rates = []
    for name, outcomes in checks.items():
        found = [outcome["found"] for outcome in outcomes if outcome["found"]]
        for k, multiple in enumerate(MULTIPLES):
            count = sum(hits[k] for hits in found)
            target = POWER if multiple >= 1 else 0.0  # nothing is promised below the detectable error
            rates.append(Rate(f"{name} × {multiple:g}", count, len(found), at_least=target))
    return rates
