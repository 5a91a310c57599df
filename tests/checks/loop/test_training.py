"""Audits of NumPy training loops: each mistake is named, and sound loops pass however they are written."""

from functools import partial

import numpy as np
import pytest
from scipy import optimize

import ccsgd_verify as cv
from ccsgd_verify.calibration.training_loops import SOUND_TRAINING, TRAINING_FAULTS
from ccsgd_verify.checks.loop.training.arms import AS_WRITTEN, ThreeArms
from ccsgd_verify.checks.loop.training.runs import WatchedTraining
from ccsgd_verify.checks.loop.training.share import ShareLeft

RNG = np.random.default_rng(0)
Z = [1, -2] + RNG.standard_normal((3000, 2)) @ [[1, 0.5], [0, 2]]
Y = Z @ [1, -0.5] + RNG.standard_normal(3000)
NOISE = cv.GaussianNoise(sd=[0.6, 0.8])


def squared_error(theta, z, y):
    return (z @ theta - y) ** 2 / 2


def problem_with(noise=NOISE, score=cv.scores.least_squares):
    return cv.Problem.from_data(score, Z, Y, noise=noise, loss=squared_error)


def audit(train, problem=None, checks=None):
    return cv.verify(cv.Training(train, problem or problem_with()), checks=checks, effort="quick")


def sgd(gradient, step=0.05):
    """``gradient(score, theta, w, y, rows, rng)`` has a row for each of ``rows``."""

    def train(score, w, y, seed):
        rng, theta = np.random.default_rng(seed), np.zeros(2)
        for rows in np.split(rng.permutation(len(w)), 60):
            theta = theta - step * gradient(score, theta, w, y, rows, rng).real.mean(axis=0)
        return theta

    return train


def by_the_library(noise, step=0.05):
    def gradient(score, theta, w, y, rows, rng):
        return cv.corrected_score(score, theta, w[rows], y[rows], noise=noise.rows(rows), m=2, rng=rng)

    return sgd(gradient, step)


def plain(score, theta, w, y, rows, rng):
    return score(theta, w[rows] + 1j * NOISE.conjugate(rng, len(rows)), y[rows])


def antithetic(score, theta, w, y, rows, rng):
    v = NOISE.conjugate(rng, len(rows))
    return (score(theta, w[rows] + 1j * v, y[rows]) + score(theta, w[rows] - 1j * v, y[rows])) / 2


def with_logging(score, theta, w, y, rows, rng):
    np.linalg.norm(score(theta, w[:10], y[:10]))
    return plain(score, theta, w, y, rows, rng)


def whitened(score, w, y, seed):
    whitener = np.linalg.inv(np.linalg.cholesky(np.cov(w.T))).T
    noise = cv.GaussianNoise(cov=whitener.T @ NOISE.cov @ whitener)
    return by_the_library(noise, 0.15)(score, (w - w.mean(axis=0)) @ whitener, y - y.mean(), seed)


def split_and_converted_back(score, w, y, seed):
    kept = np.argsort(Z[:, 0])[:2400]  # as the early rows of a trend are
    scale = w[kept].std(axis=0)
    return by_the_library(cv.GaussianNoise(sd=NOISE.sd / scale))(score, w[kept] / scale, y[kept], seed) / scale


def v_from_a_pool(score, w, y, seed):
    pool = NOISE.conjugate(seed, 1000)
    return sgd(lambda score, theta, w, y, rows, rng: score(theta, w[rows] + 1j * rng.choice(pool, 50), y[rows]))(
        score, w, y, seed
    )


def with_ccsgd(score, w, y, seed):
    return cv.ccsgd(score, np.zeros(2), w, y, noise=NOISE, step_size=0.05, batch_size=50, rng=seed).theta


def v_drawn_once(score, w, y, seed):
    q = w + 1j * NOISE.conjugate(seed, len(w))
    twice = np.tile(q, (2, 1)), np.tile(y, 2)
    return sgd(lambda score, theta, q, y, rows, rng: score(theta, q[rows], y[rows]))(score, *twice, seed)


