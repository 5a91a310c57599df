"""Verifies scores as users first write them, and compares each verdict with the truth about it.

    python .ci/score_cases.py [SHARED_DIR] [--autodiff] [--only NAME ...]

SHARED_DIR holds score_cases.py, whose docstring has the table of truths. Exits with 1 unless all match.
That file is not part of the project, so without SHARED_DIR there is nothing to do.
"""

import runpy
import sys
import time
from pathlib import Path

import click
from joblib import Parallel, delayed

import ccsgd_verify as cv

SMALL, LARGE = 0.3, 1.0
THETA = [0.8, -0.5]  # the table is about this θ alone, so it is the optimum too
ALPHA = 1e-3  # for the whole run
AUTODIFF = ("jax_", "torch_")
NOT_FINITE = ("log_feature", "sqrt_feature")  # on real z, so they may fail the contract first


def squared_error(theta, z, y):
    return (z @ theta - y) ** 2 / 2


def demands(name, truth, sd, report):
    """What the table asks of this report, each with whether it is so."""

    def have(verdict, *checks):
        return {f"{check} is {verdict}": report.verdict_of(check) == verdict for check in checks}

    if truth in ("raises", "contract", "wrong_gradient"):
        return have("fail", "contract")
    if name in NOT_FINITE and report.verdict_of("contract") == "fail":
        return {"the cause is given": "not finite" in report.results[0].message}
    if truth == "holds" and sd == SMALL:
        return {"the report passes": report.verdict == "pass"}
    if truth == "holds":
        return {
            "nothing fails": report.verdict != "fail",
            **have("pass", "contract", "holomorphy", "growth", "identity"),
        }
    if truth == "biased" and sd == SMALL:
        return have("pass", "contract")  # the rest may go either way
    if truth == "biased":
        identity = next(result for result in report.results if result.check == "identity")
        return {
            **have("fail", "holomorphy"),
            "identity does not pass": identity.verdict != "pass",
            "identity gives the bias's size": identity.estimate is not None,
        }
    if truth == "small_noise_only":
        return have("pass", "growth", "identity") if sd == SMALL else have("fail", "growth")
    raise ValueError(f"{name} has the truth {truth!r}, which is not in the table.")


def try_case(name, score, truth, sd, alpha):
    """Whether the case matches, and what to print.

    A process verifies one score at a time, because the JAX scores each set a global precision flag.
    """
    loss = squared_error if truth == "wrong_gradient" else None
    noise = cv.GaussianNoise(sd=[sd, 0])
    problem = cv.Problem(score, dim=2, noise=noise, theta0=THETA, optimum=THETA, loss=loss, name=name)
    started = time.perf_counter()
    report = cv.verify(problem, alpha=alpha)
    line = f"{name:<22} sd {sd}  {truth:<17} {report.verdict:<13} {time.perf_counter() - started:5.1f} s"
    if unmet := [demand for demand, met in demands(name, truth, sd, report).items() if not met]:
        return False, f"WRONG {line}\nExpected: {'; '.join(unmet)}.\n{report}"
    return True, f"ok    {line}"


@click.command(help=__doc__)
@click.argument("shared_dir", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--autodiff", is_flag=True, help="Run the JAX and PyTorch cases instead of the others.")
@click.option("--only", multiple=True, metavar="NAME", help="Run just this case. May be repeated.")
def main(shared_dir, autodiff, only):
    if shared_dir is None:
        click.echo("No folder was given, so its score cases were not checked.")
        return
    cases = runpy.run_path(str(shared_dir / "score_cases.py"))["CASES"]  # writes no bytecode
    names = only or [name for name in cases if name.startswith(AUTODIFF) == autodiff]
    if not names or not cases.keys() >= set(names):
        raise click.UsageError(f"Choose among these cases: {', '.join(cases)}.")
    trials = [(name, *cases[name][:2], sd) for name in names for sd in (SMALL, LARGE)]
    matches = 0
    for matched, line in Parallel(2, return_as="generator", batch_size=1)(
        delayed(try_case)(*trial, ALPHA / len(trials)) for trial in trials
    ):
        matches += matched
        click.echo(line)
    click.echo(f"{matches} of {len(trials)} verdicts match the table.")
    sys.exit(matches != len(trials))


if __name__ == "__main__":
    main()
