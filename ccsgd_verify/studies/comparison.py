"""Each method's limit and squared bias, and the table that shows them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from .._util.arrays import Array
from .._util.text import vector
from ..solving.linearisation import CONVERGED
from ..stats.moments import Moments
from ..validity.tails import Tails
from .method_root import Root

# Kurtosis over n. Above this, ten rows or fewer carry the variance, and the rarer ones were probably not drawn.
HEAVY_TAILS = 0.1


@dataclass(frozen=True)
class Limit:
    """One line of a ``Comparison``: where a method ends, and how far that is from the clean optimum.

    The four figures are None where the method has no stable limit, its update has no mean, or the sample cannot tell.

    Attributes
    ----------
    theta, theta_error
        The limit, and the Monte Carlo standard error of each of its entries.
    squared_bias, squared_bias_error
        Its squared distance from the clean optimum, and the standard error of that.
    note
        Why the figures are missing, or why they need care.
    """

    theta: Array | None = None
    theta_error: Array | None = None
    squared_bias: float | None = None
    squared_bias_error: float | None = None
    note: str = ""

    @classmethod
    def of(cls, root: Root, clean: Root) -> Self:
        """The bias is from the ``clean`` root of the same rows, so most of the error cancels in the difference."""
        theta, influence = root
        bias, paired = map(np.subtract, root, clean)
        error = np.sqrt(np.diag(_covariance(influence)))
        note = (
            "A few rows carry its Monte Carlo error, which may be understated."
            if _few_rows_dominate(paired, influence)
            else ""
        )
        return cls(theta, error, *_squared_length(bias, _covariance(paired)), note)

    def with_tails(self, tails: Tails) -> Self:
        """The same line with no figures if the update has no mean, and with a note if its variance is infinite."""
        if not tails.has_mean:
            return type(self)(note=tails.note)
        return replace(self, note=f"{tails.note} {self.note}".strip())


class Comparison(dict[str, Limit]):
    """What ``compare`` returns: a mapping from each method's name to its ``Limit``. It prints as a table."""

    title: str

    def __repr__(self) -> str:
        headings = pd.Index(["squared bias", "±", "limit", "± at most"], name="method")
        table = pd.DataFrame(map(_cells, self.values()), list(self), headings).to_string()
        notes = [f"{method}: {limit.note}" for method, limit in self.items() if limit.note]
        return "\n".join([self.title, "", table, "", "± is one Monte Carlo standard error.", *notes])


def _cells(limit: Limit) -> tuple[str, str, str, str]:
    if limit.theta is None or limit.theta_error is None:
        return "-", "", "see below", ""
    bias = f"{limit.squared_bias:.3g}", f"{limit.squared_bias_error:.2g}"
    return *bias, vector(limit.theta), f"{limit.theta_error.max():.2g}"


def _covariance(influence: Array) -> Array:
    """The Monte Carlo covariance of a root, from the influence of each row (blocks, rows, p).

    Only whole blocks are independent, because the rows of one share its fitted regression calibration.
    """
    return Moments.of(influence.mean(axis=1), joint=True).covariance / len(influence)


def _squared_length(bias: Array, covariance: Array) -> tuple[float, float]:
    """‖bias‖² less what Monte Carlo error adds to it, and the standard error of that."""
    variance = 4 * bias @ covariance @ bias + 2 * np.sum(covariance**2)
    return max(float(bias @ bias - np.trace(covariance)), 0.0), float(np.sqrt(variance))


def _few_rows_dominate(paired: Array, influence: Array) -> bool:
    moments = Moments.of(np.concatenate(paired))
    # A root is only found to that share of its error, so the tails of a smaller difference do not matter.
    varies = np.sqrt(moments.variance) > CONVERGED * influence.std(axis=(0, 1))
    return bool((moments.kurtosis_over_n[varies] > HEAVY_TAILS).any())
