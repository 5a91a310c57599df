"""Values and folders that are planted in subjects reach neither the JSON nor the page."""

import json
import re
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import ccsgd_verify as cv
from ccsgd_verify._util.source import location_in
from ccsgd_verify.cli import main, replay_command

FOLDER = "ward of dr secret"
# Every row holds these, so whichever row is shown gives them away. The score's weights keep them out of its θ.
AGE, RESPONSE = 73.19, 4127
MODELS = f"""
import numpy as np
import ccsgd_verify as cv

rows = np.column_stack([np.linspace(-2, 2, 300), np.full(300, {AGE})])
responses = np.full(300, {RESPONSE}.0)
options = dict(n_params=1, noise=cv.GaussianNoise(sd=[0.5, 0]))

def resampled(rng, n):
    chosen = rng.integers(300, size=n)
    return rows[chosen], responses[chosen]

def sound(theta, z, y): return theta - z[..., :1] ** 2
def pole(theta, z, y): return theta - np.tanh(z[:, :1])
def steep(theta, z, y): return theta - np.exp(-9 * z[:, :1] ** 2)
def undefined(theta, z, y): return theta - np.log(-z[:, 1:])
def returns_rows(theta, z, y): return dict(z=z, y=y)
def indexes(theta, z, y): return theta[y.astype(int)]
def opens(theta, z, y): return open({{folder!r}} + "/absent.csv")
def the_row(theta, z, y): return theta - z[:, 1:]

def complains(theta, z, y):
    if np.abs(z.imag).max() > 2:
        raise ValueError(f"patient of size {{{{z[0, 1].real}}}}: {{{{z[0]}}}}, {{{{int(y[0])}}}} in {{{{__file__}}}}")
    return sound(theta, z, y)

def raises(theta, w, y, cov, step_sizes, m, rng): raise KeyError((w[0], y[0], __file__))
def returns_data(theta, w, y, cov, step_sizes, m, rng): return [w, "done"]
def raises_too(score, *arguments): raise OSError(2, "No such file", __file__)

scores = [pole, steep, undefined, returns_rows, indexes, opens, complains]
sampled = [cv.Problem(score, dim=2, sample=resampled, **options) for score in scores]
tabled = [cv.Problem.from_data(score, rows, responses, **options) for score in scores]
wrong = cv.Problem.from_data(the_row, rows, responses, optimum=[0], loss=lambda theta, z, y: 0 * y, **options)
loops = [cv.BlackBox(run, cv.Problem.from_data(sound, rows, responses, **options)) for run in (raises, returns_data)]
loop = cv.Implementation(raises_too)
"""


def numbers_in(data):
    if isinstance(data, dict | list):
        return [number for item in (data.values() if isinstance(data, dict) else data) for number in numbers_in(item)]
    return [data] if isinstance(data, int | float) else []


@pytest.mark.slow
def test_nothing_that_was_planted_is_reported(tmp_path, monkeypatch):
    folder = tmp_path / FOLDER
    folder.mkdir()
    (folder / "models.py").write_text(MODELS.format(folder=str(folder)))
    monkeypatch.chdir(folder)
    checks = [f"--case={check}" for check in ("contract", "holomorphy", "growth", "identity", "wiring")]
    arguments = ["run", str(folder / "models.py"), "--effort=quick", f"--out={folder / 'out'}", *checks]
    output = CliRunner().invoke(main, arguments, catch_exceptions=False).output

    report = cv.Report.from_json("out/report.json")
    assert {result.subject for result in report.results if result.prevents_a_pass} == {
        description.subject for description in report.subjects
    }
    assert not any(result.traceback for result in report.results)
    assert "patient of size 73.19" in output
    stored = Path("out/report.json").read_text(encoding="utf-8")
    page = re.sub(r"<svg.*?</svg>|base64,[^\"]*", "", Path("out/report.html").read_text(encoding="utf-8"), flags=re.S)
    for text in (stored, page):
        assert not re.findall(rf"(?<![\d.])(?:73\.(?:19|2\b)|7\.319|4127\b|4\.1\d*e\+03)|secret|{tmp_path.name}", text)
    assert not np.isin(np.abs(numbers_in(json.loads(stored))), [AGE, RESPONSE]).any()


def stored_texts(report, folder):
    report.to_json(folder / "report.json")
    report.to_html(folder / "report.html")
    return [report._repr_html_(), *(file.read_text(encoding="utf-8") for file in folder.iterdir())]


