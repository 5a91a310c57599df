"""What the two checks of upper bounds share: the constants σ² and ρ, and the test of a mean against its bound."""

from collections.abc import Sequence

import numpy as np

from ..._util.arrays import Array
from ...stats.estimates import Estimates
from ...stats.moments import Moments


def variance_constants(corrected: Array, clean: Array) -> tuple[float, float]:
    """σ² and ρ, from gradients (θ, row, p) on the same rows at the optimum and then at other values of θ.

    By ‖a + b‖² ≤ 2‖a‖² + 2‖b‖², σ² is twice the variance of G(θ*), and ρ twice the largest variance of
    G(θ) − G(θ*) over ‖∇F(θ)‖². It is infinite where the score overflows.
    """
    of_changes = (corrected[1:] - corrected[0]).var(axis=1).sum(axis=1)
    rho = 2 * np.max(of_changes / squared_gradients(clean)[1:])
    return 2 * float(corrected[0].var(axis=0).sum()), float(np.fmin(rho, np.inf))


def squared_gradients(clean: Array) -> Array:
    """‖∇F‖² at each of those θ. The change from the optimum, on the same rows, has far less error than the mean."""
    return ((clean - clean[0]).mean(axis=1) ** 2).sum(axis=1)


def excess_over(bound: Array, measured: Moments, name: str, labels: Sequence[str]) -> Estimates:
    return Estimates(
        name=name,
        units="of the bound",
        value=measured.mean / bound - 1,
        error=measured.error / bound,
        kurtosis_over_n=measured.kurtosis_over_n,
        tolerance=0.0,
        labels=labels,
        upper_only=True,
    )
