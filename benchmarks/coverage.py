"""How often the 95% intervals of ``fit`` hold the truth: ``python -m benchmarks.coverage``.

Prints the table of docs/fitting.md, and exits with 1 if too few data sets are fitted or a coverage is out of range.
"""

import sys
from collections.abc import Callable

import click
import numpy as np
from threadpoolctl import threadpool_limits

import ccsgd_verify as cv

from .designs import DESIGNS, Generator, Simulation

LEAST_FITTED, LOWEST, HIGHEST = 0.98, 0.92, 0.98
Z_95 = 1.959964


def coverage(design: Callable[[Generator], Simulation], data_sets: int) -> tuple[float, float, float]:
    """The share of data sets that are fitted, and of those the shares whose corrected and naive intervals cover."""
    covered = []
    for seed in range(data_sets):
        simulation = design(np.random.default_rng(seed))
        try:
            fit = simulation.fit(seed)
        except cv.FitError:
            continue
        low, high = fit.conf_int().loc[simulation.term]
        naive = abs(fit.naive_params[simulation.term] - simulation.truth) <= Z_95 * fit.naive_bse[simulation.term]
        covered.append((low <= simulation.truth <= high, naive))
    corrected, uncorrected = np.mean(covered, axis=0)
    return len(covered) / data_sets, corrected, uncorrected


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("names", nargs=-1, type=click.Choice(list(DESIGNS)))
@click.option("--data-sets", default=1000, show_default=True)
def main(names: tuple[str, ...], data_sets: int) -> None:
    """Measure the named designs, or all of them, and print a Markdown table."""
    click.echo("| name | design | fitted | corrected | naive |\n|---|---|---|---|---|")
    missed = False
    for name in names or DESIGNS:
        description, design = DESIGNS[name]
        with threadpool_limits(1):
            fitted, corrected, naive = coverage(design, data_sets)
        missed |= fitted < LEAST_FITTED or not LOWEST <= corrected <= HIGHEST
        click.echo(f"| `{name}` | {description} | {fitted:.1%} | {corrected:.1%} | {naive:.1%} |")
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
