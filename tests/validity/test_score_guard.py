from functools import partial

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.validity import score_guard

NOISE = cv.GaussianNoise(sd=[0.5])
LAWS = {
    "gaussian": NOISE,
    "uniform": cv.UniformNoise(half_width=[0.87]),
    "two_point": cv.TwoPointNoise(size=[0.5]),
    "per_row": cv.GaussianNoise(sd=np.linspace(0.3, 0.7, 2000)[:, None]),
}
any_law = pytest.mark.parametrize("noise", LAWS.values(), ids=LAWS)


@pytest.fixture(autouse=True)
def _forget_earlier_tests():
    score_guard._known_scores.cache_clear()


def linear(theta, z, y):
    return (z @ theta - y)[:, None] * z


def dropping(theta, z, y):
    return linear(theta, z.real, y)


def huber(theta, z, y, width=1.0):
    return np.clip(z @ theta - y, -width, width)[:, None] * z


def simulate(slope=2, n=2000, noise=NOISE, binary=False):
    rng = np.random.default_rng(0)
    z = rng.standard_normal((n, 1))
    index = slope * z[:, 0]
    y = 1.0 * (index > rng.logistic(size=n)) if binary else rng.normal(index)
    return z + noise.sample(rng, n), y


def correct(score, theta, w, y, noise=NOISE, **options):
    return cv.corrected_score(score, np.atleast_1d(theta), w, y, noise=noise, **{"rng": 0} | options)


def run(score, theta0, *data, noise=NOISE, **options):
    defaults = {"step_size": cv.PowerSchedule(1, 10), "batch_size": 20, "engine": "numpy", "rng": 0}
    return cv.ccsgd(score, np.atleast_1d(theta0), *data, noise=noise, **defaults | options)


FAULTS = {
    "real part": (dropping, "drops the imaginary"),
    "cast": (lambda t, z, y: linear(t, z.astype(float), y), "drops the imaginary"),
    "single precision": (lambda t, z, y: dropping(t, z, y).astype("f4"), "drops the imaginary"),
    "vecdot": (lambda t, z, y: (np.vecdot(z, t) - y)[..., None] * z, "conjugates.*np.vecdot"),
    "vdot, for one row": (lambda t, z, y: (np.vdot(z, t) - y) * z, "conjugates"),
    "abs": (lambda t, z, y: t - np.abs(z), "conjugates"),
    "huber": (huber, "(kink|jump)"),
    "quantile": (lambda t, z, y: np.sign((z @ t - y).real)[:, None] * z, "jump"),
    "root": (lambda t, z, y: (t * np.sqrt(z - 1 + 0j) ** 3 - 1) * z, "branch"),
    "logistic": (lambda t, z, y: cv.scores.logistic(2 * t, z, y > 0), "pole"),
    "tanh": (lambda t, z, y: ((np.tanh(z @ t) - y) / np.cosh(z @ t) ** 2)[:, None] * z, "pole"),
}


@any_law
@pytest.mark.parametrize(("score", "cause"), FAULTS.values(), ids=FAULTS)
@pytest.mark.parametrize("call", [correct, run])
def test_a_biased_score_is_refused_with_its_cause(call, score, cause, noise):
    with pytest.raises(ValueError, match=f"{cause}.*check_bias=False"):
        call(score, 2, *simulate(noise=noise), noise=noise)


def test_a_fault_that_cancels_at_zero_is_refused_before_the_run():
    with pytest.raises(ValueError, match="next to the start"):
        run(dropping, 0, *simulate())


def test_without_the_check_the_dropped_imaginary_part_attenuates_the_slope():
    slope = run(dropping, 0, *simulate(n=40_000), check_bias=False).theta
    assert slope == pytest.approx(2 / 1.25, abs=0.05)


@pytest.mark.parametrize("given", ["array", "chunks", "replicates"])
@pytest.mark.parametrize("slope", [1, 4])
def test_logistic_regression_is_judged_at_its_result(slope, given, monkeypatch):
    monkeypatch.setattr("ccsgd_verify.method.data_pieces.PIECE_VALUES", 3000)
    w, y = simulate(slope, 40_000, binary=True)
    data = {
        "array": (w, y),
        "chunks": (zip(np.split(w, 50), np.split(y, 50), strict=True),),
        "replicates": (w.reshape(4, -1, 1), y.reshape(4, -1)),
    }[given]
    fitted = partial(run, cv.scores.logistic, 0, *data, step_size=cv.PowerSchedule(20, 20))
    if slope == 1:
        assert fitted().theta == pytest.approx(1, abs=0.25)
    else:
        with pytest.raises(ValueError, match=r"at the result.*pole"):
            fitted()


