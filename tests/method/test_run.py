"""The path of a pass, and its intervals."""

import pickle
from importlib.util import find_spec

import numpy as np
import pytest

import ccsgd_verify as cv

ENGINES = ["textbook", "numpy", *(["numba"] if find_spec("numba") else [])]
NOISE = cv.GaussianNoise(sd=[0.5, 0])


def running_mean(w, **options):
    """With steps 1/t and the score θ − z, θ is the mean of the rows so far."""
    noise, steps = cv.GaussianNoise(sd=[0]), cv.PowerSchedule(1)
    return cv.ccsgd(lambda theta, z: theta - z, [0], w, noise=noise, step_size=steps, rng=0, **options)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("n", "checkpoints"), [(1, 1), (100, 100), (101, 51), (1600, 100), (1607, 51)])
def test_the_path_is_that_of_the_closed_form(engine, n, checkpoints):
    w = np.random.default_rng(0).standard_normal((2, n, 1))
    run, means = running_mean(w, engine=engine), w.cumsum(axis=1) / np.arange(1, n + 1)[:, None]
    assert run.path.shape == (2, checkpoints, 1)
    assert run.steps[-1] == n
    np.testing.assert_allclose(run.path, means[:, run.steps - 1], atol=1e-12)
    np.testing.assert_allclose(run.average, means.mean(axis=1), atol=1e-12)


@pytest.mark.parametrize("engine", ENGINES[1:])
def test_a_stream_of_many_pieces_has_the_path_and_the_intervals_of_one_piece(engine):
    w = np.random.default_rng(0).standard_normal((21_000, 300))
    noise, steps = cv.GaussianNoise(sd=np.zeros(300)), cv.PowerSchedule(1, power=0.6)

    def run(data, noise):
        return cv.ccsgd(lambda theta, z: theta - z[:1], [0], data, noise=noise, step_size=steps, engine=engine, rng=0)

    whole, streamed = run(w[:, :1], cv.GaussianNoise(sd=[0])), run(iter(np.array_split(w, 13)), noise)
    np.testing.assert_array_equal(streamed.steps, whole.steps)
    np.testing.assert_allclose(streamed.path, whole.path)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(streamed)).conf_int(), whole.conf_int())
    assert whole.conf_int().shape == (1, 2)


def coverage(step_size, declared=NOISE, alpha=0.05):
    rng, truth = np.random.default_rng(0), np.array([1, -0.5])
    z = rng.standard_normal((2000, 2000, 2), np.float32)
    w, y = z + NOISE.draw_u(rng, z.shape[:2]), z @ truth + rng.standard_normal(z.shape[:2])
    run = cv.ccsgd(cv.scores.least_squares, [0, 0], w, y, noise=declared, step_size=step_size, batch_size=4, rng=rng)
    low, high = np.moveaxis(run.conf_int(alpha), -1, 0)
    return ((low < truth) & (truth < high)).mean(axis=0)


def test_the_intervals_cover_and_do_not_without_the_correction():
    steps = cv.PowerSchedule(1.5, offset=20, power=0.6)
    assert coverage(steps) == pytest.approx(0.95, abs=0.03)  # the Monte Carlo error is 0.005
    assert coverage(steps, declared=cv.GaussianNoise(sd=[0, 0]))[0] < 0.5


def test_a_run_that_has_not_settled_gets_wide_intervals():
    assert coverage(cv.PowerSchedule(0.3, offset=5)).min() > 0.92


def test_a_short_run_and_a_bad_level_are_refused():
    with pytest.raises(ValueError, match="at least 100 steps, but this one has 99"):
        running_mean(np.ones((99, 1))).conf_int()
    with pytest.raises(ValueError, match="alpha must be below 1"):
        running_mean(np.ones((200, 1))).conf_int(95)


def test_a_run_prints_its_estimates_and_not_its_path():
    noise = cv.GaussianNoise(sd=[0])
    run = cv.ccsgd(lambda theta, z: theta - z, [0], np.full((200, 1), 2.0), noise=noise, step_size=1, rng=0)
    assert repr(run) == "Run(theta=array([2.]), average=array([2.]))"
