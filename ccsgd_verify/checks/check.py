"""What a check is, and what it hands back to the harness."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from ..results import Chart, Location, Shift, Verdict
from ..stats.budget import HIGHEST_LEVEL
from .effort import Effort

T = TypeVar("T")
Other = TypeVar("Other")

# What a simulation keeps of a block: values that merge by ``+``, such as Moments and counts.
Sample = Mapping[str, Any]


@dataclass(frozen=True)
class Finding:
    """One look's conclusion; the fields that ``Result`` has too mean the same there.

    A failure with ``rejected`` tests, each a name and a direction, stands only if a fresh sample repeats
    one of them. ``shortfall`` is how many times the sample would settle an inconclusive look.
    ``scope`` says in a line what a pass covers: which θ, which rows, which noise and which sizes.
    ``explain`` adds a cause, a location and a cost. It runs once the verdict stands, and cannot change it.
    """

    verdict: Verdict
    message: str
    advice: str = ""
    estimate: float | None = None
    tolerance: float | None = None
    detectable: float | None = None
    units: str = ""
    evidence: Mapping[str, float | int | str] = field(default_factory=dict)
    charts: tuple[Chart, ...] = ()
    rejected: frozenset[tuple[str, bool]] = frozenset()
    shortfall: float = 1.0
    scope: str = ""
    one_sided: bool = False
    proved: bool = False
    cause: str = ""
    locations: tuple[Location, ...] = ()
    shifts: tuple[Shift, ...] = ()
    explain: "Callable[[Finding], Finding] | None" = None


class Experiment(ABC):
    """A statistical test, ready to run. Sizes count independent replicates.

    The first look has ``first_size`` of them. If that settles nothing, later looks grow up to ``largest_size``.
    """

    first_size: int
    largest_size: int
    # From these the driver works out how many replicates to simulate at once; see ``block_length``.
    values_per_replicate: int
    kept_per_replicate: int = 1

    @abstractmethod
    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        """Summaries of ``size`` replicates. Blocks are merged by ``+``, so memory does not grow with the sample."""

    @abstractmethod
    def judge(self, sample: Sample, level: float) -> Finding:
        """Reads the merged sample, and never calls the score."""


@dataclass(frozen=True)
class CheckContext(Generic[T]):
    """What a case starts from: what is known of its subject, a stream of its own, and the level of one stage."""

    pilot: T
    variant: str
    effort: Effort
    rng: np.random.Generator
    level: float = HIGHEST_LEVEL

    def about(self, pilot: Other) -> "CheckContext[Other]":
        """The same case, for a check that takes another kind of pilot."""
        return CheckContext(pilot, self.variant, self.effort, self.rng, self.level)


def one_variant(subject: Any, effort: Effort) -> tuple[str, ...]:
    return ("",)


@dataclass(frozen=True)
class Check:
    """A claim and its test. ``design`` decides at once, or returns the experiment that will.

    ``variants`` names a subject's cases without calling its score. When a ``prerequisite`` fails, all other checks
    are skipped. An ``optional`` check runs at thorough effort, or when it is named.
    """

    name: str
    claim: str
    design: Callable[[CheckContext[Any]], Finding | Experiment]
    variants: Callable[[Any, Effort], tuple[str, ...]] = one_variant
    prerequisite: bool = False
    optional: bool = False


class Decided(Exception):
    """Ends a design early, from any depth, with what there is to say."""

    def __init__(
        self, verdict: Verdict, message: str, advice: str = "", cause: str = "", locations: tuple[Location, ...] = ()
    ) -> None:
        super().__init__(verdict, message, advice, cause, locations)
        self.finding = Finding(verdict, message, advice, cause=cause, locations=locations)
