"""A NumPy score that reports its calls."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ....method.adapter import ScoreFunction
from ....subjects.model_watch import Watch


@dataclass(frozen=True)
class WatchedScore:
    """Takes the place of the score in one run of the loop.

    What the loop does with an answer cannot be seen. But it can be run again with each answer's imaginary part
    multiplied by ``imaginary_factor``, and if it then ends at the same θ, it made no use of those parts.
    """

    score: ScoreFunction
    watch: Watch
    imaginary_factor: float = 1

    def __call__(self, theta: Any, q: Any, *y: Any) -> Any:
        if self.watch.is_probed:
            return self.score(theta, q, *y)
        if self.watch.records:
            self.watch.complex_weights |= np.iscomplexobj(theta) and bool(np.imag(theta).any())
            self.watch.saw(q, *y)
        if self.watch.removes_v and np.iscomplexobj(q):
            q = np.real(q) + 0j
        answer = self.score(theta, q, *y)
        if self.imaginary_factor == 1 or np.isrealobj(answer):
            return answer
        return np.real(answer) + 1j * self.imaginary_factor * np.imag(answer)
