"""The command line. Each command imports what it needs, so that ``--help`` loads no numerical library."""

import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import click

from .results import Report, Verdict, worst

T = TypeVar("T")

EXIT_STATUS = {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCONCLUSIVE: 3}
ALPHA = 1e-3

out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    default="reports",
    show_default=True,
    help="The folder to write to.",
)
effort_option = click.option(
    "--effort", type=click.Choice(["quick", "standard", "thorough"]), default="standard", show_default=True
)
jobs_option = click.option("--jobs", type=click.IntRange(min=1), default=1, show_default=True, help="Processes to use.")


class WrongUsage(click.ClickException):
    exit_code = 2


@contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        raise WrongUsage(str(error)) from error


def with_progress(items: Iterable[T], doing: str, total: int) -> Iterable[T]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(items, doing, total, console=console, transient=True, disable=not console.is_terminal)


@click.group(epilog="Exit status: 0 pass, 1 fail, 2 wrong usage, 3 inconclusive.")
def main() -> None:
    """Tell whether Complex-Corrected SGD can be trusted with a score."""


@main.command()
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@out_option
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@effort_option
@jobs_option
@click.option("--case", "selected", multiple=True, metavar="ID", help="Run only this case or check. May be repeated.")
@click.option(
    "--level",
    type=click.FloatRange(0, 1e-3, min_open=True),
    help="The level of each test stage, as a replay command gives it.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler.")
def run(
    targets: tuple[str, ...],
    out: Path,
    seed: int,
    effort: str,
    jobs: int,
    selected: tuple[str, ...],
    level: float | None,
    scheduler: str | None,
) -> None:
    """Verify each TARGET, and write report.html and report.json.

    A target is file.py (every subject in it), file.py:name, module:name or the name of a built-in
    problem. With none, every built-in is verified.
    """
    from rich.console import Console

    from .harness.cluster import connect, on_cluster
    from .harness.plan import Case, plan
    from .harness.runner import gather, in_processes
    from .harness.targets import load
    from .report.html import write_html
    from .report.terminal import print_summary

    with usage_errors():
        planned = plan(load(targets), seed=seed, effort=effort, alpha=ALPHA)
        planned = planned.select(selected) if selected else planned
        planned = planned if level is None else planned.at_level(level)
        out.mkdir(parents=True, exist_ok=True)
        client = None if scheduler is None else connect(scheduler)

    # In an environment that is not activated, the bare name is not a command.
    program = "ccsgd-verify" if shutil.which("ccsgd-verify") else sys.argv[0]

    def replay(case: Case) -> str:
        # A folder of its own, so that replaying one case does not overwrite the report of them all.
        folder = out if out.name == "replay" else out / "replay"
        options = f"--case {case.id} --seed {seed} --effort {effort} --level {case.level!r} --out".split()
        return shlex.join([program, "run", *targets, *options, str(folder)])

    results = in_processes(planned.cases, jobs) if client is None else on_cluster(planned.cases, client)
    report = gather(planned, with_progress(results, "Verifying", len(planned.cases)), replay)
    with usage_errors():
        report.to_json(out / "report.json")
        write_html([report], out / "report.html", jobs)
    print_summary(report, Console())
    click.echo(f"Report: {out / 'report.html'}")
    sys.exit(EXIT_STATUS[report.verdict])


@main.command("list")
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@effort_option
def list_(targets: tuple[str, ...], effort: str) -> None:
    """List the built-in problems and the checks, or the case ids of each TARGET."""
    from rich.console import Console
    from rich.table import Table

    from .checks.suites import SUITES
    from .harness.plan import plan
    from .harness.targets import load
    from .problems.builtin import BUILT_IN

    if targets:
        with usage_errors():
            click.echo("\n".join(case.id for case in plan(load(targets), seed=0, effort=effort, alpha=ALPHA).cases))
        return
    tables = {"Built-in problems": [(name, str(build.__doc__)) for name, build in BUILT_IN.items()]}
    for kind, suite in SUITES.items():
        tables[f"Checks of cv.{kind.__name__}"] = [
            (check.name, check.claim + check.optional * " (Thorough effort, or by name.)") for check in suite.checks
        ]
    for title, rows in tables.items():
        table = Table(title, "", box=None)
        for row in rows:
            table.add_row(*row)
        Console(markup=False).print(table, "")


@main.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False), metavar="JSON...")
@out_option
def report(files: tuple[str, ...], out: Path) -> None:
    """Write one report.html from stored reports, with their Python versions side by side."""
    from .report.html import write_html

    with usage_errors():
        reports = [Report.from_json(file) for file in files]
        write_html(reports, out / "report.html")
    click.echo(f"Report: {out / 'report.html'}")
    sys.exit(EXIT_STATUS[worst(report.verdict for report in reports)])


@main.command()
@out_option
@click.option(
    "--runs",
    type=click.IntRange(min=1),
    default=3000,
    show_default=True,
    help="Runs of sound subjects. Each fault gets a thirtieth as many.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="The first seed.")
@jobs_option
def calibrate(out: Path, runs: int, seed: int, jobs: int) -> None:
    """Measure the harness's own error rates, and write calibration.json.

    Run it again after an interruption and it resumes. Exits with 1 if a rate plainly misses its target.
    """
    from rich.console import Console

    from .calibration.journal import outcomes
    from .calibration.output import print_tables, write_tables
    from .calibration.summary import summarise
    from .calibration.trials import trials

    with usage_errors():
        out.mkdir(parents=True, exist_ok=True)
    planned = trials(runs, seed)
    try:
        tables = summarise(with_progress(outcomes(planned, out, jobs), "Calibrating", len(planned)))
    except KeyboardInterrupt:
        click.echo("Interrupted. The same command resumes from here.", err=True)
        sys.exit(EXIT_STATUS[Verdict.INCONCLUSIVE])
    write_tables(tables, f"ccsgd-verify calibrate --runs {runs} --seed {seed}", out / "calibration.json")
    print_tables(tables, Console())
    missed = any(rate.missed for rates in tables.values() for rate in rates)
    sys.exit(EXIT_STATUS[Verdict.FAIL if missed else Verdict.PASS])
