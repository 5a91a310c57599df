"""The one driver of every statistical check: looks of growing size, and the confirmation of a rejection."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce

from .._util.blocks import block_length
from .._util.quiet import working
from .._util.streams import named_stream
from ..checks.check import Experiment, Finding, Sample
from ..results import Stage, Verdict
from ..stats.budget import CONFIRMATION, LOOKS

LEAST_BLOCK = 8  # replicates: some experiments share a draw or a control run among this many
BLOCKS_PER_PARCEL = 4  # a parcel has a stream of its own, and is what another machine is sent
HOPELESS = 30  # times the largest sample: a case that needs more is not worth a further look

Parcel = tuple[int, tuple[object, ...]]
ParcelMap = Callable[[Callable[[Parcel], Sample], list[Parcel]], Iterable[Sample]]


def settle(
    experiment: Experiment, level: float, stream: tuple[object, ...], parcel_map: ParcelMap = map
) -> tuple[Finding, tuple[Stage, ...]]:
    """Draw fresh samples until the verdict is settled. ``stream`` names the case's random numbers."""
    stages: list[Stage] = []

    def stage(size: int, at_level: float, *, confirming: bool = False) -> tuple[Sample, Finding]:
        most = _block_size(experiment) * BLOCKS_PER_PARCEL
        parcels = [(part, (*stream, len(stages), k)) for k, part in enumerate(_split(size, most))]
        sample = reduce(_merge, parcel_map(partial(_simulate, experiment), parcels))
        finding = experiment.judge(sample, at_level)
        stages.append(Stage(size, bool(finding.rejected), confirming))
        return sample, finding

    def confirmed(size: int, sample: Sample, suspect: Finding) -> Finding:
        # An error that is plain even at level² needs no larger sample, only a fresh one held to that level.
        if experiment.judge(sample, level**2).rejected:
            again = stage(size, level**2, confirming=True)[1]
            if again.rejected & suspect.rejected:
                return again
        again = stage(CONFIRMATION * size, level, confirming=True)[1]
        if again.rejected and not again.rejected & suspect.rejected:
            advice = "Two samples rejected in different places. Run again with another seed, or more effort."
            return replace(again, verdict=Verdict.INCONCLUSIVE, advice=advice)
        return again

    size = experiment.first_size
    for look in range(1, LOOKS + 1):
        sample, finding = stage(size, level)
        if finding.rejected:
            return confirmed(size, sample, finding), tuple(stages)
        needed, largest = size * max(finding.shortfall, 2), experiment.largest_size
        if finding.verdict is not Verdict.INCONCLUSIVE or size >= largest or needed > HOPELESS * largest:
            break
        # The last look is generous, because there is none after it.
        size = int(min((4 if look == LOOKS - 1 else 1.2) * needed, largest))
    return finding, tuple(stages)


def _block_size(experiment: Experiment) -> int:
    return block_length(experiment.values_per_replicate, kept=experiment.kept_per_replicate, least=LEAST_BLOCK)


def _simulate(experiment: Experiment, parcel: Parcel) -> Sample:
    size, stream = parcel
    rng = named_stream(*stream)
    with working():
        return reduce(_merge, (experiment.simulate(part, rng) for part in _split(size, _block_size(experiment))))


def _split(total: int, most: int) -> list[int]:
    """Nearly equal parts, so that none is tiny."""
    count = -(-total // most)
    return [(total + k) // count for k in range(count)]


def _merge(first: Sample, second: Sample) -> Sample:
    return {key: value + second[key] for key, value in first.items()}
