"""The training examples help on held-out rows and pass their audits, from Python, pytest and the command line."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import ccsgd_verify as cv

EXAMPLES = Path(__file__).parents[2] / "examples"

USERS_TEST = """
import ccsgd_verify as cv
from {framework}_training import problem, training

@cv.parametrize_with_checks([problem, training], checks=["contract", "wiring"])
def test_it(check):
    check()
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False, **options)


@pytest.fixture(params=["torch", "jax"])
def framework(request):
    return pytest.importorskip(request.param).__name__


@pytest.mark.slow
def test_the_correction_removes_most_of_the_damage_on_held_out_rows(framework, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    example = runpy.run_path(str(EXAMPLES / f"{framework}_training.py"))
    errors = example["compare"](example["fit"])
    assert errors["corrected"] < (errors["uncorrected"] + errors["clean rows"]) / 2


@pytest.mark.slow
def test_the_command_line_audits_an_example_in_worker_processes(framework, tmp_path):
    target = EXAMPLES / f"{framework}_training.py"
    main = "from ccsgd_verify.cli import main; main()"
    run = python("-c", main, "run", target, "--effort", "quick", "--jobs", "2", "--out", tmp_path)
    assert run.returncode == 0, run.stdout + run.stderr
    verdicts = [result.verdict for result in cv.Report.from_json(tmp_path / "report.json").results]
    assert verdicts == ["pass"] * 6 + ["skipped"] + ["pass"] * 3


@pytest.mark.slow
def test_pytest_runs_them(framework, tmp_path):
    (tmp_path / "test_model.py").write_text(USERS_TEST.format(framework=framework))
    path = os.pathsep.join(filter(None, [str(EXAMPLES), os.environ.get("PYTHONPATH")]))
    run = python("-m", "pytest", "--ccsgd-effort=quick", cwd=tmp_path, env={**os.environ, "PYTHONPATH": path})
    assert "2 passed" in run.stdout, run.stdout


@pytest.mark.parametrize(("name", "title"), [("torch", "PyTorch"), ("jax", "JAX")])
def test_without_the_framework_the_message_says_what_to_install(name, title):
    uses = f"import ccsgd_verify.{name}", f"cv.Problem.from_{name}(None, None, None, noise=None)"
    attempts = "".join(f"try: {use}\nexcept ImportError as error: print(error)\n" for use in uses)
    run = python("-c", f"import sys; sys.modules['{name}'] = None\nimport ccsgd_verify as cv\n{attempts}")
    assert run.stdout.count(f"This needs {title}. Run `pip install {name}`") == 2, run.stderr
