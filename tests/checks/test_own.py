"""A user's own check gets the driver, the error budget, a replay and a card, through every interface."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import ccsgd_verify as cv
from ccsgd_verify.cli import main

pytest_plugins = ["pytester"]

SOURCE = """
import numpy as np
import ccsgd_verify as cv

@cv.check("The corrected score has the <clean> score's mean.")
def same_mean(problem, rng, n):
    z = rng.standard_normal((n, 1))
    q = z + problem.noise.sample(rng, n) + 1j * problem.noise.conjugate(rng, n)
    return np.real(problem.score(np.zeros(1), q) - problem.score(np.zeros(1), z))

noise = cv.GaussianNoise(sd=[0.5])
sound = cv.Problem(lambda theta, z: theta - z**2, dim=1, noise=noise, name="sound")
faulty = cv.Problem(lambda theta, z: theta - z.real**2, dim=1, noise=noise, name="faulty")
"""
exec(SOURCE, NAMES := {"__name__": "__main__"})
SAME_MEAN, SOUND, FAULTY = (NAMES[name] for name in ("same_mean", "sound", "faulty"))


def result_of(function, **options):
    function.__name__ = "mine"
    return cv.verify(SOUND, checks=cv.check("A claim.", **options)(function), effort="quick").results[-1]


def test_a_failure_has_the_size_that_theory_gives_and_is_confirmed_and_replayed(tmp_path):
    subjects = [SOUND, FAULTY]
    report = cv.verify(subjects, checks=["identity", SAME_MEAN], effort="quick")
    sound, faulty = (result for result in report.results if result.check == "same_mean")
    assert (sound.verdict, faulty.verdict) == ("pass", "fail")
    # A replicate is −(2zU + U²), whose mean is −σ² and whose variance is 4σ² + 2σ⁴.
    assert faulty.estimate == pytest.approx(-0.25 / 1.125**0.5, abs=0.03)
    assert faulty.stages[-1].confirming
    again = eval(faulty.replay, {"cv": cv, "subjects": subjects, "same_mean": SAME_MEAN})
    assert again.results[-1].estimate == faulty.estimate
    report.to_html(tmp_path / "page.html")
    assert "the &lt;clean&gt; score" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_it_runs_beside_the_default_checks_in_any_process_and_may_be_expected_to_fail():
    reports = [cv.verify(SOUND, checks=["default", SAME_MEAN], effort="quick", n_jobs=jobs) for jobs in (1, 2)]
    assert [result.check for result in reports[0].results][-2:] == ["convergence", "same_mean"]
    assert reports[0].results[-1].estimate == reports[1].results[-1].estimate
    known = cv.Problem(FAULTY.score, dim=1, noise=FAULTY.noise, expected_failures={"same_mean": "It drops V."})
    assert cv.verify(known, checks=SAME_MEAN, effort="quick").results[-1].failed_as_expected


@pytest.mark.parametrize(
    ("function", "verdict", "words"),
    [
        (lambda _, rng, n: rng.normal([0, 0.05], 1, (n, 2)), "fail", "mean of column 1"),
        (lambda _, rng, n: rng.normal(0, 1e-30, n) + 1e-31, "fail", "The mean is"),
        (lambda _, rng, n: np.ones(n), "fail", "The mean is"),
        (lambda _, rng, n: np.column_stack([rng.normal(size=n), np.full(n, 1e-16)]), "pass", ""),
        (lambda _, rng, n: rng.standard_cauchy(n), "inconclusive", "extreme draws"),
        (lambda _, rng, n: np.full(n, np.nan), "inconclusive", "not finite"),
        (lambda _, rng, n: np.ma.masked_less(rng.normal(size=n), 0), "inconclusive", "not finite"),
        (lambda _, rng, n: np.random.default_rng(0).normal(size=n), "inconclusive", "same replicates"),
        (lambda _, rng, n: rng.normal(size=n).mean(), "inconclusive", "shape ()"),
        (lambda _, rng, n: 1j * rng.normal(size=n), "inconclusive", "complex128"),
        (lambda _, rng, n: 1 / 0, "inconclusive", "ZeroDivisionError"),
    ],
)
def test_what_the_function_returns_decides(function, verdict, words):
    result = result_of(function)
    assert result.verdict == verdict, result.message
    assert words in result.message


def test_a_wider_tolerance_takes_fewer_replicates():
    assert result_of(lambda _, rng, n: rng.normal(size=n), tolerance=0.3).stages[0].size < 500


def test_a_misuse_is_named():
    def identity(problem, rng, n): ...

    with pytest.raises(TypeError, match="claim must be a sentence"):
        cv.check(identity)
    with pytest.raises(TypeError, match=r"functions under @cv\.check"):
        cv.verify(SOUND, checks=[identity])
    with pytest.raises(ValueError, match="Two checks are named identity"):
        cv.verify(SOUND, checks=cv.check("A claim.")(identity))
    with pytest.raises(ValueError, match="no subject is one"):
        cv.verify(cv.Implementation(lambda *arguments: None), checks=SAME_MEAN)


def test_the_command_runs_the_checks_of_a_file_and_replays_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(SOURCE)

    def failure(arguments, out):
        assert CliRunner().invoke(main, arguments).exit_code == 1
        return cv.Report.from_json(f"{out}/report.json").results[-1]

    first = failure(["run", "mine.py:faulty", "--effort", "quick"], "reports")
    again = failure(shlex.split(first.replay)[1:], "reports/replay")
    assert (first.case_id, first.estimate) == ("faulty/same_mean", again.estimate)


def test_pytest_makes_a_test_of_it(pytester):
    decorator = '@cv.parametrize_with_checks([sound, faulty], checks=[same_mean], effort="quick")'
    pytester.makepyfile(f"{SOURCE}\n{decorator}\ndef test_it(check):\n    check()\n")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*FAIL faulty/same_mean*"])
