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
BLOCKS_PER_CHUNK = 4  # a chunk has a stream of its own, and is what another machine is sent
HOPELESS = 30  # times the largest sample: a case that needs more is not worth a further look
COSTLY_VALUES = 10**8  # in the largest sample. One that takes minutes is drawn only if it should settle the case
LEAST_GROWTH = 2  # times the last sample: a smaller step would seldom settle anything
# Times the sample that should settle a case. The last look is generous, because there is none after it.
MARGIN, LAST_MARGIN = 1.2, 4

Chunk = tuple[int, tuple[object, ...]]  # a number of replicates, and the name of their stream
ChunkMap = Callable[[Callable[[Chunk], Sample], list[Chunk]], Iterable[Sample]]


def settle(
    experiment: Experiment, level: float, stream: tuple[object, ...], chunk_map: ChunkMap = map
) -> tuple[Finding, tuple[Stage, ...]]:
    """Draw fresh samples until the verdict is settled. ``stream`` names the case's random numbers.

    An inconclusive look is followed by a larger one. A rejection is a failure only if a fresh sample repeats it,
    which squares the chance of a false one.
    """
    stages: list[Stage] = []

    def stage(size: int, at_level: float, *, confirming: bool = False) -> tuple[Sample, Finding]:
        """Draw one sample, judge it and record it."""
        most = _block_size(experiment) * BLOCKS_PER_CHUNK
        chunks = [(part, (*stream, len(stages), k)) for k, part in enumerate(_split(size, most))]
        samples = chunk_map(partial(_simulate, experiment), chunks)
        sample = reduce(_merge, samples)
        finding = experiment.judge(sample, at_level)
        stages.append(Stage(size, bool(finding.rejected), confirming))
        return sample, finding

    def confirmed(size: int, sample: Sample, suspect: Finding) -> Finding:
        """The finding of a fresh sample, which is a failure only if it rejects where ``suspect`` did."""
        # An error that is plain even at level² needs no larger sample, only a fresh one held to that level.
        if experiment.judge(sample, level**2).rejected:
            _, again = stage(size, level**2, confirming=True)
            if again.rejected & suspect.rejected:
                return again
        _, again = stage(CONFIRMATION * size, level, confirming=True)
        if again.rejected and not again.rejected & suspect.rejected:
            advice = "Two samples rejected in different places. Run again with another seed, or more effort."
            return replace(again, verdict=Verdict.INCONCLUSIVE, advice=advice)
        return again

    size, largest = experiment.first_size, experiment.largest_size
    worth_trying = largest if largest * experiment.values_per_replicate > COSTLY_VALUES else HOPELESS * largest
    for look in range(1, LOOKS + 1):
        sample, finding = stage(size, level)
        if finding.rejected:
            return confirmed(size, sample, finding), tuple(stages)
        needed = size * max(finding.shortfall, LEAST_GROWTH)
        if finding.verdict is not Verdict.INCONCLUSIVE or size >= largest or needed > worth_trying:
            break
        margin = LAST_MARGIN if look == LOOKS - 1 else MARGIN
        size = int(min(margin * needed, largest))
    return finding, tuple(stages)


def _block_size(experiment: Experiment) -> int:
    return block_length(experiment.values_per_replicate, kept=experiment.kept_per_replicate, least=LEAST_BLOCK)


def _simulate(experiment: Experiment, chunk: Chunk) -> Sample:
    size, stream = chunk
    rng = named_stream(*stream)
    with working():
        blocks = _split(size, _block_size(experiment))
        return reduce(_merge, (experiment.simulate(block, rng) for block in blocks))


def _split(total: int, most: int) -> list[int]:
    """Nearly equal parts, so that none is tiny."""
    count = -(-total // most)
    return [(total + k) // count for k in range(count)]


def _merge(first: Sample, second: Sample) -> Sample:
    return {key: value + second[key] for key, value in first.items()}
