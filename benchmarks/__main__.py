"""Prints every ratio. docs/performance.md has the headline rows."""

from importlib import import_module

import click
from threadpoolctl import threadpool_limits

# Each is a module with a function ``ratios``. The fits and the last two take minutes.
NAMES = (
    "gradient",
    "loop",
    "compiled",
    "engine",
    "shortcut",
    "scale",
    "fitting",
    "regressions",
    "large_fits",
    "networks",
    "contract",
    "training",
    "start_up",
    "reports",
    "overhead",
    "simulation",
    "wide",
    "jobs",
)


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
def main(names: tuple[str, ...]) -> None:
    """Measure the named benchmarks, or all of them, and print a Markdown table."""
    click.echo("| work | compared with | target | measured |\n|---|---|---|---|")
    for name in names or NAMES:
        benchmark = import_module(f"benchmarks.{name}")
        with threadpool_limits(1):
            for work, baseline, target, ratio in benchmark.ratios():
                click.echo(f"| {work} | {baseline} | {target} | {ratio:.{2 if ratio < 100 else 0}f}× |")


if __name__ == "__main__":
    main()