def with_validation(*, v_size=1):
    """Keeps the θ that is best on 600 rows with a fixed V."""

    def train(score, w, y, seed):
        rng, theta = np.random.default_rng(seed), np.zeros(2)
        held_out = w[2400:] + 1j * v_size * NOISE.conjugate(0, 600)
        best, least = None, np.inf
        for step, rows in enumerate(np.split(rng.permutation(2400), 60)):
            theta = theta - 0.05 * plain(score, theta, w, y, rows, rng).real.mean(axis=0)
            if step % 10 == 9:
                gradient = np.mean([score(theta, held_out[k::2], y[2400 + k :: 2]).real for k in (0, 1)], axis=(0, 1))
                if (size := np.linalg.norm(gradient)) < least:
                    best, least = theta, size
        return best

    return train


@pytest.mark.parametrize("name", TRAINING_FAULTS)
def test_a_catalogued_mistake_is_named(name):
    fault = TRAINING_FAULTS[name]
    results = cv.verify(fault.make(True), checks=fault.check, effort="quick").results
    (result,) = (result for result in results if result.check == fault.check)
    assert result.verdict == fault.verdict, result.message
    assert fault.words in result.message


@pytest.mark.slow
@pytest.mark.parametrize("name", SOUND_TRAINING)
def test_its_sound_twin_passes(name):
    report = cv.verify(SOUND_TRAINING[name](), effort="quick")
    assert report.verdict == "pass", str(report)


@pytest.mark.parametrize("train", [sgd(antithetic), sgd(with_logging), whitened, split_and_converted_back, with_ccsgd])
def test_a_sound_loop_passes(train):
    report = audit(train)
    assert [result.verdict for result in report.results] == ["pass"] * 3, str(report)


@pytest.mark.parametrize(("v_size", "passes"), [(0, False), (1, True)], ids=["on real rows", "with a fixed V"])
def test_only_a_corrected_validation_loss_may_choose_the_result(v_size, passes):
    report = audit(with_validation(v_size=v_size))
    assert [result.verdict == "pass" for result in report.results] == [True, True, passes], str(report)


def test_a_fixed_v_that_serves_one_last_evaluation_is_not_counted_again_in_every_run():
    def train(score, w, y, seed):
        theta = sgd(plain)(score, w[:600], y[:600], seed)
        score(theta, w[600:900] + 1j * NOISE.conjugate(0, 300), y[600:900])
        return theta

    result = audit(train, checks="sampler").results[-1]
    assert result.verdict == "pass", result.message
    assert result.evidence["draws"] % 600 == 0


def newton(mean_score, theta):
    return theta - np.linalg.solve(optimize.approx_fprime(theta, mean_score, 1e-5), mean_score(theta))


def least_norm(method):
    return lambda mean_score, theta: (
        optimize.minimize(lambda at: mean_score(at) @ mean_score(at), theta, method=method).x
    )


def log_along_a_line(mean_score, theta):
    for share in np.linspace(0, 2, 9):
        mean_score(share * theta)
    return theta


FINISHES = {
    "Newton": newton,
    "a root finder": lambda mean_score, theta: optimize.root(mean_score, theta).x,
    "BFGS on the norm": least_norm("BFGS"),
    "Nelder-Mead on the norm": least_norm("Nelder-Mead"),
    "only a log": log_along_a_line,
}


