"""Hypothesis strategies for covariances, noises and entire scores.

They draw small coefficients and never a seed, so that a failure shrinks to a case that can be read.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from ._util.arrays import Array
from ._util.validation import MAX_DIM, one_of, positive_number, whole_number
from .method.noise.base import Noise, noise_for
from .method.noise.gaussian import GaussianNoise
from .method.noise.psd import FAMILIES
from .method.noise.two_point import TwoPointNoise
from .method.noise.uniform import UniformNoise
from .problems.builtin.regression import regression
from .problems.problem import Problem

__all__ = ["holomorphic_problems", "noises", "psd_matrices"]

LAWS = ("gaussian", "uniform", "two_point")
LARGEST_DIM = 4  # when the dimension is drawn
# Hypothesis shrinks towards the first entry of each list. The numbers are exact in binary.
SIZES = st.sampled_from([1.0, 0.5, 0.25])
COEFFICIENTS = st.sampled_from([1.0, -1.0, 0.5, -0.5])
LOADINGS = st.sampled_from([0.5, -0.5, 0.25, -0.25])
RATES = st.sampled_from([0.0, 0.25, -0.25])  # of exponentials: tails stay light enough for Monte Carlo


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
    laws = LAWS if law is None else (one_of("law", law, LAWS),)
    if family is not None and "gaussian" not in laws:
        raise ValueError(f"family is for Gaussian noise, but law is {law!r}; leave one of them out.")
    spreads = _dims(dim).flatmap(lambda d: st.lists(SIZES | st.just(0.0), min_size=d, max_size=d)).filter(any)
    spreads = spreads.map(lambda sizes: [scale * size for size in sizes])
    # Hypothesis prints what `builds` makes as the call that made it.
    by_law: dict[str, st.SearchStrategy[Noise]] = {
        "gaussian": st.builds(GaussianNoise, cov=psd_matrices(dim, family=family).map(lambda cov: scale**2 * cov)),
        "uniform": st.builds(UniformNoise, half_width=spreads),
        "two_point": st.builds(TwoPointNoise, size=spreads),
    }
    return st.one_of([by_law[name] for name in (laws if family is None else ["gaussian"])])


def holomorphic_problems(
    dim: int | None = None, *, n_params: int | None = None, noise: st.SearchStrategy[Noise] | None = None
) -> st.SearchStrategy[Problem]:
    """Problems for which every claim holds, each with a sample, a noise, a loss and its optimum.

    The score is (θ'ψ(z) − y) ψ(z), where each feature ψ_j is a sum of monomials times exponentials, and z is
    uniform on [−2, 2].

    Parameters
    ----------
    dim
        The number of columns of z. By default, that of the noise that is drawn.
    n_params
        The length of θ, up to 8. By default it differs from ``dim``, which exposes code that confuses the two.
    noise
        A strategy for the noise, by default ``noises(dim)``.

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
    laws = noises(dim) if noise is None else noise
    if dim is not None:
        laws = laws.map(partial(noise_for, dim=whole_number("dim", dim, most=MAX_DIM)))
    # One column has only so many distinct terms.
    return _problems(laws, None if n_params is None else whole_number("n_params", n_params, most=2 * LARGEST_DIM))


@dataclass(frozen=True)
class Term:
    """The product of the ``factors`` of z, times exp(rate · z[column])."""

    factors: tuple[int, ...]
    rate: float
    column: int

    def __call__(self, z: Array) -> Array:
        return np.asarray(z[..., self.factors].prod(axis=-1) * np.exp(self.rate * z[..., self.column]))

    def __str__(self) -> str:
        exponential = [f"exp({self.rate:g} z{self.column})"] if self.rate else []
        return " ".join([*(f"z{j}" for j in self.factors), *exponential]) or "1"


Feature = list[tuple[float, Term]]  # a sum of terms, each with its coefficient


class DrawnProblem(Problem):
    """A regression on drawn features. Its repr shows all that was drawn, so that a failing example can be read."""

    def __init__(self, features: list[Feature], optimum: list[float], noise: Noise) -> None:
        def psi(z: Array) -> Array:
            return np.stack([sum(c * term(z) for c, term in feature) for feature in features], axis=-1)

        dim = noise.dim
        model = regression("holomorphic", psi, lambda rng, n: rng.uniform(-2, 2, (n, dim)), optimum, dim=dim)
        same: dict[str, Any] = {key: getattr(model, key) for key in ("n_params", "sample", "optimum", "loss", "name")}
        super().__init__(model.score, dim=dim, noise=noise, **same)
        sums = [" + ".join(f"{term}" if c == 1 else f"{c:g} {term}" for c, term in feature) for feature in features]
        self.description = (
            f"ψ = ({', '.join(sums).replace('+ -', '- ')}), θ* = {optimum}, "
            f"{type(noise).__name__} with cov {noise.cov.round(15).tolist()}"
        )

    def __repr__(self) -> str:
        return f"<Problem {self.description}>"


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
        for row, column in zip(*np.tril_indices(rank if family == "error_free" else dim, -1, rank), strict=True):
            factor[row, column] = draw(LOADINGS)
    order = draw(st.permutations(range(dim)))
    return np.asarray(factor[order] * pivots @ factor[order].T)


@st.composite
def _problems(draw: st.DrawFn, laws: st.SearchStrategy[Noise], n_params: int | None) -> Problem:
    noise = draw(laws)
    p = n_params or draw(st.sampled_from([p for p in range(1, LARGEST_DIM + 1) if p != noise.dim]))
    columns = st.integers(0, noise.dim - 1)
    terms = st.builds(_term, st.lists(columns, max_size=2), RATES, columns)
    # The first term is noisy, so that there is a bias to correct. No term is used twice, so the features are
    # linearly independent and the optimum is unique.
    used = [_term([int(np.argmax(np.diag(noise.cov)))], draw(RATES), draw(columns))]
    used += draw(st.lists(terms.filter(lambda term: term != used[0]), min_size=p - 1, max_size=2 * p, unique=True))
    features = [[(draw(COEFFICIENTS), term) for term in used[j::p]] for j in range(p)]
    return DrawnProblem(features, [draw(COEFFICIENTS) for _ in range(p)], noise)


def _term(factors: list[int], rate: float, column: int) -> Term:
    return Term(tuple(sorted(factors)), rate, column if rate else 0)
