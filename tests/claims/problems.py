"""The random problems. Their layout is fixed, so that every seed covers all of it; the seed draws the rest."""

from dataclasses import dataclass

import numpy as np

import ccsgd_verify as cv
from ccsgd_verify.method.noise.psd import FAMILIES
from ccsgd_verify.subjects.builtin.index_models import KINDS, Z_VARIANCE, IndexModel, largest_rate, noise_variance

NOISES = (*FAMILIES, "uniform", "two_point", "laplace")
RELIABILITIES = (0.5, 0.6, 0.7, 0.8)  # var Z / var W in the noisiest column
# The cost of a problem grows with d, so most are small.
DIMS = [1] * 14 + [2] * 21 + [3] * 21 + [4] * 14 + [5] * 14 + [6] * 10 + [7] * 7 + [8] * 7
DIMS += [9, 10, 11, 12, 14, 16, 18, 20, 25, 32, 40, 50]
MOST_PARAMETERS = 5
# From this d on, p is at least 3. A squared error then has lighter tails, and so needs fewer of the costly rows.
MANY_COLUMNS, LEAST_PARAMETERS = 7, 3


@dataclass(frozen=True)
class Slot:
    """A place in the layout, which ``draw`` fills with a problem."""

    kind: str
    noise: str
    dim: int
    reliability: float

    def __str__(self):
        return f"d{self.dim:02}.{self.kind}.{self.noise}"

    def draw(self, rng):
        noise = random_noise(rng, self.noise, self.dim, noise_variance(self.reliability))
        loadings, offsets = self._indices(rng, noisiest=np.diag(noise.cov).argmax())
        p = len(offsets)
        rates = largest_rate(noise, loadings) * signed(rng, p)
        return IndexModel(self.kind, loadings, offsets, rates, optimum=signed(rng, p) / p**0.5).problem(noise)

    def _indices(self, rng, noisiest):
        """Their spreads differ. The first is the noisiest column, so the score meets the stated reliability."""
        has_response = KINDS[self.kind].has_response
        least = LEAST_PARAMETERS if self.dim >= MANY_COLUMNS else 1
        most = min(self.dim + 1, MOST_PARAMETERS) if has_response else MOST_PARAMETERS
        p = rng.choice([p for p in range(least, most + 1) if p != self.dim])
        directions, offsets = rng.standard_normal((self.dim, p)), np.zeros(p)
        directions[:, 0] = np.eye(self.dim)[noisiest]
        directions /= np.linalg.norm(directions, axis=0)
        if has_response:  # orthogonal indices, and an intercept once the columns have run out
            directions[:, : self.dim] = np.linalg.qr(directions[:, : self.dim]).Q
            directions[:, self.dim :], offsets[self.dim :] = 0, 1
        return directions * rng.uniform(0.8, 1.2, p) / Z_VARIANCE**0.5, offsets


def random_noise(rng, name, dim, largest_variance):
    """A Gaussian noise whose Ω is of the named family, or a noise of the named law."""
    cov = cv.random_psd(rng, dim, family=name if name in FAMILIES else "diagonal")
    cov *= largest_variance / cov.max()
    if name == "uniform":
        return cv.UniformNoise(half_width=np.sqrt(3 * np.diag(cov)))
    if name == "two_point":
        return cv.TwoPointNoise(size=np.sqrt(np.diag(cov)))
    if name == "laplace":
        return cv.LaplaceNoise(scale=np.sqrt(np.diag(cov) / 2))
    return cv.GaussianNoise(cov=cov)


def signed(rng, n):
    """Numbers from 1/2 to 1 in size, of either sign."""
    return rng.uniform(0.5, 1, n) * rng.choice([-1, 1], n)


# Five kinds and eight noises are dealt out in turn, so any 40 neighbours hold every pairing of the two. Reliabilities
# move on by one at each round of the noises, or a noise would always meet the same.
SLOTS = [
    Slot(list(KINDS)[k % len(KINDS)], NOISES[k % len(NOISES)], dim, RELIABILITIES[(k + k // len(NOISES)) % 4])
    for k, dim in enumerate(DIMS)
]