def test_the_rows_of_every_piece_count_at_the_result(monkeypatch):
    monkeypatch.setattr("ccsgd_verify.method.data_pieces.PIECE_VALUES", 1000)
    w, y = simulate(n=20_000)
    middle = np.abs(np.arange(len(w)) - 10_000) < 4000
    noise = cv.GaussianNoise(sd=0.5 * middle[:, None])
    with pytest.raises(ValueError, match=r"at the result.*drops"):
        run(dropping, 2, w, y, noise=noise)


def test_a_bias_in_the_slope_of_a_year_is_not_lost_beside_the_intercept():
    w, y = simulate()
    with pytest.raises(ValueError, match="drops"):
        correct(dropping, [-4000, 2], np.c_[np.ones(len(w)), w + 2000], y, cv.GaussianNoise(sd=[0, 0.5]))


def test_a_bias_that_is_spread_over_many_slopes_is_found():
    rng, dim = np.random.default_rng(0), 1000
    theta, z = np.full(dim, 2 / dim**0.5), rng.standard_normal((1000, dim))
    y = 1.0 * (z @ theta > rng.logistic(size=len(z)))

    def at(sd_of_the_index):
        noise = cv.GaussianNoise(sd=np.full(dim, sd_of_the_index / 2))
        return correct(cv.scores.logistic, theta, z + noise.sample(rng, len(z)), y, noise)

    assert np.isfinite(at(0.5)).all()
    with pytest.raises(ValueError, match=r"matters.*pole"):
        at(1.2)


def test_a_score_that_refuses_far_points_is_judged_on_the_others():
    def guarded(score, theta, z, y):
        assert np.abs(z).max() < 5
        return score(theta, z, y)

    w, y = (part[:50] for part in simulate())
    correct(partial(guarded, linear), 2, w, y)
    with pytest.raises(ValueError, match="drops"):
        correct(partial(guarded, dropping), 2, w, y)


def single(array):
    return array.astype("c8" if array.dtype.kind == "c" else "f4")


ENTIRE = {
    "linear": linear,
    "poisson": lambda t, z, y: (np.exp(z @ t) - y)[:, None] * z,
    "sinc": lambda t, z, y: np.sin(z * t) / z,
    "bell": lambda t, z, y: t - np.exp(-((z * t) ** 2)),
    "power 31": lambda t, z, y: t * z**31,
    "power 101": lambda t, z, y: t * z**101,
    "single": lambda t, z, y: linear(single(t), single(z), single(y)),
    "single inside": lambda t, z, y: linear(t, single(z), y),
    "cancelling": lambda t, z, y: (z + 1e7) ** 2 - 1e14 - 2e7 * z - t,
    "cancelling in single": lambda t, z, y: (single(z) + 1e3) ** 2 - 1e6 - 2e3 * single(z) - t,
    "absorbed by θ": lambda t, z, y: np.sin(1e17 * t + z),
}


# These have no mean: sin θz under uniform noise once θ > π/b, and exp(−θ²z²) under it or once θ² sd² > 1/2.
NO_MEAN = {("sinc", 5), ("bell", 5), ("bell", 300)}


@pytest.mark.parametrize(("name", "score"), ENTIRE.items(), ids=ENTIRE)
@pytest.mark.parametrize("origin", [0, 1e6, 1.7e9])
def test_an_entire_score_that_has_a_mean_is_never_refused_and_keeps_its_values(name, score, origin):
    w, y = simulate(n=3)
    for theta, noise in [(1, NOISE.scaled(0.02)), (1, NOISE), (5, LAWS["uniform"]), (300, NOISE.scaled(6))]:
        overflows_everywhere = name == "sinc" and theta == 300  # and is not proved, so nothing shows it to be sound
        if (name, theta) in NO_MEAN or overflows_everywhere:
            continue
        with np.errstate(all="ignore"):
            checked = correct(score, theta, w + origin, y, noise)
            np.testing.assert_array_equal(checked, correct(score, theta, w + origin, y, noise, check_bias=False))


@any_law
def test_a_negligible_bias_is_let_through(noise):
    # At a slope of 1 the two-point law leaves 0.09 standard errors, which is too near the rule to call.
    correct(cv.scores.logistic, 0.7, *simulate(0.7, noise=noise, binary=True), noise)


@any_law
def test_a_dropped_imaginary_part_is_refused_however_small_the_noise(noise):
    with pytest.raises(ValueError, match="drops"):
        correct(dropping, 2, *simulate(noise=noise), noise.scaled(0.01))


@pytest.mark.parametrize("call", [correct, lambda *given, **options: run(*given, **options).theta])
def test_the_check_leaves_the_callers_stream_and_result_alone(call):
    outcomes = []
    for check_bias in (True, False):
        rng = np.random.default_rng(1)
        result = call(cv.scores.logistic, 1.5, *simulate(1.5, binary=True), rng=rng, check_bias=check_bias)
        outcomes.append((result, rng.random()))
    np.testing.assert_equal(*outcomes)


