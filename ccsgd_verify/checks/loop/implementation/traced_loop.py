"""A loop whose wiring has been traced, and the draws of V that its runs are then seen to make."""

from dataclasses import dataclass, replace

import numpy as np

from ...._util.arrays import Array
from ....method.noise.base import Noise
from ....results import Verdict
from ....subjects.loops import Loop
from ...check import Decided, Finding
from ..calling import Inputs, LoopSeed
from ..covariances import UNITS
from .gross_errors import require_finite
from .input_specs import InputSpec
from .recording import Recording
from .tracing import trace

FEW_PARAMETERS = 4  # enough answers to tell draws apart, and cheap at any d
OVERSIZED = 10  # times the root of Ω's trace: draws this long can make the recording score overflow
UNTRACED = "Not run, because wiring failed, and so does not show which calls are the draws."


@dataclass(frozen=True)
class TracedLoop:
    """A loop, and the ``finding`` of its wiring.

    ``noise`` is its author's own, if any. ``any_length`` says that it takes a θ whose length is not d.
    """

    run: Loop
    finding: Finding
    noise: Noise | None = None
    any_length: bool = False

    @property
    def wired_correctly(self) -> bool:
        return self.finding.verdict is Verdict.PASS

    def inputs(self, spec: InputSpec, rng: np.random.Generator, cov: Array | None = None) -> Inputs:
        """The inputs of a run whose draws are wanted, with a short θ if the loop takes one."""
        return replace(spec, n_params=FEW_PARAMETERS if self.any_length else None).inputs(rng, cov)

    def draws(self, inputs: Inputs, seed: LoopSeed) -> Array:
        """The draws V (T · m, d) of one run, in order."""
        v = self._traced_draws(inputs, seed) if self.wired_correctly else self._evident_draws(inputs, seed)
        require_finite(v, inputs)
        return v.reshape(-1, len(inputs.cov))

    def _traced_draws(self, inputs: Inputs, seed: LoopSeed) -> Array:
        recording = Recording.of(self.run, inputs, seed)
        try:
            return trace(recording)
        except Decided:
            lengths = np.linalg.norm(recording.q.imag, axis=1)
            length, due = np.median(lengths[lengths > 0]), np.sqrt(np.trace(inputs.cov))
            if due and length > OVERSIZED * due:  # then V is at fault, and not the step that overflowed
                message = f"V has a length of about {length:.2g}, where Ω says {due:.2g}."
                raise inputs.failure(message, UNITS) from None
            raise

    def _evident_draws(self, inputs: Inputs, seed: LoopSeed) -> Array:
        """Without a trace, the draws are known only if the score was called just m times for each row."""
        try:
            recording = Recording.of(self.run, inputs, seed)
        except Decided:
            raise Decided(Verdict.SKIPPED, UNTRACED) from None
        rows = recording.rows()
        by_row = np.argsort(rows, kind="stable")
        if not np.array_equal(rows[by_row], np.repeat(np.arange(len(inputs.w)), inputs.m)):
            raise Decided(Verdict.SKIPPED, UNTRACED)
        return recording.q.imag[by_row]
