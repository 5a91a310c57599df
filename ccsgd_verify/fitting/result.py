"""What a fit returns, in the manner of statsmodels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._util.arrays import Array
from .._util.validation import error_rate, positive_number
from .errors import FitError
from .inference.estimates import Inference

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FACTORS = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2)
PANELS_PER_ROW = 3
FEW_DEGREES = 10  # under so many degrees of freedom, an interval is over 13% wider than a normal one


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The estimates that ``fit`` returns, with their standard errors.

    If the parameters have names, vectors are Series and matrices are DataFrames. Otherwise they are arrays.
    A parameter that rests on one row, or one group, has NaN for its standard error, limits and p-value.

    Attributes
    ----------
    nobs
        The number of rows.
    monte_carlo_error
        The sd of ``params`` over seeds, in standard errors.
    bias_bound
        How far a score that is not entire may have moved an estimate, in standard errors.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise, fit, scores
    >>> result = fit(scores.least_squares, [[-2], [-2], [2], [2]], [-4, -2, 2, 4], noise=GaussianNoise(sd=[1]))
    >>> result.params, result.naive_params
    (array([2.]), array([1.5]))
    >>> result.conf_int(0.1).round(2)
    array([[1.09, 2.91]])
    >>> result.sensitivity([0, 1, 2])["params"].to_numpy().ravel().round(2)
    array([1.5, 2. , 3. ])
    """

    nobs: int
    monte_carlo_error: float
    bias_bound: float
    _corrected: Inference
    _naive: Inference
    _names: Sequence[Any] | None
    _heading: dict[str, str | None]
    _refit: Callable[[float], Inference]

    @property
    def params(self) -> Any:
        """The corrected estimates."""
        return self._labelled(self._corrected.params)

    @property
    def bse(self) -> Any:
        """The sandwich standard errors of ``params``."""
        return self._labelled(self._corrected.bse)

    @property
    def pvalues(self) -> Any:
        """Two-sided p-values of the tests that each parameter is zero. They agree with ``conf_int``."""
        return self._labelled(self._corrected.pvalues)

    @property
    def dof(self) -> Any:
        """Each standard error's degrees of freedom, which are few if it rests on few rows or groups."""
        return self._labelled(self._corrected.dof)

    @property
    def naive_params(self) -> Any:
        """The estimates that ignore the noise."""
        return self._labelled(self._naive.params)

    @property
    def naive_bse(self) -> Any:
        """The sandwich standard errors of ``naive_params``."""
        return self._labelled(self._naive.bse)

    def cov_params(self) -> Any:
        """The sandwich covariance matrix of ``params``."""
        return self._labelled(self._corrected.cov, self._names)

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Confidence intervals: a row per parameter, with its lower and upper limit.

        They are Student's, and are longer on one side if Ω was estimated from a small study.

        Parameters
        ----------
        alpha
            One minus the confidence level, so that the default gives 95% intervals.
        """
        alpha = error_rate(alpha)
        return self._labelled(self._corrected.limits(alpha))

    def summary(self) -> str:
        """The corrected and the naive fit side by side, as text."""
        low, high = self._corrected.limits(0.05).T
        columns = {
            "corrected": self._corrected.params,
            "std err": self._corrected.bse,
            "P>|t|": self._corrected.pvalues.round(4),
            "[0.025": low,
            "0.975]": high,
            "naive": self._naive.params,
            "naive std err": self._naive.bse,
        }
        table = pd.DataFrame(columns, self._labels)
        lines = [f"{name + ':':<19}{fact}" for name, fact in self._heading.items() if fact]
        return "\n".join([*lines, "", table.to_string(float_format="{:.5g}".format), *self._notes()])

    def sensitivity(self, factors: Sequence[float] = FACTORS) -> pd.DataFrame:
        """Estimates and 95% limits if Ω were each factor times as large; NaN where that fit is refused.

        Parameters
        ----------
        factors
            Multiples of Ω, each of which costs a fit. 0 gives the naive fit, and 1 this one.

        Returns
        -------
        DataFrame
            A row per factor. The columns are ("params" | "low" | "high", parameter).
        """
        rows = [self._sensitivity_row(positive_number("each factor", factor) if factor else 0) for factor in factors]
        columns = pd.MultiIndex.from_product([["params", "low", "high"], self._labels])
        return pd.DataFrame(rows, pd.Index(factors, name="factor"), columns)

    def plot_sensitivity(self, factors: Sequence[float] = FACTORS) -> "Figure":
        """A Matplotlib figure of ``sensitivity``, with a panel per parameter.

        Parameters
        ----------
        factors
            Multiples of Ω. A cross marks one at which the fit is refused.
        """
        from matplotlib.figure import Figure

        table, count = self.sensitivity(factors).sort_index(), len(self._labels)
        down, across = -(-count // PANELS_PER_ROW), min(count, PANELS_PER_ROW)
        figure = Figure(figsize=(3.4 * across, 2.6 * down + 0.4), layout="constrained")
        refused = table.index[table["params"].isna().any(axis=1)]
        for index, label in enumerate(self._labels):
            axes = figure.add_subplot(down, across, index + 1)
            line, low, high = (table[part].iloc[:, index] for part in ("params", "low", "high"))
            axes.fill_between(table.index, low, high, alpha=0.2, linewidth=0)
            axes.plot(table.index, line, marker=".")
            axes.plot(refused, np.full(len(refused), 0.04), "x", transform=axes.get_xaxis_transform())
            axes.axvline(1, color="grey", linestyle=":")
            axes.set_title(str(label), parse_math=False)
        figure.supxlabel("factor on Ω (0 is the naive fit)", fontsize="medium")
        return figure

    def __repr__(self) -> str:
        return self.summary()

    def _notes(self) -> list[str]:
        by_name = dict(zip(map(str, self._labels), self._corrected.dof, strict=True))
        notes = []
        if few := [f"{name} ({dof:.1f})" for name, dof in by_name.items() if dof < FEW_DEGREES]:
            notes.append(f"Few degrees of freedom, and so wider intervals: {', '.join(few)}.")
        if none := [name for name, dof in by_name.items() if np.isnan(dof)]:
            notes.append(f"No standard error, since one row or group alone decides it: {', '.join(none)}.")
        return ["", *notes] if notes else []

    def _sensitivity_row(self, factor: float) -> Array:
        try:
            known = {0.0: self._naive, 1.0: self._corrected}
            estimates = known.get(factor) or self._refit(factor)
        except FitError:
            return np.full(3 * len(self._labels), np.nan)
        return np.concatenate([estimates.params, *estimates.limits(0.05).T])

    @property
    def _labels(self) -> list[Any]:
        return list(self._names or (f"theta[{index}]" for index in range(len(self._naive.params))))

    def _labelled(self, values: Array, columns: Sequence[Any] | None = None) -> Any:
        if self._names is None:
            return values
        index = list(self._names)
        return pd.Series(values, index) if values.ndim == 1 else pd.DataFrame(values, index, columns)
