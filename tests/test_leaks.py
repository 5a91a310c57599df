"""Values and folders that are planted in subjects reach neither the terminal, the JSON nor the page."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import ccsgd_verify as cv
from ccsgd_verify._util.redaction import redacted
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
    assert "patient of size …" in output
    stored = Path("out/report.json").read_text(encoding="utf-8")
    page = re.sub(r"<svg.*?</svg>|base64,[^\"]*", "", Path("out/report.html").read_text(encoding="utf-8"), flags=re.S)
    for text in (output.rpartition("Report:")[0], stored, page):
        assert not re.findall(rf"(?<![\d.])(?:73\.(?:19|2\b)|7\.319|4127\b|4\.1\d*e\+03)|secret|{tmp_path.name}", text)
    assert not np.isin(np.abs(numbers_in(json.loads(stored))), [AGE, RESPONSE]).any()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("age 63, bmi=27.4 and -1e-03", "age …, bmi=… and …"),
        ("tumour size 63.5 or size 12", "tumour size … or size …"),
        ("[[63.  1.]\n [ 5.+0.2j  2.-1.j]]", "[[…]]"),
        ("(np.float64(63.5), np.complex128(1+2j))", "(np.float64(…), np.complex128(…))"),
        ("index 63 is out of bounds for axis 0 with size 2", "index … is out of bounds for axis 0 with size 2"),
        ("could not convert string to float: 'Ann Lee'", "could not convert string to float: …"),
        ("no /home/ann/my trial/rows.csv or C:\\Users\\ann\\rows.csv here", "no rows.csv or rows.csv here"),
        ("cannot write to /home/ann", "cannot write to …"),
        ("operands could not be broadcast together with shapes (5,2) (3,)", None),
        ("not enough values to unpack (expected 2, got 1)", None),
        ("f() takes 2 positional arguments but 3 were given", None),
        ("unsupported operand type(s) for /: 'float' and 'str'", None),
    ],
)
def test_an_exception_keeps_its_words_and_shapes_and_loses_its_values(text, shown):
    assert redacted(text) == (shown or text)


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
