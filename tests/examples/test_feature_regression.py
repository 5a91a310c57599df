import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import ccsgd_verify as cv
from ccsgd_verify.studies.expected_z import fit_expected_z
from ccsgd_verify.theory.recursion import exact_moments

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
# Worked out by a separate quadrature, without these implementations.
SQUARED_BIASES = {
    "naive": 0.16879,
    "Taylor, order 2": 2.7861,
    "Taylor, order 4": 0.019192,
    "fixed imaginary shift": 0.26370,
    "quadratic SIMEX": 0.013314,
    "regression calibration": 0.063105,
}


@pytest.fixture
def exact(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return import_module("feature_regression_exact")


@pytest.fixture
def runs(exact):
    pytest.importorskip("numba")
    return import_module("feature_regression_runs")


def test_the_baselines_limits(exact):
    found = {name: limit["squared bias"] for name, limit in exact.baseline_limits().items()}
    assert found == pytest.approx({"CCSGD": 0, **SQUARED_BIASES}, rel=1e-4)


def test_a_sample_gives_the_mixtures_calibration(exact):
    rng = np.random.default_rng(0)
    z, _ = exact.PROBLEM.draw(rng, 100_000)
    w = z + exact.PROBLEM.noise.sample(rng, len(z))
    line = np.polyval(np.polyfit(w[:, 0], z[:, 0], 1), w)
    assert np.std(fit_expected_z(z, w, rng)(w) - exact.expected_z(w)) < 0.025 < np.std(line - exact.expected_z(w)) / 4


def test_the_loop_agrees_with_ccsgd_on_the_same_draws(exact, runs):
    problem, steps = exact.PROBLEM, 2000
    z, y = problem.draw(np.random.default_rng(0), steps)
    w = z + problem.noise.sample(1, steps)
    run = cv.ccsgd(problem.score, [0, 0, 0], w, y, noise=problem.noise, step_size=exact.SCHEDULE, engine="numpy", rng=2)
    columns = (rows.ravel() for rows in (z, w, problem.noise.conjugate(2, steps)))
    found = runs.advance(np.zeros(3), *columns, exact.SCHEDULE(np.arange(1, steps + 1)))
    np.testing.assert_allclose(found, run.theta, rtol=1e-9)


def test_the_runs_have_the_exact_mean(exact, runs):
    times = [300, 1000]
    errors = runs.simulate(0, 2000, times)
    moments = exact_moments(exact.corrected_gradient(), np.zeros(3), exact.SCHEDULE, times)
    margin = 5 * np.sqrt(np.diagonal(moments.covariance, axis1=1, axis2=2) / len(errors))
    assert (np.abs(errors.mean(axis=0) + exact.OPTIMUM - moments.mean) < margin).all()


@pytest.mark.usefixtures("runs")
def test_the_short_mode_agrees_with_the_published_figures(tmp_path):
    result = CliRunner().invoke(import_module("feature_regression").main, ["--short", "--seed", "3", "--out", tmp_path])
    assert result.exit_code == 0, result.output
    assert "limit law" in (tmp_path / "feature_regression.svg").read_text(encoding="utf-8")
    found, published = (json.loads((at / "feature_regression.json").read_text()) for at in (tmp_path, ROOT / "reports"))
    assert found["exact"]["tr Sigma"] == pytest.approx(25139.2, rel=1e-5)
    curve = found["exact"]["mean squared error"]
    assert curve == pytest.approx(published["exact"]["mean squared error"][: len(curve)])
