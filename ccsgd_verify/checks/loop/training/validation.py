"""Tells a NumPy loop's validation from its steps, by what it does with altered answers.

A validation loss is a square or a norm, and the loop only compares it with others. So nothing changes if its answers
have their signs reversed and are jittered in a late digit. A reversed sign reverses any step of SGD, even a clipped
one. It cancels in Newton's step and in a minimiser of the score's norm, but those follow the jitter. What is left is
a search by comparisons alone, such as Nelder and Mead's. That gives itself away by trying many θ that no step visits.
"""

from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from ...._util.arrays import Array

JITTER = 1e-9  # far above rounding, and far below the gap between two validation losses
MOST_CANDIDATES = 3  # new θ that are validated in a row: the last iterate, and an average or two


def reversed_and_jittered(rng: np.random.Generator, answer: Any) -> Array:
    return np.multiply(answer, rng.uniform(-1 - JITTER, -1 + JITTER, np.shape(answer)))


def not_a_number(answer: Any) -> Array:
    return np.multiply(np.nan, answer)


def is_a_search(log: list[tuple[bool, int]]) -> bool:
    """Whether the calls in question, with no other between them, try more θ of their own than a validation would.

    For each call of a run, the ``log`` says whether it is in question, and has a hash of its θ.
    """
    of_steps = {theta for in_question, theta in log if not in_question}
    stretches = ({theta for _, theta in calls} for _, calls in groupby(log, itemgetter(0)))
    return any(len(thetas - of_steps) > MOST_CANDIDATES for thetas in stretches)
