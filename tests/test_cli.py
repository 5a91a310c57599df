import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from click.testing import CliRunner

import ccsgd_verify as cv
from ccsgd_verify.cli import main

EXAMPLES = Path(__file__).parents[1] / "examples"
MODELS = """
import ccsgd_verify as cv

noise = cv.GaussianNoise(sd=[0.3])
sound = cv.Problem(lambda theta, z: theta - z**2, dim=1, noise=noise, name="sound")
others = [cv.Problem(lambda theta, z: theta - z.real**2, dim=1, noise=noise, name="it's [red]faulty")]
silent = cv.Problem(lambda theta, z: theta - z, dim=1, noise=cv.GaussianNoise(sd=[0]), name="silent")

if __name__ == "__main__":
    raise SystemExit("a target is not run as a script")
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "my_models", raising=False)
    for name in ("my models.py", "my_models.py"):
        Path(name).write_text(MODELS)


def invoke(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


@pytest.mark.parametrize(
    ("target", "status"),
    [("my models.py:sound", 0), ("my_models:sound", 0), ("my models.py", 1), ("my_models:silent", 3), ("logistic", 0)],
)
def test_the_exit_status_is_the_verdict(target, status):
    assert invoke("run", target, "--effort", "quick").exit_code == status
    assert cv.Report.from_json("reports/report.json").verdict == {0: "pass", 1: "fail", 3: "inconclusive"}[status]
    assert Path("reports/report.html").read_text(encoding="utf-8").lower().startswith("<!doctype html>")


def test_a_failure_prints_a_command_that_replays_it_and_keeps_the_first_report():
    output = invoke("run", "my models.py", "--effort", "quick", "--seed", 7).output
    whole = cv.Report.from_json("reports/report.json")
    failure = next(result for result in whole.results if result.check == "unbiasedness" and result.verdict == "fail")
    assert failure.replay.replace("/unbiasedness", "/holomorphy") in output  # that of the cause
    assert invoke(*shlex.split(failure.replay)[1:]).exit_code == 1
    assert cv.Report.from_json("reports/replay/report.json").results == (failure,)
    assert cv.Report.from_json("reports/report.json") == whole


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "poison"], "'poison' is not a target"),
        (["run", "missing.py"], "missing.py does not exist"),
        (["run", "my_models.py:absent"], "has no 'absent'"),
        (["run", "my_models.py:noise"], "holds no subject"),
        (["run", "no_such_module:problem"], "No module named"),
        (["run", "indefinite.py"], "positive semidefinite"),
        (["run", "poisson", "--case", "poisson/identiy"], "neither a check nor a case"),
        (["run", "poisson", "--out", "my_models.py/below"], "my_models.py"),
        (["run", "poisson", "--timeout", "1", "--scheduler", "127.0.0.1:1"], "cannot be used with"),
        (["report", "my_models.py"], "my_models.py"),
    ],
)
def test_wrong_usage_is_one_sentence_and_status_2(arguments, message):
    Path("indefinite.py").write_text("import ccsgd_verify as cv\ncv.GaussianNoise(cov=[[1e-9, 2e-9], [2e-9, 1e-9]])")
    outcome = invoke(*arguments)
    assert (outcome.exit_code, len(outcome.output.splitlines())) == (2, 1)
    assert message in outcome.output


def files_in(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@pytest.mark.parametrize("arguments", [["run", "poison"], ["run", "poisson", "--case=a"], ["report", "absent.json"]])
def test_a_command_that_cannot_start_keeps_the_last_report(arguments):
    invoke("run", "my_models:sound", "--case=growth")
    before = files_in("reports")
    assert invoke(*arguments).exit_code == 2
    assert files_in("reports") == before != {}


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["run", "poisson"], "report.json"),
        (["run", "poisson"], "report.html"),
        (["report", Path(__file__).parent / "report/format_1.json"], "report.html"),
        (["calibrate"], "calibration.json"),
    ],
)
def test_someone_else_s_file_is_never_replaced(arguments, name):
    Path("reports").mkdir()
    Path("reports", name).write_bytes(mine := b'{"tool": "ccsgd-verify report"}')
    outcome = invoke(*arguments)
    assert (outcome.exit_code, files_in("reports")) == (2, {name: mine})
    assert f"{name} was not written by ccsgd-verify" in outcome.output


def test_a_page_from_stored_reports_deletes_no_stored_report():
    invoke("run", "my_models:sound", "--case=growth")
    invoke("run", "my_models:others", "--case=holomorphy", "--out=other")
    assert invoke("report", "other/report.json", "reports/report.json").exit_code == 1
    assert files_in("reports").keys() == {"report.html", "report.json"}
    assert invoke("report", "other/report.json").exit_code == 1
    assert cv.Report.from_json("reports/report.json").verdict == "pass"


def test_list_names_the_problems_the_checks_and_a_target_s_cases():
    assert all(word in invoke("list").output for word in ("random_holomorphic", "variance_scaling", "wiring"))
    assert "poisson/identity/low_rank" in invoke("list", "poisson").output.split()


def test_stored_reports_merge_into_one_page():
    for name in ("sound", "others"):
        invoke("run", f"my_models.py:{name}", "--case", "holomorphy", "--out", name)
    assert invoke("report", "sound/report.json", "others/report.json", "--out", "both").exit_code == 1
    page = Path("both/report.html").read_text(encoding="utf-8")
    assert "sound/holomorphy" in page
    assert "faulty/holomorphy" in page


def test_help_loads_no_numerical_library():
    program = (
        "import sys; from ccsgd_verify.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "click" in loaded
    assert not {"numpy", "scipy", "matplotlib"} & set(loaded)


def test_the_readme_s_first_command_passes_and_shows_uncorrected_sgd_stalling():
    assert invoke("run", EXAMPLES / "rand_health.py").exit_code == 0
    results = cv.Report.from_json("reports/report.json").results
    assert [result.verdict for result in results] == ["pass"] * 7
    corrected, naive = results[-1].charts[1].series
    # statsmodels' Poisson fit of the clean data has 0.03538 for the noisy column.
    assert corrected.y[-1] == pytest.approx(0.03538, abs=5e-4)
    assert naive.y[-1] < 0.031


def test_two_jobs_write_the_same_page_as_one():
    pages = []
    for jobs in (1, 2):
        invoke("run", "my_models.py:sound", "--effort", "quick", "--jobs", jobs)
        pages.append(Path("reports/report.html").read_text(encoding="utf-8"))
    assert "<svg" in pages[0]
    assert pages[0] == pages[1]


@pytest.mark.parametrize("option", ["--level", "--timeout"])
def test_nan_is_refused(option):
    outcome = invoke("run", "poisson", option, "nan")
    assert outcome.exit_code == 2
    assert f"'{option}': nan is not a number" in outcome.output


def test_a_set_of_subjects_is_sorted_by_name():
    Path("many.py").write_text("import ccsgd_verify as cv\nall = {cv.Problem(max, dim=1, name=n) for n in 'dbeac'}")
    names = [case_id[0] for case_id in invoke("list", "many.py").output.split() if case_id.endswith("/contract")]
    assert names == list("abcde")


def test_the_version_is_the_one_that_reports_record():
    assert invoke("--version").output == f"ccsgd-verify, version {version('ccsgd-verify')}\n"
