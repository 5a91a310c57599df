"""Covariances to try a loop at: the families of ``random_psd``, and exact patterns that break ways to factor Ω."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice

import numpy as np

from ..._util.arrays import Array
from ...method.noise.psd import random_psd

WORDS = {
    "dense": "a dense Ω",
    "diagonal": "a diagonal Ω",
    "low_rank": "a singular Ω",
    "error_free": "an Ω with error-free coordinates",
    "ill_conditioned": "an ill-conditioned Ω",
    "whole_numbers": "a singular Ω of whole numbers",
    "shared_errors": "a singular Ω whose columns share their errors",
    "equicorrelated": "an Ω with equal correlations",
}
# A general routine, such as sqrtm or eig, goes wrong on a few in a hundred of these, which have a repeated eigenvalue.
AWKWARD_FAMILIES = ("low_rank", "whole_numbers", "shared_errors", "low_rank", "error_free", "equicorrelated")


def random_omega(rng: np.random.Generator, family: str, dim: int, rank: int | None = None) -> Array:
    """A random Ω of a family in ``WORDS``, whose entries are of order 1.

    >>> int(np.linalg.matrix_rank(random_omega(np.random.default_rng(0), "whole_numbers", 4, rank=1)))
    1
    """
    if family == "whole_numbers":
        factor = rng.choice([-2.0, -1.0, 1.0, 2.0], (dim, rank or 1))
        return factor @ factor.T
    if family == "shared_errors":
        errors = random_psd(rng, rank or 1, family="dense")
        error_of_column = rng.integers(len(errors), size=dim)
        return errors[np.ix_(error_of_column, error_of_column)]
    if family == "equicorrelated":
        correlation = rng.choice([-1 / max(dim - 1, 1), 0, 0.25, 0.5, 0.9, 1])  # the first and last are singular
        return np.where(np.eye(dim), 1.0, correlation)
    return random_psd(rng, dim, rank, family=family)


def awkward_omegas(rng: np.random.Generator, count: int, dims: Sequence[int]) -> Iterator[tuple[Array, str]]:
    """So many Ω of these sizes, each with words for it. Most ranks are low, so that the eigenvalue 0 is repeated."""
    for family in islice(cycle(AWKWARD_FAMILIES), count):
        dim = rng.choice(dims)
        rank = min(rng.geometric(0.7), dim - 1)
        yield random_omega(rng, family, dim, rank), WORDS[family]
