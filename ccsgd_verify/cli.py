"""The command line. Each command imports what it needs, so that ``--help`` loads no numerical library."""

import math
import shutil
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from ._util.commands import command, is_far, portable, program
from ._util.files import replacing
from ._util.output import make_printing_safe
from ._util.progress import with_progress_lines
from .results import Report, Verdict, worst

EXIT_STATUS = {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCONCLUSIVE: 3}
ALPHA = 1e-3
PROGRAM = "ccsgd-verify"

out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    default="reports",
    help="The folder to write to.",
)
effort_option = click.option(
    "--effort",
    type=click.Choice(["quick", "standard", "thorough"]),
    default="standard",
    help="How small an error a pass must exclude.",
)
jobs_option = click.option("--jobs", type=click.IntRange(min=1), default=1, help="Processes to use.")


class WrongUsage(click.ClickException):
    exit_code = 2


@contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        raise WrongUsage(str(error)) from error


class Commands(click.Group):
    """Keeps the exit status 1 for a failed verdict. Python and click would also use it for any error."""

    def invoke(self, context: click.Context) -> Any:
        make_printing_safe()
        handler = signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C
        try:
            return super().invoke(context)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (Exception, KeyboardInterrupt) as error:
            say_why_it_stopped(error)
            sys.exit(EXIT_STATUS[Verdict.INCONCLUSIVE])
        finally:
            signal.signal(signal.SIGTERM, handler)