@pytest.mark.parametrize("finish", FINISHES)
@pytest.mark.parametrize("v_size", [0, 0.5], ids=["on real rows", "with too small a V"])
def test_a_solver_that_finishes_the_training_is_judged_by_where_it_ends(finish, v_size):
    def train(score, w, y, seed):
        halves = [(w[k::2] + 1j * v_size * NOISE.conjugate(seed + k, len(w) // 2), y[k::2]) for k in (0, 1)]
        theta = sgd(plain)(score, w, y, seed)
        return FINISHES[finish](lambda at: sum(score(at, *half).real.mean(axis=0) for half in halves), theta)

    report = audit(train)
    assert report.verdict == ("pass" if finish == "only a log" else "fail"), str(report)


def test_a_fixed_v_for_validation_hides_no_fault_in_the_other_draws():
    half_the_sd = problem_with(cv.GaussianNoise(sd=2 * NOISE.sd))
    result = audit(with_validation(), half_the_sd, "sampler").results[-1]
    assert (result.verdict, result.estimate) == ("fail", pytest.approx(0.25 - 1, abs=0.05))


def test_a_v_that_only_the_validation_gets_is_no_correction():
    def gradient(score, theta, w, y, rows, rng):
        score(theta, w[:50] + 1j * NOISE.conjugate(0, 50), y[:50])
        score(theta, w[50:99] + 1j * NOISE.conjugate(1, 49), y[50:99])
        return score(theta, w[rows], y[rows])

    assert audit(sgd(gradient)).verdict == "fail"


def test_steps_without_v_are_counted_and_leave_their_share_of_the_bias():
    def gradient(score, theta, w, y, rows, rng):
        return plain(score, theta, w, y, rows, rng) if rng.random() < 0.4 else score(theta, w[rows], y[rows])

    wiring, _, convergence = audit(sgd(gradient)).results
    assert "of 60 calls, and no V in the others" in wiring.message
    assert (convergence.verdict, convergence.cause) == ("fail", "the bias is not removed")


@pytest.mark.parametrize(
    "noise",
    [
        cv.UniformNoise(half_width=[1, 0]),
        cv.TwoPointNoise(size=[0.5, 0.5]),
        cv.GaussianNoise(cov=[[0.25, 0.25], [0.25, 0.25]]),
        cv.GaussianNoise(sd=np.outer(np.arange(3000) % 3, [0.4, 0.2])),
    ],
)
def test_v_is_held_to_the_problems_own_noise(noise):
    assert audit(by_the_library(noise), problem_with(noise)).verdict == "pass"
    sd = np.sqrt(np.diagonal(noise.cov, axis1=-2, axis2=-1).reshape(-1, 2).mean(axis=0))
    same_variances = by_the_library(cv.GaussianNoise(sd=sd))
    assert audit(same_variances, problem_with(noise), "sampler").verdict_of("sampler") == "fail"


@pytest.mark.parametrize(
    ("train", "cause", "words"),
    [
        (v_from_a_pool, "V is reused", "3,000 draws"),
        (v_drawn_once, "V is reused", "6,000 draws, 3,000"),
        (lambda score, w, y, seed: sgd(plain)(score, w, y, 7), "V is reused", "fixed seed"),
        (lambda score, w, y, seed: sgd(plain)(score, w, y[::-1], seed), "responses out of step", ""),
        (lambda score, w, y, seed: None, "", "returned None"),
        (lambda score, w, y, seed: 1 / 0, "the loop raised", "ZeroDivisionError"),
        (lambda score, w, y, seed: len(seed), "the loop raised", "TypeError"),
    ],
)
def test_another_mistake_is_named(train, cause, words):
    failures = [result for result in audit(train).results if result.verdict == "fail"]
    assert any(result.cause == cause and words in result.message for result in failures), failures


def test_a_wrong_shape_with_the_right_variance_is_not_put_down_to_the_covariance():
    uniform = by_the_library(cv.UniformNoise(half_width=[3**0.5 * 0.6, 0]))
    result = audit(uniform, problem_with(cv.GaussianNoise(sd=[0.6, 0])), "sampler").results[-1]
    assert (result.verdict, result.cause) == ("fail", "wrong law of V")


@pytest.mark.parametrize(("unit", "sd", "cause"), [(2, 1, "Ω not rescaled"), (1, 0.5**0.5, "wrong covariance")])
def test_a_mistake_is_named_from_few_draws_of_many_columns(unit, sd, cause):
    z = np.random.default_rng(0).standard_normal((600, 150))

    def train(score, w, y, seed):
        v = np.random.default_rng(seed).normal(0, sd, w.shape)
        return -0.01 * score(np.zeros(150), w / unit + 1j * v, y).real.mean(axis=0)

    problem = cv.Problem.from_data(cv.scores.least_squares, z, z[:, 0], noise=cv.GaussianNoise(sd=np.ones(150)))
    result = audit(train, problem, "sampler").results[-1]
    assert (result.verdict, result.cause) == ("fail", cause)


@pytest.mark.parametrize("train", [sgd(plain, step=0), sgd(plain, step=1e6), lambda score, w, y, seed: np.zeros(2)])
def test_a_loop_that_learns_nothing_does_not_pass(train):
    assert audit(train).verdict == "inconclusive"


@pytest.mark.parametrize(("is_complex", "verdict"), [(False, "inconclusive"), (True, "fail")])
def test_whitening_some_of_the_rows_is_not_taken_for_a_complex_randn(is_complex, verdict):
    """Two like columns share their error, so whitening halves V's variance beside theirs."""
    rng = np.random.default_rng(0)
    z = rng.standard_normal((3000, 1)) + 0.2 * rng.standard_normal((3000, 2))
    noise = cv.GaussianNoise(cov=np.full((2, 2), 0.25))

    def gradient(whitener, score, theta, w, y, rows, rng):
        shift = 1j * noise.conjugate(rng, len(rows))
        if is_complex:
            shift = (shift + noise.sample(rng, len(rows))) / 2**0.5
        return score(theta, (w[rows] + shift) @ whitener, y[rows])

    def train(score, w, y, seed):
        variances, axes = np.linalg.eigh(np.cov(w[:2400].T))
        return sgd(partial(gradient, axes / variances**0.5))(score, w[:2400], y[:2400], seed)

    report = audit(train, cv.Problem.from_data(cv.scores.least_squares, z, z.sum(axis=1), noise=noise))
    assert report.verdict == verdict, str(report)
    assert ("of its due variance" in str(report)) == is_complex


def test_a_loop_that_adds_v_only_to_its_final_evaluation_makes_no_correction():
    def train(score, w, y, seed):
        theta = sgd(lambda score, theta, w, y, rows, rng: score(theta, w[rows], y[rows]))(score, w, y, seed)
        score(theta, w + 1j * NOISE.conjugate(seed + 1, len(w)), y)
        return theta

    report = audit(train)
    assert report.verdict == "fail"
    assert "removes 0% of the bias" in report.results[-1].message


def test_an_exception_is_given_its_line_and_the_row_that_it_quotes_is_not_stored():
    def train(score, w, y, seed):
        raise ValueError(f"cannot use {y[0]:.6f}")

    report = audit(train)
    result, stored = report.results[0], report.as_stored().results[0]
    assert stored.locations[0].file == "test_training.py"
    assert "cannot use" in result.message
    assert f"{abs(Y[0]):.6f}" not in stored.message


def test_the_three_clean_losses_are_those_of_theory():
    """With Z standard normal and Y = 2Z, noise of variance 1 halves the slope, for a loss of 1/2."""

    def sample(rng, n):
        z = rng.standard_normal((n, 1))
        return z, 2 * z[:, 0]

    def train(score, w, y, seed):
        steps = cv.PowerSchedule(1, offset=1)
        return cv.ccsgd(score, [0], w, y, noise=noise, step_size=steps, batch_size=64, rng=seed).theta

    noise = cv.GaussianNoise(sd=[1])
    for loss, at_start in ((squared_error, 0), (None, 2)):
        problem = cv.Problem(cv.scores.least_squares, dim=1, sample=sample, noise=noise, loss=loss)
        evidence = audit(train, problem, "convergence").results[-1].evidence
        losses = [evidence[f"clean loss, {arm}"] + at_start for arm in ("clean rows", "uncorrected", "as written")]
        assert losses == pytest.approx([0, 0.5, 0], abs=0.13)  # 6 standard errors of the mean of 16,384 losses


@pytest.mark.parametrize("variance", [0, 0.5, 1, 1.3])
@pytest.mark.parametrize("units", ["as given", "standardised", "converted back"])
def test_the_share_that_is_left_is_that_of_theory(variance, units):
    """With reliability 1/2 and V of this variance, the slope tends to 1 / (2 − variance), and to 1/2 without V."""
    z = np.random.default_rng(0).standard_normal((4096, 1))
    z /= np.sqrt(np.mean(z**2))

    def train(score, w, y, seed):
        scale = 1 if units == "as given" else w.std()
        q = (w + 1j * np.random.default_rng(seed).normal(0, variance**0.5 or 1e-6, w.shape)) / scale
        at_zero, at_one = (score(np.array([theta]), q, y).real.mean(axis=0) for theta in (0.0, 1.0))
        return at_zero / (at_zero - at_one) / (scale if units == "converted back" else 1)

    noise = cv.GaussianNoise(sd=[1])
    training = cv.Training(train, cv.Problem.from_data(cv.scores.least_squares, z, z[:, 0], noise=noise))
    rng = np.random.default_rng(1)
    arms = ThreeArms(WatchedTraining.of(training, rng), rng)
    low, high = arms.share_left(AS_WRITTEN, 24).interval(1e-7)
    assert low - 0.01 < 2 - 2 / (2 - variance) < high + 0.01  # the ratio of two sample moments is biased by 1 / n
    assert high - low < 0.4 * (1 + abs(low))


def test_the_interval_for_the_share_holds_its_level_when_chance_dwarfs_the_bias():
    rng, misses = np.random.default_rng(0), 0
    for _ in range(2000):
        clean, uncorrected, written = rng.normal(size=(3, 12, 30)) + np.reshape([0, 1, 0.25], (3, 1, 1))
        low, high = ShareLeft.of(clean, uncorrected, written).interval(0.05)
        misses += not low < 0.25 < high
    assert 30 < misses < 280  # at most 200 ± 13 are due: the jackknife is conservative


def test_a_loop_that_collapses_in_some_runs_fails_and_a_pass_says_what_it_could_miss():
    def sometimes_ruined(share):
        def train(score, w, y, seed):
            theta = sgd(plain)(score, w, y, seed)
            has_v = np.iscomplex(score(theta, w[:1] + 1j * NOISE.conjugate(seed + 1, 1), y[:1])).any()
            return theta * (3 if has_v and np.random.default_rng([seed, 1]).random() < share else 1)

        return train

    ruined, sound = (audit(sometimes_ruined(share), checks="convergence").results[-1] for share in (0.5, 0))
    assert (ruined.verdict, ruined.cause) == ("fail", "the loop collapses")
    seeds = sound.evidence["seeds as written"]
    assert seeds >= 20
    rate = 1 - 0.05 ** (1 / seeds)
    assert f"None of {seeds} runs collapsed, so with 95% confidence fewer than {rate:.0%}" in sound.message


@pytest.mark.parametrize(("v_size", "verdict"), [(1, "pass"), (0.5, "fail")])
def test_inputs_that_are_not_recognised_are_left_to_the_outcome(v_size, verdict):
    def jittered(score, theta, w, y, rows, rng):
        shift = rng.normal(0, 0.1, (len(rows), 2)) + 1j * v_size * NOISE.conjugate(rng, len(rows))
        return score(theta, w[rows] + shift, y[rows])

    wiring, _, convergence = (report := audit(sgd(jittered))).results
    assert (wiring.verdict, report.verdict) == ("skipped", verdict), str(report)
    assert convergence.verdict in (verdict, "skipped")


def test_a_loop_that_climbs_does_not_pass_and_one_that_starts_at_the_optimum_does():
    assert audit(sgd(plain, step=-0.002)).verdict == "inconclusive"
    best = np.linalg.lstsq(Z, Y)[0]

    def from_the_optimum(score, w, y, seed):
        return best + sgd(plain)(lambda theta, *rows: score(best + theta, *rows), w, y, seed)

    problem = cv.Problem.from_data(cv.scores.least_squares, Z, Y, noise=NOISE, theta0=best)
    assert audit(from_the_optimum, problem).verdict == "pass"


def test_class_weights_that_move_the_optimum_are_not_taken_for_harm():
    """The noise shrinks the weighted fit towards the plain one, so the problem's own loss is lowest without V."""
    z = np.c_[np.ones(2000), np.random.default_rng(0).standard_normal((2000, 30))]
    labels, noise = 1.0 * (z[:, 1] > 1.3), cv.GaussianNoise(sd=[0] + [0.5] * 30)
    weights = np.where(labels, 1 / labels.mean(), 1 / (1 - labels.mean())) / 4000

    def train(score, w, y, seed):
        rng, theta = np.random.default_rng(seed), np.zeros(31)
        for step in range(6):
            theta = theta - 2 / (step + 3) * weights @ score(theta, w + 1j * noise.conjugate(rng, len(w)), y).real
        return theta

    problem = cv.Problem.from_data(cv.scores.least_squares, z, labels, noise=noise)
    result = audit(train, problem, "convergence").results[-1]
    assert result.verdict == "inconclusive", result.message
    assert "weights rows or classes" in result.advice


def test_a_response_far_from_zero_hides_no_harm():
    overfitting = TRAINING_FAULTS["many_epochs_on_few_rows"].make(True)
    z, y = overfitting.problem.sample.z, overfitting.problem.sample.y

    def with_intercept(theta, z, y):
        return cv.scores.least_squares(theta[1:], z, y - theta[0])[:, [0, *range(20)]] * (np.arange(21) > 0)

    def train(score, w, y, seed):
        intercept = y.mean()
        slopes = overfitting.train(lambda theta, *row: score(np.r_[intercept, theta], *row)[:, 1:], w, y, seed)
        return np.r_[intercept, slopes]

    def loss(theta, z, y):
        return squared_error(theta[1:], z, y - theta[0])

    problem = cv.Problem.from_data(with_intercept, z, y + 100, n_params=21, noise=overfitting.problem.noise, loss=loss)
    assert audit(train, problem).verdict_of("convergence") == "fail"


def test_a_sound_loop_fails_if_its_score_drops_the_correction():
    problem = problem_with(score=lambda theta, z, y: cv.scores.least_squares(theta, z.real, y))
    report = audit(sgd(plain), problem)
    assert report.verdict == "fail"
    assert "removes 0% of the bias" in report.results[-1].message


@pytest.mark.parametrize(
    ("train", "problem", "words"),
    [
        (lambda w, y: None, problem_with(), r"train must take \(model, w, y, seed\)"),
        (sgd(plain), "problem", "must be the Problem"),
        (sgd(plain), cv.Problem(cv.scores.least_squares, dim=2, noise=NOISE), "rows to train on"),
        (sgd(plain), problem_with(noise=None), "must have the noise"),
    ],
)
def test_bad_arguments_are_named(train, problem, words):
    with pytest.raises((TypeError, ValueError), match=words):
        cv.Training(train, problem)


@pytest.mark.parametrize("converts_back", [False, True])
@pytest.mark.parametrize("column_sd", [1, 0.9, 1.1])
def test_the_units_of_standardised_weights_are_known_when_the_clean_rows_hardly_show_them(converts_back, column_sd):
    """These clean rows are all but standardised, and three steps end far from a root in either units."""
    z, rng = column_sd * (Z - Z.mean(axis=0)) / Z.std(axis=0), np.random.default_rng(0)

    def train(score, w, y, seed):
        rng, scale, theta = np.random.default_rng(seed), w.std(axis=0), np.zeros(2)
        for _ in range(3):
            q = (w + 1j * NOISE.conjugate(rng, len(w))) / scale
            theta = theta - 0.2 * score(theta, q, y).real.mean(axis=0)
        return theta / scale if converts_back else theta

    problem = cv.Problem.from_data(cv.scores.least_squares, z, z @ [1, -0.5], noise=NOISE)
    arms = ThreeArms(WatchedTraining.of(cv.Training(train, problem), rng), rng)
    assert arms.rescales is not converts_back
