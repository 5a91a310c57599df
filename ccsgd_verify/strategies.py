"""Hypothesis strategies for covariances, noises and entire scores.

They draw small coefficients and never a seed, so that a failure shrinks to a case that can be read.
"""

from functools import partial

import numpy as np
from hypothesis import strategies as st

from ._util.arrays import Array
from ._util.validation import MAX_DIM, one_of, positive_number, whole_number
from .method.noise.base import Noise, noise_for
from .method.noise.gaussian import GaussianNoise
from .method.noise.psd import FAMILIES
from .method.noise.two_point import TwoPointNoise
from .method.noise.uniform import UniformNoise
from .subjects.builtin.index_models import KINDS, IndexModel, largest_rate, noise_variance
from .subjects.problem import Problem

__all__ = ["holomorphic_problems", "noises", "psd_matrices"]

LARGEST_DIM = 4  # when the dimension is drawn. A drawn θ may have one entry more, as for an intercept
WIDEST = 50  # about half of the drawn problems may have up to this many columns instead
MOST_PARAMETERS = 8  # when their number is given
COMMON_FACTORS = 3  # that correlate the columns: with more, a wide matrix would be badly conditioned and slow to draw
# Hypothesis shrinks towards the first entry of each list. The numbers are exact in binary.
SIZES = st.sampled_from([1.0, 0.5, 0.25])
COEFFICIENTS = st.sampled_from([1.0, -1.0, 0.5, -0.5])
LOADINGS = st.sampled_from([0.5, -0.5, 0.25, -0.25])
RATE_SHARES = st.sampled_from([0.0, 1.0, -1.0])  # of the largest rate that the noise allows
RELIABILITIES = st.sampled_from([0.9, 0.8, 0.7, 0.6, 0.5])


def psd_matrices(dim: int | None = None, *, family: str | None = None) -> st.SearchStrategy[Array]:
    """Positive semidefinite matrices that are not zero, with entries of order 1. They shrink to the identity.

    Parameters
    ----------
    dim
        The size of the matrix. By default it is drawn, up to 4.
    family
        "diagonal", "dense", "low_rank", "ill_conditioned" (a condition number of 1e4 to about 1e12) or
        "error_free" (some rows are zero); by default any. The families differ only from two dimensions on.

    Examples
    --------
    >>> from hypothesis import given
    >>> @given(psd_matrices(3, family="low_rank"))
    ... def test_is_singular(cov):
    ...     assert np.linalg.matrix_rank(cov) < 3
    >>> test_is_singular()
    """
    families = FAMILIES if family is None else [one_of("family", family, FAMILIES)]
    return _psd(_dims(dim, least=1 if family is None else 2), st.sampled_from(families))


def noises(
    dim: int | None = None, *, law: str | None = None, family: str | None = None, scale: float = 0.25
) -> st.SearchStrategy[Noise]:
    """Noises whose standard deviations are of order ``scale``, or less.

    Parameters
    ----------
    dim
        The number of columns. By default it is drawn, up to 4.
    law
        "gaussian", "uniform" or "two_point"; by default any.
    family
        The family of the covariance, as in ``psd_matrices``. Giving it implies a Gaussian law.
    scale
        About the largest standard deviation.

    Examples
    --------
    >>> from hypothesis import given
    >>> @given(noises(2, law="uniform"))
    ... def test_is_bounded(noise):
    ...     assert np.abs(noise.sample(0, 100)).max() <= 0.25
    >>> test_is_bounded()
    """
    scale = positive_number("scale", scale)
    if family is not None and law not in (None, "gaussian"):
        raise ValueError(f"family is for Gaussian noise, but law is {law!r}; leave one of them out.")
    spreads = _dims(dim).flatmap(lambda d: st.lists(SIZES | st.just(0.0), min_size=d, max_size=d)).filter(any)
    spreads = spreads.map(lambda sizes: [scale * size for size in sizes])
    # Hypothesis prints what `builds` makes as the call that made it.
    by_law: dict[str, st.SearchStrategy[Noise]] = {
        "gaussian": st.builds(GaussianNoise, cov=psd_matrices(dim, family=family).map(lambda cov: scale**2 * cov)),
        "uniform": st.builds(UniformNoise, half_width=spreads),
        "two_point": st.builds(TwoPointNoise, size=spreads),
    }
    if law is not None:
        return by_law[one_of("law", law, by_law)]
    return st.one_of(*by_law.values()) if family is None else by_law["gaussian"]


