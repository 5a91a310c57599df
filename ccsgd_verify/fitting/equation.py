"""The estimating equation: the corrected score of every row, as a function of θ."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from .._util.arrays import Array, take
from .._util.blocks import block_length
from .._util.precision import DOUBLE
from ..method.adapter import Score
from ..method.noise.base import Noise
from ..solving.linearisation import Linearisation
from ..solving.preconditioner import Preconditioner
from ..subjects.formula.design import OnDesign
from .closed_forms import ClosedForm, Model
from .estimated_noise import Measured
from .rules import AlongIndex, Fixed, Rule, no_noise
from .sampling import Sampling
from .single_index import IndexForm, Residual, noise_along_index, positions_as_y

LEAST_BLOCK = 256  # values of V in a call of the score, however wide the rows are
FORMULA_BLOCKS = 4  # blocks at once under a formula, whose terms cost much however few the rows are
MOST_KEPT = 2**24  # numbers in the design matrices that are kept from one θ to the next: 128 MB


class MeanScore(Protocol):
    """An equation whose mean over V has been fixed, so that it is a smooth function of θ."""

    def mean(self, theta: Array) -> Array:
        """The weighted mean (p,) of the rows."""

    def linearise(self, preconditioner: Preconditioner, theta: Array) -> Linearisation: ...


@dataclass(frozen=True)
class Equation:
    """A score with its data and noise. ``model`` is set for a built-in score, which is entire.

    ``single_index`` says that a user's score was found to be r(θ'z, y) z, perhaps with a penalty, and that the noise
    is Gaussian.
    """

    score: Score
    w: Array
    y: Array | None
    noise: Noise
    sampling: Sampling
    model: Model | None = None
    has_closed_form: bool = False
    precision: float = DOUBLE  # the score's relative rounding error
    single_index: bool = False

    @property
    def exact(self) -> bool:
        """Whether the correction needs no values of V."""
        return self.has_closed_form or not self.noise.rank

    @property
    def naive(self) -> "Averaged":
        """The uncorrected score."""
        return Averaged(self, no_noise(self.noise.rank))

    @property
    def residual(self) -> Residual:
        """r, if the score is r(θ'z, y) z."""
        return Residual(self.score, self.y)

    def is_single_index_at(self, theta: Array) -> bool:
        return self.residual.explains(theta, self.w, self.noise)

    def reduced_at(self, theta: Array) -> "Equation":
        """The equation with only as much of the noise as decides the mean of its rows at θ."""
        if not self.single_index or self.noise.rank <= 1:
            return self
        return replace(self, noise=noise_along_index(self.noise, theta))

    def corrected(self, rule: Rule) -> MeanScore:
        """The closed form or, failing that, the mean over V by ``rule``."""
        if self.has_closed_form and self.model is not None and self.y is not None:
            return ClosedForm(self.model, self.w, self.y, self.noise, self.sampling.weights)
        if isinstance(rule, AlongIndex):
            residual, y = self.residual, positions_as_y(len(self.w))
            form = ClosedForm(residual.model(rule), self.w, y, self.noise, self.sampling.weights)
            return IndexForm(form, residual.penalty)
        return Averaged(self, rule) if self.noise.rank else self.naive

    def on_rows(self, rows: Array | slice) -> "Equation":
        """The equation of some of the rows, taken as independent."""
        sampling = Sampling(None, take(self.sampling.weights, rows))
        return replace(self, w=self.w[rows], y=take(self.y, rows), noise=self.noise.rows(rows), sampling=sampling)

    def on(self, measured: Measured) -> "Equation":
        """The same equation for other rows and noise."""
        return replace(self, w=measured.w, noise=measured.noise)

    def scaled(self, factor: float) -> "Equation":
        """The equation that corrects for ``factor`` times Ω."""
        return self if factor == 1 else replace(self, noise=self.noise.scaled(factor**0.5))


@dataclass(frozen=True)
class Averaged:
    """Re g, averaged over the values of V that ``rule`` gives. Called with θ, it returns the weighted rows (n, p)."""

    equation: Equation
    rule: Rule

    def __call__(self, theta: Array) -> Array:
        scores, last = np.empty((len(self.equation.w), len(theta))), None
        for rows, share in self._shares():
            scores[rows] = scores[rows] + share(theta) if rows == last else share(theta)
            last = rows
        return scores

    def mean(self, theta: Array) -> Array:
        totals = [np.einsum("np->p", share(theta)) for _, share in self._shares()]
        return np.asarray(np.sum(totals, axis=0) / len(self.equation.w))

    def linearise(self, preconditioner: Preconditioner, theta: Array) -> Linearisation:
        """Each block is built once, and is differentiated along every direction while it is in the cache."""
        n, basis, model = len(self.equation.w), preconditioner.basis, self.equation.model
        scores, jacobian = np.zeros((n, len(theta))), np.zeros_like(basis)
        for rows, share in self._shares():
            part = share.linearise(model, basis, theta) if model else preconditioner.linearise(share, theta)
            scores[rows] += part.rows
            jacobian += part.jacobian * (len(part.rows) / n)
        return Linearisation(theta, basis, scores, jacobian)

    def _shares(self) -> Iterable[tuple[slice, "_Share"]]:
        return self._kept_shares or self._built_shares()

    @cached_property
    def _kept_shares(self) -> list[tuple[slice, "_Share"]]:
        """A formula's terms cost more than the score does. So those at a quadrature's nodes are kept, if they fit."""
        equation = self.equation
        if not isinstance(equation.score.function, OnDesign) or not isinstance(self.rule, Fixed):
            return []
        values = 2 * len(equation.w) * len(self.rule.weights) * equation.score.function.width
        return list(self._built_shares()) if values <= MOST_KEPT else []

    def _built_shares(self) -> Iterator[tuple[slice, "_Share"]]:
        equation, noise, function = self.equation, self.equation.noise, self.equation.score.function
        width = 2 * max(noise.dim, equation.score.n_params)  # complex numbers count twice
        block = block_length(width, least=LEAST_BLOCK) * (FORMULA_BLOCKS if isinstance(function, OnDesign) else 1)
        for rows, units, weights in self.rule.nodes(noise, len(equation.w), block):
            score, points, y = equation.score, equation.w[rows], take(equation.y, rows)
            if units.any():
                points = np.empty((len(weights), *points.shape), complex)
                points.real, points.imag = equation.w[rows], noise.rows(rows).mix(units).swapaxes(0, 1)
                points = points.reshape(-1, noise.dim)
            if y is not None and len(weights) > 1:
                y = np.concatenate([y] * len(weights))
            if isinstance(function, OnDesign) and y is not None:  # the terms do not change with θ
                score, (points, y) = replace(score, function=function.function), function.arguments(points, y)
            yield rows, _Share(score, points, y, weights, take(equation.sampling.weights, rows))


@dataclass(frozen=True)
class _Share:
    """What k values of V add to the average of some rows. The ``points`` hold all those rows for each value in turn."""

    score: Score
    points: Array
    y: Array | None
    weights: Array
    row_weights: Array | None

    def __call__(self, theta: Array) -> Array:
        values = self.score(theta, self.points, self.y)
        if len(self.weights) > 1:
            values = (self.weights @ values.reshape(len(self.weights), -1)).reshape(-1, len(theta))
        elif self.weights[0] != 1:
            values *= self.weights[0]
        if self.row_weights is not None:
            values *= self.row_weights[:, None]
        return values

    def linearise(self, model: Model, basis: Array, theta: Array) -> Linearisation:
        """For a built-in score a(θ'q) q, whose Jacobian is a'(θ'q) qq'."""
        assert self.y is not None
        (response, offset), scores = self.y.T, self(theta) @ basis
        slopes = model.terms(self.points @ theta + offset, 0.0, response).a_by_index
        weights = np.outer(self.weights, np.ones(len(scores)) if self.row_weights is None else self.row_weights)
        q = basis.T @ self.points.T
        return Linearisation(theta, basis, scores, ((weights.ravel() * slopes * q) @ q.T).real / len(scores))
