"""A NumPy score that reports its calls.

What a loop does with an answer cannot be seen. But the loop can be run again with some answers altered, and if it
then ends at the same θ, it did not step along them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....method.adapter import ScoreFunction
from ....subjects.model_watch import Watch


@dataclass(frozen=True)
class Alteration:
    """``change`` is made to the answer of each call for which ``applies`` holds, once that call is recorded."""

    change: Callable[[Any], Any]
    applies: Callable[[Watch], bool] = lambda watch: True


@dataclass(frozen=True)
class WatchedScore:
    """Takes the place of the score in one run of the loop."""

    score: ScoreFunction
    watch: Watch
    alteration: Alteration | None = None

    def __call__(self, theta: Any, q: Any, *y: Any) -> Any:
        if self.watch.is_probed:
            return self.score(theta, q, *y)
        if self.watch.records:
            self.watch.complex_weights |= np.iscomplexobj(theta) and bool(np.imag(theta).any())
            self.watch.last_theta = np.real(theta).copy()
            self.watch.saw(q, *y)
        if self.watch.removes_v and np.iscomplexobj(q):
            q = np.real(q) + 0j
        answer = self.score(theta, q, *y)
        if self.alteration is not None and self.alteration.applies(self.watch):
            return self.alteration.change(answer)
        return answer
