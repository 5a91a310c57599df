"""Random covariance matrices, from the families on which samplers and tests go wrong."""

import numpy as np

from ..._util.arrays import Array
from ..._util.streams import Seed, generator
from ..._util.validation import MAX_DIM, one_of, whole_number

FAMILIES = ("diagonal", "dense", "low_rank", "ill_conditioned", "error_free")
WORST_CONDITION = 1e12


def random_psd(rng: Seed, dim: int, rank: int | None = None, *, family: str | None = None) -> Array:
    """A positive semidefinite matrix whose largest eigenvalue is 1, or zero if ``rank`` is 0.

    Parameters
    ----------
    rng
        A seed or a Generator.
    dim
        The number of rows and columns.
    rank
        By default "low_rank" and "error_free" are singular where ``dim`` allows, and the others have full rank.
    family
        "diagonal", "dense", "low_rank", "ill_conditioned" (condition number 1e12) or "error_free" (some rows
        and columns are zero). By default it is drawn at random.

    Returns
    -------
    ndarray
        Shape (dim, dim).

    Examples
    --------
    >>> int(np.linalg.matrix_rank(random_psd(0, 5, rank=2)))
    2
    """
    rng = generator(rng)
    dim = whole_number("dim", dim, most=MAX_DIM)
    family = str(rng.choice(FAMILIES)) if family is None else one_of("family", family, FAMILIES)
    if rank is None:
        rank = int(rng.integers(1, max(dim, 2))) if family in ("low_rank", "error_free") else dim
    rank = whole_number("rank", rank, least=0, most=dim)

    if family == "ill_conditioned":
        eigenvalues = np.geomspace(1, 1 / WORST_CONDITION, rank)
    else:
        eigenvalues = rng.uniform(0.1, 1, rank)
        eigenvalues[:1] = 1
    noisy_count = rank if family in ("diagonal", "error_free") else dim
    noisy = rng.permutation(dim)[:noisy_count]
    axes = np.eye(rank) if family == "diagonal" else np.linalg.qr(rng.standard_normal((len(noisy), rank))).Q
    factor = np.zeros((dim, rank))
    factor[noisy] = axes * np.sqrt(eigenvalues)
    return factor @ factor.T