def holomorphic_problems(
    dim: int | None = None,
    *,
    n_params: int | None = None,
    noise: st.SearchStrategy[Noise] | None = None,
    kind: str | None = None,
) -> st.SearchStrategy[Problem]:
    """Problems for which every claim holds, each with a sample, a noise, a loss and its optimum.

    z is uniform on [−2, 2], and the score sees it through p affine indices x. The first is the noisiest column.

    Parameters
    ----------
    dim
        The number of columns of z. By default it is that of ``noise``, or else is drawn, up to 50.
    n_params
        The length of θ, up to 8. By default it is up to 5 and differs from ``dim``, which exposes code that confuses
        the two. With a response it can be at most ``dim`` + 1.
    noise
        A strategy for the noise. By default it is of any law and family, and leaves the noisiest column a
        reliability, var Z / var W, from 0.9 down to 0.5.
    kind
        By default any. "regression" has a response and "moments" has none, and both are linear in θ. "wave" and
        "poisson" have a response and "phase" has none, and these are not linear in θ.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> @settings(max_examples=5, deadline=None)
    ... @given(holomorphic_problems(2))
    ... def test_has_an_optimum(problem):
    ...     assert len(problem.optimum) == problem.n_params != 2
    >>> test_has_an_optimum()
    """
    if noise is not None and not isinstance(noise, st.SearchStrategy):
        raise TypeError(f"noise must be a strategy, such as noises(2) or st.just(noise), got {noise!r:.60}.")
    kinds = list(KINDS) if kind is None else [one_of("kind", kind, KINDS)]
    n_params = None if n_params is None else whole_number("n_params", n_params, most=MOST_PARAMETERS)
    if noise is None:
        # A kind with a response needs enough columns for its parameters.
        least = max(n_params - 1, 1) if n_params and kind and KINDS[kind].has_response else 1
        dims = st.integers(least, least + LARGEST_DIM - 1) | st.integers(least, WIDEST) if dim is None else _dims(dim)
        noise = st.builds(_with_reliability, dims.flatmap(noises), RELIABILITIES)
    if dim is not None:
        noise = noise.map(partial(noise_for, dim=whole_number("dim", dim, most=MAX_DIM)))
        _kinds_that_fit(kinds, dim, n_params)  # refuses at once
    return _problems(noise, kinds, n_params)


class DrawnProblem(Problem):
    """Its repr shows all that was drawn, so that a failing example can be read."""

    def __init__(self, model: IndexModel, noise: Noise) -> None:
        vars(self).update(vars(model.problem(noise)))  # the same problem, with another repr
        self.description = (
            f"{model.kind} on x = ({', '.join(map(_index_in_words, model.loadings.T))}), r = {model.rates.tolist()}, "
            f"θ* = {model.optimum.tolist()}, {type(noise).__name__} with cov {noise.cov.round(15).tolist()}"
        )

    def __repr__(self) -> str:
        return f"<Problem {self.description}>"


def _index_in_words(loadings: Array) -> str:
    terms = [f"z{j}" if loadings[j] == 1 else f"{loadings[j]:g} z{j}" for j in np.flatnonzero(loadings)]
    return " + ".join(terms).replace("+ -", "- ") or "1"


def _with_reliability(noise: Noise, reliability: float) -> Noise:
    return noise.scaled(float(noise_variance(reliability) / noise.cov.max()) ** 0.5)


def _kinds_that_fit(kinds: list[str], dim: int, n_params: int | None) -> list[str]:
    """With a response, the indices must be linearly independent, and d columns and an intercept give d + 1."""
    if fitting := [kind for kind in kinds if not KINDS[kind].has_response or (n_params or 1) <= dim + 1]:
        return fitting
    raise ValueError(f"n_params can be at most dim + 1 = {dim + 1} for kind {kinds[0]!r}, got {n_params}.")


def _dims(dim: int | None, least: int = 1) -> st.SearchStrategy[int]:
    return st.integers(least, LARGEST_DIM) if dim is None else st.just(whole_number("dim", dim, most=MAX_DIM))


@st.composite
def _psd(draw: st.DrawFn, dims: st.SearchStrategy[int], families: st.SearchStrategy[str]) -> Array:
    """L diag(pivots) L' for a unit triangular L, so that its rank is the number of pivots."""
    dim, family = draw(dims), draw(families)
    rank = draw(st.integers(1, max(dim - 1, 1))) if family in ("low_rank", "error_free") else dim
    pivots = np.array([draw(SIZES) for _ in range(rank)])
    if family == "ill_conditioned" and dim > 1:
        pivots[-1] = pivots[0] * 10.0 ** -draw(st.integers(4, 12))
    factor = np.eye(dim, rank)
    if family != "diagonal":
        below_diagonal = np.tril_indices(rank if family == "error_free" else dim, -1, min(rank, COMMON_FACTORS))
        for row, column in zip(*below_diagonal, strict=True):
            factor[row, column] = draw(LOADINGS)
    order = draw(st.permutations(range(dim)))
    return factor[order] * pivots @ factor[order].T


@st.composite
def _problems(draw: st.DrawFn, laws: st.SearchStrategy[Noise], kinds: list[str], n_params: int | None) -> Problem:
    noise = draw(laws)
    dim = noise.dim
    kind = draw(st.sampled_from(_kinds_that_fit(kinds, dim, n_params)))
    has_response = KINDS[kind].has_response
    most = 1 + (min(dim, LARGEST_DIM) if has_response else LARGEST_DIM)
    p = n_params or draw(st.sampled_from([p for p in range(1, most + 1) if p != dim]))

    # Each index is one column and perhaps some of a less noisy one, so the first d are linearly independent.
    noisiest_first = np.argsort(-np.diag(noise.cov), kind="stable")
    loadings, offsets = np.zeros((dim, p)), np.zeros(p)
    for j in range(p):
        if has_response and j == dim:
            offsets[j] = 1
            continue
        own, *later = noisiest_first[j % dim :]
        loadings[own, j] = 1
        if later and j:
            loadings[draw(st.sampled_from(later)), j] = draw(st.just(0.0) | LOADINGS)
    rate = 2 ** np.floor(np.log2(largest_rate(noise, loadings)))
    rates, optimum = (np.array([draw(values) for _ in range(p)]) for values in (RATE_SHARES, COEFFICIENTS))
    return DrawnProblem(IndexModel(kind, loadings, offsets, rate * rates, optimum), noise)
