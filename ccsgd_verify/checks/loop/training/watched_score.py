"""A NumPy score that reports its calls. What a loop does with the answer cannot be seen, but it can be provoked."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ....method.adapter import ScoreFunction
from ....models.watch import Watch

# A change to the answers that cannot matter to a sound loop.
Provocation = Literal["another imaginary part", "NaN without V"]
OTHER_IMAGINARY = -3  # times the true one


@dataclass(frozen=True)
class WatchedScore:
    score: ScoreFunction
    watch: Watch
    provocation: Provocation | None = None

    def __call__(self, theta: Any, q: Any, *y: Any) -> Any:
        if self.watch.is_probed:
            return self.score(theta, q, *y)
        has_v = bool(np.imag(q).any())
        if self.watch.records:
            self.watch.complex_weights |= bool(np.imag(theta).any())
            self.watch.last_theta = np.real(theta).copy()
            self.watch.saw(q, *y)
        answer = self.score(theta, np.real(q) + 0j if self.watch.removes_v and has_v else q, *y)
        if self.provocation == "another imaginary part" and np.iscomplexobj(answer):
            return np.real(answer) + OTHER_IMAGINARY * 1j * np.imag(answer)
        if self.provocation == "NaN without V" and not has_v and any(self.watch.corrected):
            return np.nan * answer
        return answer