def say_why_it_stopped(error: BaseException) -> None:
    if isinstance(error, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
    elif isinstance(error, OSError):
        click.echo(f"Error: {error}", err=True)
    else:
        traceback.print_exception(error)


def refuse_nan(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    """A NaN fails no comparison, so it lies in every range."""
    if value is not None and math.isnan(value):
        raise click.BadParameter("nan is not a number.")
    return value


def try_to_write(files: Mapping[Path, Callable[[Path], None]]) -> bool:
    """Whether each file was written by its function. A full disk must not keep the verdict from being printed."""
    try:
        with replacing(*files):
            for path, write in files.items():
                write(path)
    except OSError as error:
        click.echo(f"Error: could not write the report: {error}", err=True)
        return False
    return True


def exit_with(verdict: Verdict, *, complete: bool = True) -> None:
    """A run that was stopped, or whose files are missing, may be a failure but is no pass."""
    sys.exit(EXIT_STATUS[verdict if complete else worst([verdict, Verdict.INCONCLUSIVE])])


def replay_command(targets: tuple[str, ...], options: list[str], out: Path) -> str:
    """A ``run`` that works from the same folder on any machine. A file far from that folder goes by its name alone."""
    here = Path.cwd()
    # In an environment that is not activated, the bare name is not a command.
    started_by_path = Path(sys.argv[0]).stem == PROGRAM and not shutil.which(PROGRAM)
    name = program(sys.argv[0], here, PROGRAM) if started_by_path else PROGRAM
    words = [portable(target, here) for target in targets]
    # A folder of its own, so that replaying one case does not overwrite the report of them all.
    folder = Path("reports" if is_far(out, here) else portable(out, here))
    folder = folder if folder.name == "replay" else folder / "replay"
    return command([name, "run", *words, *options, "--out", str(folder)], targets, here)


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog="Exit status: 0 pass, 1 fail, 2 wrong usage, 3 inconclusive or stopped.",
)
@click.version_option(package_name="ccsgd-verify", prog_name=PROGRAM)
def main() -> None:
    """Tell whether Complex-Corrected SGD can be trusted with a score."""


@main.command()
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@out_option
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The root of every random stream.")
@effort_option
@jobs_option
@click.option("--case", "selected", multiple=True, metavar="ID", help="Run only this case or check. May be repeated.")
@click.option(
    "--level",
    type=click.FloatRange(0, 1e-3, min_open=True),
    callback=refuse_nan,
    help="The level of each test stage, as a replay command gives it.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    callback=refuse_nan,
    metavar="SECONDS",
    help="Stop a case that takes longer, and count it as inconclusive. Not with --scheduler.",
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
    timeout: float | None,
    scheduler: str | None,
) -> None:
    """Verify each TARGET, and write report.html and report.json.

    A target is file.py (every subject in it), file.py:name, module:name or the name of a built-in
    problem. With none, every built-in is verified.
    """
    if timeout is not None and scheduler is not None:
        raise WrongUsage("--timeout cannot be used with --scheduler, because Dask cannot stop a running task.")
    json_file, page = out / "report.json", out / "report.html"

    from rich.console import Console

    from .harness.cluster import connect, on_cluster
    from .harness.packing import StateError
    from .harness.plan import plan
    from .harness.runner import Progress, in_processes
    from .harness.targets import load
    from .report.terminal import summary

    with usage_errors():
        subjects, workspaces, own = load(targets)
        checks = selected or None
        planned = plan(subjects, seed=seed, effort=effort, alpha=ALPHA, checks=checks, own_checks=own, level=level)
        client = None if scheduler is None else connect(scheduler)

    def replay(ids: list[str]) -> str:
        cases, level = " --case ".join(ids), planned.cases[0].level
        options = f"--case {cases} --seed {seed} --effort {effort} --level {level}".split()
        return replay_command(targets, options if timeout is None else [*options, "--timeout", f"{timeout:g}"], out)

    progress = Progress(planned, replay)
    # An earlier report must not stand for this run. If this process is killed, a merged page shows it as unfinished.
    with usage_errors(), replacing(json_file, page), suppress(OSError):  # the last write will tell of a full disk
        progress.report().to_json(json_file)
    if client is None:
        results = in_processes(planned.cases, jobs, timeout=timeout, workspaces=workspaces, shielded=True)
    else:
        results = on_cluster(planned.cases, client, workspaces)
    try:
        progress.record(results)
    except StateError as error:
        raise WrongUsage(str(error)) from error
    except (Exception, KeyboardInterrupt) as error:
        say_why_it_stopped(error)

    report = progress.report()
    written = try_to_write({json_file: report.to_json, page: report.to_html})
    click.echo(summary(report, Console()), nl=False, color=True)  # the console has decided on colour
    if written:
        click.echo(f"Report: {page}")
    exit_with(report.verdict, complete=written)


@main.command("list")
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@effort_option
def list_(targets: tuple[str, ...], effort: str) -> None:
    """List the built-in problems and the checks.

    With a TARGET, list the ids of its cases instead.
    """
    from rich.console import Console
    from rich.table import Table

    from .checks.suites import SUITES
    from .harness.plan import plan
    from .harness.targets import load
    from .subjects.builtin import BUILT_IN

    if targets:
        with usage_errors():
            subjects, _, own = load(targets)
            planned = plan(subjects, seed=0, effort=effort, alpha=ALPHA, own_checks=own)
        click.echo("\n".join(case.id for case in planned.cases))
        return
    tables = {"Built-in problems": [(name, str(build.__doc__)) for name, build in BUILT_IN.items()]}
    for kind, suite in SUITES.items():
        tables[f"Checks of cv.{kind.__name__}"] = [
            (check.name, f"{check.claim} (Thorough effort, or by name.)" if check.optional else check.claim)
            for check in suite.checks
        ]
    for title, rows in tables.items():
        table = Table(title, "", box=None)
        for row in rows:
            table.add_row(*row)
        Console(markup=False).print(table, "")


@main.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(), metavar="JSON...")
@out_option
def report(files: tuple[str, ...], out: Path) -> None:
    """Write one report.html from stored reports.

    The runs stand side by side, named by what differs between them. The exit status is that of the worst verdict.
    """
    from .report.html import write_html

    page = out / "report.html"
    with usage_errors():
        reports = [Report.from_json(file) for file in files]
        with replacing(page):
            write_html(reports, page, files)
    click.echo(f"Report: {page}")
    exit_with(worst(report.verdict for report in reports))


@main.command()
@out_option
@click.option(
    "--runs",
    type=click.IntRange(min=1),
    default=3000,
    help="Runs of sound subjects. Each fault gets a thirtieth as many.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The first seed.")
@jobs_option
def calibrate(out: Path, runs: int, seed: int, jobs: int) -> None:
    """Measure the harness's own error rates.

    Writes calibration.json, and exits with 1 if a rate plainly misses its target. Run it again after an interruption
    and it resumes.
    """
    from rich.console import Console

    from .calibration.journal import outcomes
    from .calibration.output import print_tables, write_tables
    from .calibration.summary import summarise
    from .calibration.trials import trials

    json_file = out / "calibration.json"
    with usage_errors(), replacing(json_file):
        planned = trials(runs, seed)
    try:
        with closing(outcomes(planned, out, jobs)) as finished:
            tables = summarise(with_progress_lines(finished, "Calibrating", len(planned)))
    except (OSError, KeyboardInterrupt):
        click.echo("The same command resumes from here.", err=True)
        raise
    call = f"ccsgd-verify calibrate --runs {runs} --seed {seed}"
    written = try_to_write({json_file: lambda path: write_tables(tables, call, path)})
    print_tables(tables, Console())
    missed = any(rate.missed for rates in tables.values() for rate in rates)
    exit_with(Verdict.FAIL if missed else Verdict.PASS, complete=written)
