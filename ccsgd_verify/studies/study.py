"""What ``simulate`` returns: every run's estimates, and the measures of Morris, White and Crowther (2019)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._util.arrays import Array
from .._util.files import StrPath, write_atomically
from .._util.quiet import quietly
from ..report.study import render_study

CELL = ["method", "n", "noise"]
KEYS = [*CELL, "parameter"]
FIGURES = ["estimate", "se", "low", "high"]  # of one run
MEASURES = ["bias", "empirical_se", "model_se", "rmse", "coverage"]
NUMBER = r"-?\b\d[\d.e+-]*"  # reasons that differ only in these are counted as one
NO_INTERVAL = "An estimate had no interval. It is kept, and counts as not covering."


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """The results of a simulation study. It prints as its table.

    Attributes
    ----------
    title
        What was simulated, and where the true value comes from.
    truth
        For each parameter its true ``value``, and the Monte Carlo error ``mcse`` of that.
    estimates
        For each method, n, noise, run and parameter: the ``estimate``, its ``se``, its 95% limits ``low`` and
        ``high``, and the ``reason`` why a run has none.
    """

    title: str
    truth: pd.DataFrame
    estimates: pd.DataFrame

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each measure and its Monte Carlo error over the runs that gave an estimate, and the number ``refused``.

        The error of the truth is added in quadrature, by how far each measure moves with it.
        """
        lines = []
        for key, runs in self.estimates.groupby(KEYS, sort=False):
            kept = runs[FIGURES].dropna(subset="estimate").to_numpy()
            truth, error = self.truth.loc[key[-1]]
            with quietly():  # there may be no runs to take a mean of
                measures, above, below = (_measures(kept, truth + side * error) for side in (0, 1, -1))
                measures[:, 1] = np.hypot(measures[:, 1], (above - below)[:, 0] / 2)
            lines.append([*key, *measures.flat, len(runs) - len(kept)])
        measured = [name + suffix for name in MEASURES for suffix in ("", "_mcse")]
        return pd.DataFrame(lines, columns=[*KEYS, *measured, "refused"])

    @cached_property
    def refusals(self) -> pd.DataFrame:
        """For each method, n and noise, the number of ``runs`` without an estimate or an interval, by ``reason``."""
        runs = self.estimates
        gives_intervals = runs.groupby(KEYS)["low"].transform("count") > 0
        lacks_interval = gives_intervals & runs["estimate"].notna() & runs["low"].isna()
        kinds = runs["reason"].replace(NUMBER, "…", regex=True)
        runs = runs.assign(reason=kinds.mask(lacks_interval, NO_INTERVAL))
        counts = runs[runs["reason"] != ""].groupby([*CELL, "reason"], sort=False)["run"].nunique()
        return counts.reset_index(name="runs")

    def to_html(self, path: StrPath) -> None:
        """Write the tables and their figures as one self-contained page, which holds no rows of data.

        Parameters
        ----------
        path
            The file to write.
        """
        write_atomically(path, render_study(self.title, self.truth, self.table, self.refusals))

    def __repr__(self) -> str:
        table = self.table.to_string(index=False, float_format="{:.3g}".format)
        counts = self.refusals.groupby(["method", "reason"], sort=False)["runs"].sum()
        notes = [f"{method}, in {runs:,} runs: {reason}" for (method, reason), runs in counts.items()]
        return "\n".join([self.title, "", table, *notes])


def _measures(runs: Array, truth: float) -> Array:
    """Each of the ``MEASURES`` of some runs' ``FIGURES``, beside its Monte Carlo error if the ``truth`` is exact.

    The error of the empirical standard error takes the estimates to be normal, as in the paper. No other does.
    """
    estimates, se, low, high = runs.T
    errors, count = estimates - truth, len(estimates)
    sd = errors.std(ddof=1)
    coverage = np.nan if np.isnan(low).all() else np.mean((low <= truth) & (truth <= high))
    return np.array(
        [
            (errors.mean(), sd / np.sqrt(count)),
            (sd, sd / np.sqrt(2 * (count - 1))),
            _root_mean_square(se[~np.isnan(se)]),
            _root_mean_square(errors),
            (coverage, np.sqrt(coverage * (1 - coverage)) / np.sqrt(count)),
        ]
    )


def _root_mean_square(values: Array) -> tuple[float, float]:
    """With its standard error, by the delta method."""
    root = np.sqrt(np.mean(values**2))
    return root, np.std(values**2, ddof=1) / np.sqrt(len(values)) / (2 * root or 1)
