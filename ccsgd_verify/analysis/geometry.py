"""The shape of the clean objective: how far θ may sensibly move, the Hessian and the optimum."""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, ratio, root_mean_square
from ..method.adapter import Score

# A step is too long when its second half does this much more or less than its first. For exp(θz) on
# standard normal z that happens near θ = 1, and never for a score that is linear or quadratic in θ.
BEND = 0.6
NEWTON_STEPS = 40
FLAT_STEPS = 4  # singular Hessians in a row, after which there is no isolated optimum to find


def parameter_units(score: Score, theta: Array, z: Array, y: Array | None) -> Array:
    """For each parameter, a step that changes the score appreciably but does not overflow it."""
    columns = root_mean_square(z)
    columns[columns == 0] = 1
    guesses = np.maximum(np.abs(theta), 1 / columns if len(theta) == len(columns) else 1.0)
    centre = score(theta, z, y)

    def gentle(step: Array) -> bool:
        try:
            half, whole = (score(theta + share * step, z, y) - centre for share in (0.5, 1.0))
        except Exception:  # outside the parameter's domain
            return False
        size = root_mean_square(centre) + root_mean_square(whole)
        bend, change = (np.linalg.norm(ratio(part, size)) for part in (whole - 2 * half, whole))
        return bool(np.isfinite(whole).all() and bend <= BEND * change + 1e-6)

    def unit(axis: Array, guess: float) -> float:
        lengths = guess * 0.7 ** np.arange(60)
        found = next((h for h in lengths if gentle(h * axis) and gentle(-h * axis)), None)
        # A jump bends at every length.
        return float(found or guess / max(1.0, columns.max() if len(theta) != len(columns) else 1.0))

    return np.array([unit(axis, guess) for axis, guess in zip(np.eye(len(theta)), guesses, strict=True)])


@dataclass(frozen=True)
class Objective:
    """The clean score averaged over fixed rows."""

    score: Score
    z: Array
    y: Array | None
    units: Array
    precision: float

    def gradient(self, theta: Array) -> Array:
        return np.asarray(np.einsum("np->p", self.score(theta, self.z, self.y)) / len(self.z))

    def hessian(self, theta: Array) -> Array:
        """The Jacobian of the mean score, by central differences. It need not be symmetric."""
        steps = np.diag(self.units * self.precision ** (1 / 3))
        return np.column_stack([(self.gradient(theta + h) - self.gradient(theta - h)) / (2 * h.max()) for h in steps])

    def curvatures(self, hessian: Array) -> Array:
        """The real parts of the eigenvalues, free of units and relative to the largest."""
        if not np.isfinite(hessian).all():
            return np.zeros(len(hessian))
        scale = np.sqrt(np.abs(np.diag(hessian)))
        values = np.linalg.eigvals(ratio(hessian, np.outer(scale, scale))).real
        return ratio(values, np.abs(values).max())

    @property
    def flat(self) -> float:
        """A relative curvature under this is within the error of the differences."""
        return float(30 * self.precision ** (2 / 3))

    def spans_few_directions(self, theta: Array) -> bool:
        """Whether the rows' scores move θ in at most half of its directions, as in a network with spare units."""
        scores = self.score(theta, self.z, self.y)
        scores = ratio(scores, root_mean_square(scores))
        return bool(np.linalg.matrix_rank(scores.T @ scores, rtol=self.flat, hermitian=True) <= len(theta) / 2)

    def descend(self, start: Array, sign: int = 1) -> Array | None:
        """The stable root of sign · gradient that lies downhill from ``start``, if one is found."""
        theta, reach, flat_steps = start, 1.0, 0
        for _ in range(NEWTON_STEPS):
            gradient, hessian = sign * self.gradient(theta), sign * self.hessian(theta)
            curvatures = self.curvatures(hessian)
            flat_steps = flat_steps + 1 if np.abs(curvatures).min() < self.flat else 0
            if flat_steps > FLAT_STEPS or not np.isfinite(hessian).all():
                return None
            stable = curvatures.min() > self.flat
            step = -np.linalg.solve(hessian, gradient) if stable else self._downhill(hessian, gradient)
            length = float(np.abs(step / self.units).max())
            if stable and length < max(1e-6, 1e3 * self.precision):
                return np.asarray(theta + step)
            step *= min(1.0, reach / max(length, 1e-300))
            # Too far, if the slope along the step has more than reversed.
            while not (sign * self.gradient(theta + step) @ step <= abs(gradient @ step)) and reach > 1e-6:
                step, reach = step / 2, min(reach, length) / 2
            theta, reach = theta + step, reach * 1.5
        return None

    def _downhill(self, hessian: Array, gradient: Array) -> Array:
        """Newton's step with every curvature made positive, so that saddles repel."""
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2 * np.outer(self.units, self.units))
        values = np.abs(values) + 1e-3 * np.abs(values).max()
        return np.asarray(-self.units * (vectors @ ratio(vectors.T @ (gradient * self.units), values)))
