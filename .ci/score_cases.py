"""Verifies scores as users first write them, and compares each verdict with the truth about it.

A faulty NumPy score must also be told the file, the line and the expression of its fault.

    python .ci/score_cases.py [SHARED_DIR] [--autodiff] [--only NAME ...]

SHARED_DIR holds score_cases.py, whose docstring has the table of truths. Exits with 1 unless all match.
That file is not part of the project, so without SHARED_DIR there is nothing to do.
"""

import inspect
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
# The code at fault in each score, as it stands in the file.
CULPRITS = {
    "abs_feature": "np.abs(z)",
    "abs_squared": "np.abs(r)",
    "sign_lad": "np.sign(z @ th - y)",
    "relu": "np.maximum(z @ th, 0)",
    "huber_clip": "np.clip(z @ th - y, -1, 1)",
    "norm_sq": "np.linalg.norm(z - th, axis=1)",
    "vdot": "np.vdot(z, th)",
    "asarray_float": "np.asarray(z, dtype=float)",
    "zeros_buffer_mid": "r[:] = z @ th - y",
    "math_exp": "math.exp(z @ th)",
    "float_call": "float(z @ th)",
    "logistic": "1 / (1 + np.exp(-(z @ th)))",
    "tanh_nls": "np.tanh(z @ th)",
    "softplus": "np.log1p(np.exp(z @ th))",
    "log_feature": "np.log(1 + z)",
    "sqrt_feature": "np.sqrt(1 + z)",
    "probit_mle": "-s * np.sqrt(2 / np.pi) / sp().erfcx(-e / np.sqrt(2))",
    "gauss_bump": "np.exp(-z[:, :1] ** 2)",
    "probit_moment": "sp().ndtr(z @ th)",
    "expit": "sp().expit(z @ th)",
    "logaddexp": "np.logaddexp(0, z @ th)",
    "accumulate": "g += linear(th, z, y)",
    "mutates_theta": "th *= 0.99",
    "batch_mean": "return z.T @ (z @ th - y) / len(z)",
    "centres_batch": "z.mean(0)",
    "dropout": "np.random.rand(len(z), 1)",
    "sign_error": "return (y - z @ th)[:, None] * z",
}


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


def culprit_of(name, score, truth):
    """The line and the code that a faulty NumPy score must be told."""
    if truth == "holds" or name.startswith(AUTODIFF):
        return None
    lines, first = inspect.getsourcelines(score)
    (line,) = [number for number, text in enumerate(lines, first) if CULPRITS[name] in text and text[0] != "@"]
    return line, CULPRITS[name]


def location_demands(culprit, report):
    """The first failure must quote the culprit, and no case may accuse anything else."""
    failure = next((result for result in report.results if result.verdict == "fail"), None)
    if culprit is None or failure is None:
        return {}
    line, code = culprit
    accused = {(found.file, found.line, found.expression) for result in report.results for found in result.locations}
    return {
        f"line {line} is named": f"score_cases.py, line {line}" in failure.message and f"`{code}`" in failure.message,
        "nothing else is accused": accused == {("score_cases.py", line, code)},
    }


def cases_in(shared_dir):
    return runpy.run_path(str(shared_dir / "score_cases.py"))["CASES"]  # writes no bytecode


def try_case(shared_dir, name, sd, alpha):
    """Whether the case matches, and what to print.

    A process verifies one score at a time, because the JAX scores each set a global precision flag. It loads the
    score itself, because joblib would send it without the name of its file.
    """
    score, truth = cases_in(shared_dir)[name][:2]
    culprit = culprit_of(name, score, truth)
    loss = squared_error if truth == "wrong_gradient" else None
    noise = cv.GaussianNoise(sd=[sd, 0])
    problem = cv.Problem(score, dim=2, noise=noise, theta0=THETA, optimum=THETA, loss=loss, name=name)
    started = time.perf_counter()
    report = cv.verify(problem, alpha=alpha)
    line = f"{name:<22} sd {sd}  {truth:<17} {report.verdict:<13} {time.perf_counter() - started:5.1f} s"
    asked = demands(name, truth, sd, report) | location_demands(culprit, report)
    if unmet := [demand for demand, met in asked.items() if not met]:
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
    cases = cases_in(shared_dir)
    names = only or [name for name in cases if name.startswith(AUTODIFF) == autodiff]
    if not names or not cases.keys() >= set(names):
        raise click.UsageError(f"Choose among these cases: {', '.join(cases)}.")
    trials = [(shared_dir, name, sd) for name in names for sd in (SMALL, LARGE)]
    matches = 0
    for matched, line in Parallel(2, return_as="generator", batch_size=1)(
        delayed(try_case)(*trial, ALPHA / len(trials)) for trial in trials
    ):
        matches += matched
        click.echo(line)
    click.echo(f"{matches} of {len(trials)} cases match the table, in verdict and in line.")
    sys.exit(matches != len(trials))


if __name__ == "__main__":
    main()
