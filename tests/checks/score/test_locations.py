"""A failure names the expression at fault, and nothing else."""

import math
import runpy
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import ccsgd_verify as cv
from ccsgd_verify.validity import diagnosis

NOISE = cv.GaussianNoise(sd=[1.0, 0])
THETA = [0.8, -0.5]
SOURCE = Path(__file__).read_text(encoding="utf-8").splitlines()


def problem(score, **options):
    return cv.Problem(score, dim=2, noise=NOISE, optimum=THETA, **options)


def first_result(score, check="holomorphy", **options):
    return cv.verify(problem(score), checks=check, effort="quick", **options).results[0]


def linear(theta, z, y):
    return (z @ theta - y)[:, None] * z


def among_harmless_ones(theta, z, y):
    among_harmless_ones.logged = np.linalg.norm(z, axis=1)
    residual = np.conj(np.conj(z @ theta - y))
    return (np.abs(residual) * np.abs(z[:, 1]))[:, None] * z + np.abs(theta)


def float_buffer(theta, z, y):
    residual = np.zeros(len(z))
    residual[:] = z @ theta - y
    return residual[:, None] * z


def harmless_buffer(theta, z, y):
    out, residual = np.empty(z.shape), z @ theta - y
    out[:, 0] = residual * z[:, 0]
    out[:, 1] = np.maximum(residual, 0) * z[:, 1]
    return out


def in_place(theta, z, y):
    index = z @ theta
    np.clip(index, -1, 1, out=index)
    return (index - y)[:, None] * z


def branch(theta, z, y):
    residual = np.dot(z, theta) - y
    if residual.real > 1:
        residual = 1.0
    return residual * z


def softmax(theta, z, y):
    logits = np.stack([z @ theta, 0 * y], axis=1)
    odds = np.exp(logits - logits.real.max(axis=1, keepdims=True))
    shares = odds / odds.sum(axis=1, keepdims=True)
    return (shares[:, 0] - y)[:, None] * z


def cauchy(theta, z, y, scale):
    residual = z @ theta - y
    return (residual / (scale + residual**2))[:, None] * z


def tiny_logarithm(theta, z, y):
    return linear(theta, np.log1p(1e-12 * z) / 1e-12, y)


def branch_beside_a_log(theta, z, y):
    residual = np.dot(z, theta) - y
    if residual.real > 2:
        residual = 2.0
    branch_beside_a_log.logged = np.linalg.norm(z)
    return residual * z


def through_a_view(theta, z, y):
    column = z[:, 0]
    column[:] = np.abs(column)
    np.testing.assert_array_less(np.abs(z), 1e9)
    return linear(theta, z, y)


def updated(theta, z, y):
    g = linear(theta, z, y)
    g += 0.1 * z * np.conjugate(z)
    g *= 2
    return g


def guarded_logistic(theta, z, y):
    index = np.clip(z @ theta, -30, 30)
    return (1 / (1 + np.exp(-index)) - y)[:, None] * z


def shrinks(theta, z, y):
    theta *= 0.99
    return linear(theta, z, y)


def unpacks(theta, z, y):
    first, _ = np.real(z).T
    return theta - np.column_stack([first**2, z[:, 1]])


# Two lambdas on one line, of which only the second is at fault.
SQUARE, MODULUS = (lambda z: z * z), (lambda z: z * z.conj())

FAULTS = [
    (among_harmless_ones, "holomorphy", "np.abs(residual)", "not complex-differentiable"),
    (lambda theta, z: theta - SQUARE(z) - MODULUS(z), "holomorphy", "z.conj()", "not complex-differentiable"),
    (float_buffer, "holomorphy", "residual[:] = z @ theta - y", "imaginary part is dropped"),
    (lambda theta, z, y: (math.sin(z @ theta) - y) * z, "holomorphy", "math.sin(z @ theta)", "is dropped"),
    (lambda theta, z, y: linear(theta, z.astype(float), y), "identity", "z.astype(float)", "is dropped"),
    (unpacks, "unbiasedness", "np.real(z)", "is dropped"),
    (harmless_buffer, "holomorphy", "np.maximum(residual, 0)", "has a kink"),
    (in_place, "holomorphy", "np.clip(index, -1, 1, out=index)", "has a kink"),
    (branch, "holomorphy", "residual.real > 1", "has a kink"),
    (lambda theta, z, y: (0.3 - (y < z @ theta))[:, None] * z, "holomorphy", "0.3 - (y < z @ theta)", "has a jump"),
    (branch_beside_a_log, "holomorphy", "residual.real > 2", "has a kink"),
    (through_a_view, "holomorphy", "np.abs(column)", "not complex-differentiable"),
    (updated, "holomorphy", "np.conjugate(z)", "not complex-differentiable"),
    (lambda theta, z: theta - np.log(6 + z), "holomorphy", "np.log(6 + z)", "edge of its domain"),
    (guarded_logistic, "holomorphy", "1 / (1 + np.exp(-index))", "has a pole"),
    (softmax, "holomorphy", "odds / odds.sum(axis=1, keepdims=True)", "has a pole"),
    (partial(cauchy, scale=4), "growth", "residual / (scale + residual**2)", "has a pole"),
    (lambda theta, z: theta - special.digamma(7 + z), "holomorphy", "special.digamma(7 + z)", "has a pole"),
    (lambda theta, z: theta - np.arcsinh(z / 2), "holomorphy", "np.arcsinh(z / 2)", "branch cut"),
    (tiny_logarithm, "holomorphy", "np.log1p(1e-12 * z)", "loses precision"),
    (lambda theta, z: theta - np.exp(z) * np.exp(-(z**2)), "growth", "np.exp(-(z**2))", "grows too fast"),
    (lambda theta, z: theta - special.expit(z), "contract", "special.expit(z)", "raised TypeError"),
    (shrinks, "contract", "theta *= 0.99", "modified theta"),
    (lambda theta, z: theta - z + z.mean(axis=0), "contract", "z.mean(axis=0)", "coupled"),
    (lambda theta, z: (theta - z) / len(z), "contract", "len(z)", "coupled"),
    (
        lambda theta, z: theta - np.log(-1 - np.clip(z, -np.inf, 9) ** 2),
        "contract",
        "np.log(-1 - np.clip(z, -np.inf, 9) ** 2)",
        "not finite",
    ),
    (lambda theta, z: theta - np.emath.sqrt(-(z**2)), "contract", "np.emath.sqrt(-(z**2))", "not real"),
    (
        lambda theta, z: theta - z * np.random.default_rng().random(),
        "contract",
        "np.random.default_rng().random()",
        "not deterministic",
    ),
]


