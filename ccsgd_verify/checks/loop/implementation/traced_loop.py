"""A loop whose wiring has been traced, and the draws of V that its runs are then seen to make."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ...._util.arrays import Array
from ....method.noise.base import Noise
from ....results import Verdict
from ....subjects.loops import Loop
from ...check import Decided, Finding
from ..calling import LoopArguments, LoopSeed
from .recording import RecordedRun
from .tracing import trace


@dataclass(frozen=True)
class TracedLoop:
    """A loop, and the ``finding`` of its wiring. ``noise`` is its author's own, if any."""

    run: Loop
    finding: Finding
    noise: Noise | None = None

    @property
    def wired_correctly(self) -> bool:
        return self.finding.verdict is Verdict.PASS

    def draws(self, arguments: LoopArguments, seed: LoopSeed) -> Array:
        """The draws V (T · m, d) of one run, in order.

        Without a trace, they are known only if the score was called just m times for each row.
        """
        if self.wired_correctly:
            return trace(RecordedRun(self.run, arguments, seed))
        with suppress(Decided):
            run = RecordedRun(self.run, arguments, seed)
            m_of_each = np.repeat(np.arange(len(arguments.w)), arguments.m)
            if np.array_equal(run.rows[run.by_row], m_of_each) and np.isfinite(run.q).all():
                return run.q.imag[run.by_row]
        raise Decided(
            Verdict.SKIPPED, "Not run, because wiring failed, and so does not show which calls are the draws."
        )
