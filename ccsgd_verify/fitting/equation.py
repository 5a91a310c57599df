"""The estimating equation: the corrected score of every row, as a function of θ."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from .._util.arrays import Array, take
from .._util.blocks import block_length
from .._util.precision import DOUBLE
from ..analysis.linearisation import Linearisation, Rows
from ..analysis.preconditioner import Preconditioner
from ..method.adapter import Score
from ..method.noise.base import Noise
from .closed_forms import ClosedForm, Model
from .estimated_noise import Measured
from .rules import Rule, no_noise
from .sampling import Sampling

LEAST_BLOCK = 256  # values of V in a call of the score, however wide the rows are


class MeanScore(Protocol):
    """An equation whose mean over V has been fixed, so that it is a smooth function of θ."""

    def mean(self, theta: Array) -> Array:
        """The weighted mean (p,) of the rows."""

    def linearise(self, preconditioner: Preconditioner, theta: Array) -> Linearisation: ...


@dataclass(frozen=True)
class Equation:
    """A score with its data and noise. ``model`` is the closed form of the corrected score, where there is one."""

    score: Score
    w: Array
    y: Array | None
    noise: Noise
    sampling: Sampling
    model: Model | None = None
    known_entire: bool = False  # so that it has no bias to look for
    precision: float = DOUBLE  # the score's relative rounding error

    @property
    def exact(self) -> bool:
        """Whether the correction needs no values of V."""
        return self.model is not None or not self.noise.rank

    @property
    def naive(self) -> "Averaged":
        """The uncorrected score."""
        return Averaged(self, no_noise(self.noise.rank))

    def corrected(self, rule: Rule) -> MeanScore:
        """The closed form or, failing that, the mean over V by ``rule``."""
        if self.model is not None and self.y is not None:
            return ClosedForm(self.model, self.w, self.y, self.noise, self.sampling.weights)
        return Averaged(self, rule) if self.noise.rank else self.naive

    def on_rows(self, rows: Array) -> "Equation":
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
        for rows, share_at in self._blocks():
            scores[rows], last = scores[rows] + share_at(theta) if rows == last else share_at(theta), rows
        return scores

    def mean(self, theta: Array) -> Array:
        totals = [np.einsum("np->p", share_at(theta)) for _, share_at in self._blocks()]
        return np.asarray(np.sum(totals, axis=0) / len(self.equation.w))

    def linearise(self, preconditioner: Preconditioner, theta: Array) -> Linearisation:
        """Each block is built once, and is differenced along every direction while it is in the cache."""
        n, count = len(self.equation.w), len(preconditioner.steps)
        scores, jacobian = np.zeros((n, count)), np.zeros((count, count))
        for rows, share_at in self._blocks():
            share = preconditioner.linearise(share_at, theta)
            scores[rows] += share.rows
            jacobian += share.jacobian * (len(share.rows) / n)
        return Linearisation(theta, preconditioner.basis, scores, jacobian)

    def _blocks(self) -> Iterator[tuple[slice, Rows]]:
        """Some rows, and the share of their average that some values of V make, as a function of θ."""
        w, y, noise = self.equation.w, self.equation.y, self.equation.noise
        block = block_length(2 * max(noise.dim, self.equation.score.n_params), least=LEAST_BLOCK)
        for rows, units, weights in self.rule.nodes(noise, len(w), block):
            points, responses = w[rows], take(y, rows)
            if units.any():
                points = np.empty((len(weights), *points.shape), complex)
                points.real, points.imag = w[rows], noise.rows(rows).mix(units).swapaxes(0, 1)
            if responses is not None and len(weights) > 1:
                responses = np.concatenate([responses] * len(weights))
            yield rows, partial(self._share, points.reshape(-1, noise.dim), responses, weights, rows)

    def _share(self, points: Array, y: Array | None, weights: Array, rows: slice, theta: Array) -> Array:
        values = self.equation.score(theta, points, y)
        if len(weights) > 1:
            values = (weights @ values.reshape(len(weights), -1)).reshape(-1, len(theta))
        elif weights[0] != 1:
            values *= weights[0]
        if (of_rows := self.equation.sampling.weights) is not None:
            values *= of_rows[rows, None]
        return values
