import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.method.adapter import Form, Score
from ccsgd_verify.method.engines import choice as engines

THETA0 = np.array([0.1, -0.1, 0.2])
NOISES = {
    "singular": cv.GaussianNoise(cov=0.1 * cv.random_psd(0, 3, 2, family="low_rank")),
    "independent": cv.GaussianNoise(sd={2: 0.3, 0: 0.1}),
    "zero": cv.GaussianNoise(sd=[0, 0, 0]),
    "per row": cv.GaussianNoise(sd=np.linspace(0, 0.4, 180).reshape(60, 3)),
    "uniform": cv.UniformNoise(half_width=[0.4, 0, 0.2]),
    "two point": cv.TwoPointNoise(size=[0.2, 0.1, 0]),
}
OPTIONS = {
    "plain": {},
    "a short last batch": {"m": 3, "batch_size": 7},
    "projected": {"radius": 0.05},
    "projected batches": {"radius": 0.05, "batch_size": 2},
    "one batch": {"batch_size": 10**12},
}


def run(data, engine, score=cv.scores.poisson, **options):
    defaults = {"noise": NOISES["singular"], "step_size": cv.PowerSchedule(0.1, 2, 0.7), "rng": 3}
    return cv.ccsgd(score, THETA0, *data, engine=engine, **defaults | options)


def assert_same(first, second):
    np.testing.assert_allclose([first.theta, first.average], [second.theta, second.average], rtol=0, atol=1e-12)


def test_each_engine_is_the_stated_recursion(engine, data):
    noise, theta, path = NOISES["singular"], THETA0, []
    for t, (w, y, v) in enumerate(zip(*data, noise.conjugate(3, 60), strict=True), start=1):
        q = w + 1j * v
        theta = theta - 0.1 / (t + 2) ** 0.7 * ((np.exp(q @ theta) - y) * q).real
        path.append(theta)
    got = run(data, engine)
    np.testing.assert_allclose([got.theta, got.average], [theta, np.mean(path, axis=0)], rtol=0, atol=1e-13)
    assert np.abs(run(data, engine, rng=4).theta - theta).max() > 1e-6


@pytest.mark.parametrize("engine", ["numpy", "numba"], indirect=True)
class TestAgreementWithTheTextbook:
    @pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
    @pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
    @pytest.mark.parametrize("name", cv.scores.__all__)
    def test_replicates(self, engine, data, noise, options, name):
        stacked = [np.array([part, part[::-1], part]) for part in data]
        options = options | {"noise": noise, "score": getattr(cv.scores, name)}
        assert_same(run(stacked, engine, **options), run(stacked, "textbook", **options))

    @pytest.mark.parametrize(("m", "batch_size"), [(45_000, 2), (2_500, 20)])
    def test_steps_larger_than_a_block(self, engine, data, m, batch_size):
        few = [part[: 2 * batch_size + 1] for part in data]
        options = {"m": m, "batch_size": batch_size, "score": cv.scores.least_squares}
        assert_same(run(few, engine, **options), run(few, "textbook", **options))

    def test_a_step_too_large_to_hold(self, engine, data):
        options = {"m": 12_000, "batch_size": 59, "score": cv.scores.least_squares}
        assert_same(run(data, engine, **options), run(data, "textbook", **options))

    def test_a_large_step_takes_little_memory(self, engine, data):
        run(data, engine)  # loads the engine
        tracemalloc.start()
        run(data, engine, cv.scores.least_squares, m=20_000, batch_size=60)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8e6  # the step's draws are 58 MB


OWN_SCORES = {
    "one row": lambda theta, z, y: (z @ theta - y) * z,
    "a list": lambda theta, z, y: [(z @ theta - y) * value for value in z],
    "a batch": lambda theta, z, y: (z @ theta - y)[:, None] * z,
    "a row or a batch": lambda theta, z, y: (z @ theta - y)[..., None] * z,
    "a theta per row": lambda theta, z, y: np.asfortranarray(((z * theta).sum(-1) - y)[..., None] * z),
    "real values": lambda theta, z, y: (((z * theta).sum(-1) - y)[..., None] * z).real,
    "another answer to a bare row": lambda theta, z, y: (z @ theta - y)[..., None] * z * (z.ndim - 1.5) * 2,
}


def overwriting(score):
    def spoil(*arguments):
        answer = np.array(score(*arguments), copy=True, order="K")
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                argument[...] = np.nan
        return answer

    return spoil


@pytest.mark.parametrize("name", OWN_SCORES)
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("shape", [(24,), (2, 12), (3, 8)], ids=["alone", "few replicates", "many replicates"])
def test_the_numpy_engine_runs_every_form_of_a_score_that_overwrites_its_input(data, name, options, shape, monkeypatch):
    monkeypatch.setattr("ccsgd_verify.method.engines.numpy.MANY_REPLICATES", 3)
    few = data[0][:24].reshape(*shape, 3), data[1][:24].reshape(shape)
    score = OWN_SCORES[name] if name == "a list" else overwriting(OWN_SCORES[name])
    assert_same(
        run(few, "numpy", score, check_bias=False, **options), run(few, "textbook", cv.scores.least_squares, **options)
    )