@pytest.mark.parametrize(("score", "check", "expression", "words"), FAULTS, ids=[row[2] for row in FAULTS])
def test_the_expression_is_named_with_its_line(score, check, expression, words):
    result = first_result(score, check)
    assert (result.check, result.verdict, words in result.message) == (check, "fail", True), result.message
    (location,) = result.locations
    assert (location.file, location.expression) == ("test_locations.py", expression)
    assert expression in SOURCE[location.line - 1]
    assert f"test_locations.py, line {location.line}" in result.message
    assert f"`{expression}`" in result.message


def test_two_faults_are_both_named():
    result = first_result(lambda theta, z: theta - np.abs(z) - z * np.conj(z))
    assert [location.expression for location in result.locations] == ["np.abs(z)", "np.conj(z)"]


def test_a_method_in_another_file_is_followed_and_left_as_it_was(tmp_path):
    file = tmp_path / "links.py"
    file.write_text(
        "import numpy as np\nclass Link:\n    def mean(self, x):\n        return np.exp(\n np.minimum(x,\n 1))\n"
    )
    link = runpy.run_path(str(file))["Link"]()
    code, tracer = link.mean.__code__, sys.gettrace()
    result = first_result(lambda theta, z: theta - link.mean(z))
    assert result.message.startswith("links.py, line 5: `np.minimum(x, 1)` has a kink")
    assert (link.mean.__code__ is code, sys.gettrace()) == (True, tracer)


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("logged = abs(z)\n index = z @ theta\n index = np.clip(index, -1, 1)\n return (index - y)[:, None] * z", 4),
        ("half = z / 2\n return linear(theta, np.abs(half), y)", 3),
        ("r = z @ theta\n if r.real > 1:\n  r = 1.0\n return (r - y) * z", 3),
    ],
)
def test_code_without_a_source_is_told_its_line(body, line):
    names = {"np": np, "linear": linear}
    exec(f"def typed(theta, z, y):\n {body}", names)
    result = first_result(names["typed"])
    assert result.message.startswith(f"<string>, line {line}, in typed: this line ")
    assert result.advice.startswith("Look for")


def test_a_file_that_changed_since_it_was_loaded_changes_no_verdict(tmp_path):
    file = tmp_path / "model.py"
    file.write_text("def score(theta, z):\n    return theta - abs(z)\n")
    score = runpy.run_path(str(file))["score"]
    file.write_text("def score(theta, z:\n")
    result = first_result(score)
    assert (result.verdict, result.locations[0].place) == ("fail", "model.py, line 2")


def test_a_formula_and_a_noise_for_each_row_hide_nothing():

    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.standard_normal(200), "y": rng.standard_normal(200)})
    noise = cv.GaussianNoise(sd={"x": rng.uniform(0.3, 0.6, 200)})
    faulty = cv.Problem.from_data(float_buffer, data, formula="y ~ x + I(x**2)", noise=noise)
    (result,) = cv.verify(faulty, checks="holomorphy", effort="quick").results
    assert result.locations[0].expression == "residual[:] = z @ theta - y"
    assert [shift.name for shift in result.shifts] == ["Intercept", "x", "I(x ** 2)"]


@pytest.mark.slow
def test_a_worker_that_is_no_copy_of_this_process_names_the_same_line():
    finished = threading.Event()
    threading.Thread(target=finished.wait).start()  # beside which nothing is forked
    try:
        assert first_result(in_place, n_jobs=2) == first_result(in_place)
    finally:
        finished.set()


def test_a_pass_records_no_expression(monkeypatch):
    monkeypatch.setattr("ccsgd_verify.calling.locating.origins.record", pytest.fail)
    assert cv.verify(problem(linear), checks=["contract", "holomorphy", "growth"], effort="quick").verdict == "pass"


def test_a_fault_in_the_explanation_leaves_the_verdict(monkeypatch):
    monkeypatch.setattr(diagnosis, "not_holomorphic_at", None)
    result = first_result(float_buffer)
    assert (result.verdict, result.locations) == ("fail", ())
    assert "TypeError" in result.traceback


def test_ccsgd_and_fit_name_the_line_too():
    w, y = np.random.default_rng(0).standard_normal((500, 2)), np.ones(500)
    with pytest.raises(ValueError, match=r"test_locations.py, line \d+: `residual\[:\] = z @ theta - y`"):
        cv.corrected_score(float_buffer, THETA, w, y, noise=NOISE, rng=0)
    with pytest.raises(cv.FitError, match=r"test_locations.py, line \d+: `z.mean\(axis=0\)`"):
        cv.fit(lambda theta, z, y: linear(theta, z - z.mean(axis=0), y), w, y, noise=NOISE.scaled(0.3))