@pytest.mark.parametrize("call", [correct, partial(run, step_size=0.01)])
def test_repeated_small_calls_seldom_repeat_the_check(call):
    w, y = simulate(n=4000)

    def points_asked(check_bias):
        asked = []
        for rows in np.split(np.arange(4000), 500):
            call(lambda t, z, y: asked.append(len(z)) or linear(t, z, y), 2, w[rows], y[rows], check_bias=check_bias)
        return sum(asked)

    one_check = 32 * 32
    assert points_asked(True) - points_asked(False) < 500 * one_check / 20


def test_what_was_sound_is_checked_again_when_theta_or_the_noise_grows():
    w, y = simulate(1, 32, binary=True)
    correct(cv.scores.logistic, 1, w, y)
    with pytest.raises(ValueError, match="pole"):
        correct(cv.scores.logistic, 3, w, y)
    with pytest.raises(ValueError, match="pole"):
        correct(cv.scores.logistic, 1, w, y, NOISE.scaled(3))
    with pytest.raises(ValueError, match=r"θ = \((1\.[89]|2).*pole"):  # noqa: PT012
        for theta in np.linspace(1, 3, 100):
            correct(cv.scores.logistic, theta, w, y)


def test_what_was_sound_is_checked_again_when_the_score_or_the_data_change():
    def score(theta, z, y):
        return huber(theta, z, y, width)

    w, y = simulate(n=200)
    width = 100
    correct(score, 2, w, y)
    with pytest.raises(ValueError, match="kink"):
        correct(score, 2, w + 50, y)
    width = 1
    with pytest.raises(ValueError, match="kink"):
        correct(score, 2, w, y)


def test_a_faint_conjugate_is_refused_and_a_distant_guard_that_uses_abs_is_not():
    w, y = simulate()
    with pytest.raises(ValueError, match="conjugates"):
        correct(lambda t, z, y: linear(t, z, y) + 1e-9 * np.abs(z) ** 2, 2, w, y)
    assert np.isfinite(correct(lambda t, z, y: linear(t, np.where(np.abs(z) < 6.5, z, 0), y), 2, w, y)).all()


def test_a_change_on_one_rare_row_is_seen():
    w, y = simulate()

    def dropping_beyond(limit):
        return lambda theta, z, y: linear(theta, np.where(y[:, None] >= limit, z.real, z), y)

    correct(dropping_beyond(np.inf), 2, w, y)
    with pytest.raises(ValueError, match="drops"):
        correct(dropping_beyond(y.max()), 2, w, y)


def test_only_true_or_false_sets_the_check():
    with pytest.raises(TypeError, match="check_bias must be True or False"):
        correct(linear, 2, *simulate(), check_bias="no")


@pytest.mark.parametrize("noise", [cv.UniformNoise(half_width=[0.5]), cv.TwoPointNoise(size=[0.5])])
def test_bounded_noise_is_judged_only_where_it_reaches(noise):
    def mean_log(nearest):
        z = np.random.default_rng(0).uniform(nearest, 1.5, (20_000, 1))
        corrected = correct(lambda t, z: np.log(z) - t, 1, z + noise.sample(1, len(z)), None, noise)
        return corrected.mean() + 1, corrected.std() / len(z) ** 0.5, np.log(z).mean()

    mean, error, clean = mean_log(0.6)
    assert abs(mean - clean) < 5 * error
    with pytest.raises(ValueError, match=r"matters.*domain"):
        mean_log(0.1)


@pytest.mark.parametrize(
    ("function", "noise", "limit"),
    [
        (lambda z: np.exp(-(z**2) / 2), NOISE, 1 / 0.5),  # no mean once the bandwidth is under the noise's sd
        (np.cos, cv.UniformNoise(half_width=[0.6]), np.pi / 0.6),
    ],
)
def test_an_entire_score_without_a_mean_is_refused(function, noise, limit):
    w, _ = simulate(noise=noise)
    assert np.isfinite(correct(lambda t, z: t - function(0.6 * limit * z), 0, w, None, noise)).all()
    with pytest.raises(ValueError, match="has no mean"):
        correct(lambda t, z: t - function(1.3 * limit * z), 0, w, None, noise)


def test_steep_exponential_growth_has_a_mean():
    w, _ = simulate()
    assert np.isfinite(correct(lambda t, z: t - np.exp(16 * z), 0, w, None)).all()


def test_a_fault_in_a_small_group_or_on_the_noisiest_rows_is_found():
    w, y = simulate(n=15_000, binary=True)
    small = np.random.default_rng(1).random((len(w), 1)) < 0.03

    def by_group(theta, z, y):
        in_group = y[:, 1:]
        return np.hstack([linear(theta[:1], z, y[:, 0]), in_group * dropping(theta[1:], z, y[:, 0])])

    with pytest.raises(ValueError, match="imaginary part"):
        correct(by_group, [2, 2], w, np.column_stack([y, small]))
    with pytest.raises(ValueError, match="pole"):
        correct(cv.scores.logistic, 3, w, y, cv.GaussianNoise(sd=np.where(small, 2, 0.05)))