@pytest.mark.parametrize(
    "noise", [*NOISES.values(), cv.GaussianNoise(cov=np.linspace(0, 0.1, 60)[:, None, None] * cv.random_psd(0, 3, 2))]
)
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("cache_values", [12, 300])  # the first splits the replicates, and a mini-batch's draws
def test_the_numpy_engines_blocks_do_not_change_the_result(data, noise, options, cache_values, monkeypatch):
    stacked, options = [np.array([part, part[::-1], part]) for part in data], options | {"noise": noise}
    expected = run(stacked, "textbook", **options)
    monkeypatch.setattr("ccsgd_verify._util.blocks.CACHE_VALUES", cache_values)
    assert_same(run(stacked, "numpy", **options), expected)


def damping_outliers(theta, z, y):
    """On one bare row it also runs, but damps the first component alone."""
    g = ((z @ theta - y) * z.T).T
    for row in np.flatnonzero(np.asarray(y) > 50):
        g[row] *= 0.01
    return g


@pytest.mark.parametrize("engine", ["numpy", pytest.param("numba", marks=pytest.mark.slow)], indirect=True)
def test_a_score_for_a_batch_keeps_its_meaning_on_rows_that_no_trial_saw(engine, data):
    w, y = (np.concatenate([part] * 20) for part in data)
    y[1190] = 100
    options = {"score": damping_outliers, "check_bias": False}
    assert_same(run((w, y), engine, **options), run((w, y), "textbook", **options))


def test_a_score_that_raises_on_a_diverged_theta_reports_the_divergence(data):
    def score(theta, z, y):
        return (z @ np.asarray_chkfinite(theta) - y) * z

    data[0][17] = 1e200
    with pytest.raises(cv.DivergenceError, match="step 18;"):
        run(data, "numpy", score, check_bias=False)


@pytest.mark.parametrize("batch_size", [1, 2])
@pytest.mark.parametrize("width", [1, 2, 4, "many"])
@pytest.mark.parametrize("replicates", [1, 40])
def test_a_score_that_goes_wrong_in_the_middle_of_a_run_stops_it(data, batch_size, width, replicates):
    data = [np.array([part] * replicates) for part in data]
    data[1][-1, 20] = -1
    with pytest.raises(ValueError, match="invalid literal" if width == "many" else f"{width} values in place of 3"):
        run(
            data,
            "numpy",
            lambda theta, z, y: np.ones(int(width) if y < 0 else 3),
            batch_size=batch_size,
            check_bias=False,
        )


def test_projection_is_about_theta0(engine, data):
    assert np.linalg.norm(run(data, engine, step_size=5, radius=0.01).theta - THETA0) == pytest.approx(0.01)


def test_replicates_have_their_own_draws_and_the_first_is_the_single_run(engine, data):
    many = run([np.array([part, part]) for part in data], engine)
    np.testing.assert_allclose(many.theta[0], run(data, engine).theta, atol=1e-14)
    assert np.abs(many.theta[0] - many.theta[1]).max() > 1e-6


@pytest.mark.parametrize("radius", [None, 1.0])
@pytest.mark.parametrize(("batch_size", "step"), [(1, 18), (5, 4)])
@pytest.mark.parametrize("score", [cv.scores.least_squares, cv.scores.poisson], ids=repr)
def test_divergence_names_the_earliest_step(engine, data, radius, batch_size, step, score):
    w, y = (np.array([part] * 3) for part in data)
    w[0, 40] = w[2, 17] = 1e200
    with pytest.raises(cv.DivergenceError, match=f"step {step};") as caught:
        run((w, y), engine, score, radius=radius, batch_size=batch_size)
    assert caught.value.step == step


def test_least_squares_follows_its_exact_mean(engine, has_mean):
    """With Z ~ N(0, I), E θ_{t+1} − θ* = (1 − η)(E θ_t − θ*), and uncorrected SGD has another limit."""
    noise, truth, rng = cv.GaussianNoise(sd=[1, 0, 0.5]), np.array([1.0, -1, 0.5]), np.random.default_rng(0)
    z = rng.standard_normal((200, 30, 3))
    noisy = z + noise.draw_u(rng, z.shape[:2]), z @ truth
    expected = truth + 0.95**30 * (THETA0 - truth)
    options = {"score": cv.scores.least_squares, "step_size": 0.05}
    assert has_mean(run(noisy, engine, noise=noise, **options).theta, expected)
    assert not has_mean(run(noisy, engine, noise=noise.scaled(0), **options).theta, expected)


@pytest.mark.parametrize("name", ["auto", "textbook", "numpy"])
def test_a_score_instance_is_called_once_a_step_and_never_probed(name, data, monkeypatch):
    monkeypatch.setattr(engines, "COMPILING", 0)
    monkeypatch.setattr(engines, "_numba", lambda *_: pytest.fail("It was handed to numba."))
    calls = []

    def record(theta, q, y):
        calls.append(q.copy())
        return q

    run(data, name, Score(record, Form.BATCH, 3), m=2)
    np.testing.assert_array_equal(np.real(calls), np.stack([data[0], data[0]], axis=1))


def test_without_numba_auto_works_and_asking_for_it_says_how_to_install_it(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.delitem(sys.modules, "ccsgd_verify.method.engines.numba.engine", raising=False)
    monkeypatch.setattr(engines, "LOADING", 0)
    np.testing.assert_array_equal(run(data, "auto").theta, run(data, "numpy").theta)
    with pytest.raises(ImportError, match=r"pip install .\.\[fast\]"):
        run(data, "numba")


def test_a_short_run_does_not_import_numba():
    code = (
        "import sys, ccsgd_verify as cv;"
        "cv.ccsgd(cv.scores.poisson, [0], [[1]], [1], noise=cv.GaussianNoise(sd=[1]), step_size=1, rng=0);"
        "print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