def one(**_):
    return 1.0


def raising(error):
    def score(theta, z):
        raise error

    return score


def late(theta, z):
    assert np.abs(z.imag).max() < 2, "hunter2"
    return theta - z


def tiring(rng, n):
    return rng.normal(size=(n, 1)) if n < 10 else np.full((n, 1), "hunter2")


@pytest.mark.parametrize(
    ("score", "sample", "kept"),
    [
        (raising(ConnectionError("postgresql://ann:hunter2@db")), None, "ConnectionError"),
        (raising(ValueError("a › hunter2 ‹\n› hunter2")), None, "`raise error`"),
        (raising(ValueError("hunter2" * 1000)), None, "in score"),
        (lambda theta, z: np.loadtxt("/hunter2/rows.csv"), None, 'np.loadtxt("…")'),
        (lambda theta, z: np.array(["hunter2"], float), None, "ValueError"),
        (late, None, "AssertionError"),
        (lambda theta, z: theta - z, tiring, "must hold real numbers"),
    ],
)
def test_the_text_of_an_exception_is_printed_and_not_stored(tmp_path, score, sample, kept):
    problem = cv.Problem(score, dim=1, sample=sample, noise=cv.GaussianNoise(sd=[0.3]))
    report = cv.verify(problem, checks="holomorphy", effort="quick")
    assert "hunter2" in str(report)
    assert not any("hunter2" in text for text in stored_texts(report, tmp_path))
    stored = cv.Report.from_json(tmp_path / "report.json")
    assert stored == report
    assert kept in stored.results[0].message


@pytest.mark.parametrize(
    "score", [lambda theta, z: np.clip(theta * z * one(token="hunter2"), -1, 1), lambda theta, z: "hunter2"]
)
def test_a_string_that_a_score_holds_or_returns_is_not_stored(tmp_path, score):
    report = cv.verify(cv.Problem(score, dim=1), checks="holomorphy", effort="quick")
    assert report.results[0].locations[0].file == "test_leaks.py"
    assert not any("hunter2" in text for text in stored_texts(report, tmp_path))


def test_the_traceback_of_our_own_fault_is_stored_without_its_text(tmp_path, monkeypatch):
    monkeypatch.setattr("ccsgd_verify.harness.subject_run._explained", partial(np.load, "hunter2"))
    report = cv.verify(cv.Problem(cv.scores.least_squares, dim=1), checks="contract", effort="quick")
    assert "hunter2" in report.results[0].traceback
    assert not any("hunter2" in text for text in stored_texts(report, tmp_path))


@pytest.mark.parametrize(
    ("source", "span", "quote"),
    [
        ("""x = f('a', rb"b", 2.5)  # c""", (1, 1, None, None), 'x = f("…", "…", 2.5)'),
        ("""f(f"a{b:c>3}{f'd'}e" 'g')""", (1, 1, None, None), 'f("…" "…")'),
        ('f(  # a\n    """b\n    c""",\n    z\n)', (1, 5, 0, 1), 'f("…", z)'),
        ('f("""a\nb c\n""")', (2, 2, None, None), ""),
        ("é = 'θθ' + abs(θ) + 'a'", (1, 1, 14, 21), "abs(θ)"),
        ('f("""a\nb', (1, 2, None, None), ""),
        ("f(z)", (7, 7, 0, 4), ""),
    ],
    ids=["strings", "f-string", "lines", "inside a string", "bytes", "damaged", "shortened file"],
)
def test_quoted_code_has_no_string_and_no_comment(tmp_path, source, span, quote):
    (tmp_path / "model.py").write_text(source, encoding="utf-8")
    assert location_in(str(tmp_path / "model.py"), span, "score").expression == quote


@pytest.mark.parametrize(
    ("target", "shown"),
    [
        ("models.py:sound", "models.py:sound"),
        ("{here}/lib/models.py", "lib/models.py"),
        ("{here}/../models.py:sound", "../models.py:sound"),
        ("/far/away/models.py", "models.py"),
    ],
)
def test_a_replay_command_holds_no_absolute_path(tmp_path, monkeypatch, target, shown):
    monkeypatch.chdir(tmp_path)
    command = replay_command((target.format(here=Path.cwd()),), [], Path("/far/out"))
    assert shlex.split(command, comments=True) == ["ccsgd-verify", "run", shown, "--out", "reports/replay"]
    assert command.endswith("# in the folder of models.py") == target.startswith("/far")
