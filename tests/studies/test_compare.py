import numpy as np
import pytest

import ccsgd_verify as cv

ROWS = 1024
MARGIN = 7  # standard errors from 16 blocks: Student's t passes it once in 200,000
SIGMA = np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 2]])
OMEGA = np.array([[0.4, -0.2, 0], [-0.2, 0.1, 0], [0, 0, 0]])  # correlated and singular
TRUTH = np.array([1, -0.5, 0.3])


def normal(rng, n):
    return rng.standard_normal((n, 1))


def moment(function, noise):
    """θ* = E function(Z), for standard normal Z."""
    return cv.Problem(lambda theta, z: theta - function(z), dim=1, sample=normal, noise=noise)


def assert_limit(limit, theta, optimum):
    assert (np.abs(limit.theta - theta) <= MARGIN * limit.theta_error + 1e-6).all()
    assert abs(limit.squared_bias - np.sum((theta - optimum) ** 2)) <= MARGIN * limit.squared_bias_error + 1e-9


def test_least_squares_limits_match_their_closed_forms():
    def sample(rng, n):
        z = rng.multivariate_normal(np.zeros(3), SIGMA, n)
        return z, z @ TRUTH + 0.3 * rng.standard_normal(n)

    def with_excess(share):
        return np.linalg.solve(SIGMA + share * OMEGA, SIGMA @ TRUTH)

    problem = cv.Problem(cv.scores.least_squares, dim=3, sample=sample, noise=cv.GaussianNoise(cov=OMEGA))
    found = cv.compare(problem, rows=2 * ROWS)
    biased = {
        "naive": with_excess(1),
        "quadratic SIMEX": 3 * with_excess(1) - 3 * with_excess(2) + with_excess(3),
        "CCSGD, variance 20% low": with_excess(0.2),
        "CCSGD, variance 20% high": with_excess(-0.2),
    }
    assert len(found) == 11
    for method, limit in found.items():
        assert_limit(limit, biased.get(method, TRUTH), TRUTH)
    assert all(found[method].squared_bias > MARGIN * found[method].squared_bias_error for method in biased)


def test_every_method_damps_a_cosine_by_its_own_factor():
    damped, optimum = np.exp(-0.5), np.exp(-0.5)
    factors = {
        "clean data": 1,
        "CCSGD": 1,
        "naive": damped,
        "Taylor, order 2": damped * 1.5,
        "Taylor, order 4": damped * 1.625,
        "fixed imaginary shift": damped * np.cosh(1),
        "quadratic SIMEX": 3 * damped - 3 * damped**2 + damped**3,
        "regression calibration": np.exp(0.25),
        "CCSGD, variance 20% low": np.exp(-0.1),
        "CCSGD, variance 20% high": np.exp(0.1),
        "CCSGD, Laplace error": 1 / damped / 1.5,
    }
    for method, limit in cv.compare(moment(np.cos, cv.GaussianNoise(sd=[1]))).items():
        assert_limit(limit, factors[method] * optimum, optimum)


def test_standard_errors_match_the_spread_over_seeds():
    problem = moment(np.cos, cv.GaussianNoise(sd=[1]))
    limits = [cv.compare(problem, methods="naive", rows=ROWS, seed=seed)["naive"] for seed in range(60)]
    for value, error in (("theta", "theta_error"), ("squared_bias", "squared_bias_error")):
        spread = np.std([getattr(limit, value) for limit in limits], ddof=1)
        assert 0.55 < spread / np.mean([getattr(limit, error) for limit in limits]) < 1.5  # 5 sd of that ratio


def test_uniform_error_is_corrected_by_its_own_conjugate_and_not_by_a_gaussian_one():
    def uniform(rng, n):
        return rng.uniform(-(3**0.5), 3**0.5, (n, 1))

    right = cv.compare(moment(lambda z: z**4, cv.UniformNoise(half_width=[3**0.5])), methods="CCSGD")
    wrong = cv.compare(moment(lambda z: z**4, cv.GaussianNoise(sd=[1])), methods="CCSGD", error=uniform)
    assert_limit(right["CCSGD"], 3, 3)
    assert_limit(wrong["CCSGD"], 3 - 1.2, 3)  # the error's fourth cumulant is left over
    assert "not the real error" in str(wrong)


def test_a_baseline_that_runs_away_has_no_limit():
    # Taylor's second order turns the curvature E Z⁴ = 3 into 3 − 3σ⁴.
    problem = cv.Problem(
        lambda theta, z: theta * (z * z) ** 2 - 1, dim=1, sample=normal, noise=cv.GaussianNoise(sd=[1.5])
    )
    found = cv.compare(problem, methods=["Taylor, order 2", "Taylor, order 4"], rows=4 * ROWS)
    assert found["Taylor, order 2"].theta is None
    assert "Taylor, order 2: No stable limit: SGD runs away" in str(found)
    assert_limit(found["Taylor, order 4"], 1 / 3, 1 / 3)


def test_a_baseline_without_a_root_has_no_limit():
    # The naive mean update is exp(θ) − 0.5 + σ².
    noise = cv.GaussianNoise(sd=[1])
    problem = cv.Problem(lambda theta, z: np.exp(theta) - 1.5 + z**2, dim=1, sample=normal, noise=noise)
    assert "no isolated root" in cv.compare(problem, methods="naive", rows=ROWS)["naive"].note


def bump(z):
    return np.exp(-z * z)


def tanh_slope(z):
    return 1 - np.tanh(z) ** 2


@pytest.mark.parametrize(
    ("function", "sd", "method", "expected"),
    [
        # |exp(−q²)| ≤ exp(V²), whose k-th moment is finite while 2k sd² < 1.
        (bump, 0.49, "CCSGD", "finite"),
        (bump, 0.51, "CCSGD", "infinite variance"),
        (bump, 0.68, "CCSGD", "infinite variance"),
        (bump, 0.5**0.5, "CCSGD", "no mean"),
        (bump, 0.71, "naive", "finite"),
        (bump, 0.71, "CCSGD, variance 20% low", "infinite variance"),
        (bump, 0.66, "CCSGD, variance 20% high", "no mean"),
        # A Laplace law of this sd has E exp(kU) finite while k sd < √2.
        (np.exp, 0.65, "CCSGD, Laplace error", "finite"),
        (np.exp, 0.75, "CCSGD, Laplace error", "infinite variance"),
        (np.exp, 1.5, "CCSGD, Laplace error", "no mean"),
        # tanh has simple poles at ±iπ/2, and its slope double ones.
        (np.tanh, 0.1, "CCSGD", "finite"),
        (np.tanh, 0.3, "CCSGD", "infinite variance"),
        (tanh_slope, 0.3, "CCSGD", "no mean"),
        (tanh_slope, 0.3, "naive", "finite"),
    ],
)
def test_a_moment_that_does_not_exist_is_named(function, sd, method, expected):
    limit = cv.compare(moment(function, cv.GaussianNoise(sd=[sd])), methods=method, rows=ROWS)[method]
    assert next((words for words in ("no mean", "infinite variance") if words in limit.note), "finite") == expected
    assert (limit.squared_bias is None) == (expected == "no mean")


@pytest.mark.parametrize(("scale", "words"), [(0.32, ""), (0.62, "infinite variance:"), (0.75, "no mean")])
def test_simex_has_the_tails_of_the_laplace_error_that_it_adds(scale, words):
    # E exp(k √2 U) is finite while k √2 b < 1.
    limit = cv.compare(moment(np.exp, cv.LaplaceNoise(scale=[scale])), methods="quadratic SIMEX", rows=ROWS)
    note = limit["quadratic SIMEX"].note
    assert words in note if words else "Its update" not in note


def test_at_the_edge_of_having_no_mean_there_is_no_figure_and_no_false_certainty():
    limit = cv.compare(moment(bump, cv.GaussianNoise(sd=[0.7])), methods="CCSGD", rows=ROWS)["CCSGD"]
    assert limit.squared_bias is None
    assert "infinite variance, and perhaps no mean" in limit.note


def test_a_pole_that_bounded_noise_cannot_reach_is_harmless():
    noise = cv.UniformNoise(half_width=[0.5])
    problem = cv.Problem(
        lambda theta, z: theta - z**-2, dim=1, sample=lambda rng, n: rng.uniform(2, 4, (n, 1)), noise=noise
    )
    assert_limit(cv.compare(problem, methods="CCSGD", rows=ROWS)["CCSGD"], 1 / 8, 1 / 8)


def test_per_row_noise_is_refused_by_name():
    z = normal(np.random.default_rng(0), 50)
    problem = cv.Problem.from_data(lambda theta, z: theta - z, z, noise=cv.GaussianNoise(sd=np.abs(z)))
    with pytest.raises(ValueError, match="per-row noise"):
        cv.compare(problem)


def test_selecting_methods_changes_no_figure():
    problem, method = moment(np.cos, cv.GaussianNoise(sd=[1])), "regression calibration"
    whole, part = cv.compare(problem, rows=ROWS), cv.compare(problem, methods=[method], rows=ROWS)
    assert list(part) == ["clean data", method]
    assert part[method].squared_bias == whole[method].squared_bias


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"sample": None}, {}, "give sample="),
        ({"noise": None}, {}, "no noise"),
        ({"noise": cv.GaussianNoise(sd=[0])}, {}, "no noise"),
        ({"score": lambda theta, z: z - theta}, {}, "check the score's sign"),
        ({}, {"rows": 10}, "rows must be at least"),
        ({}, {"methods": "simex"}, "methods must be one of"),
        ({}, {"error": lambda rng, n: np.zeros(n)}, "must return an array of shape"),
    ],
)
def test_bad_arguments_are_named(changes, arguments, message):
    parts = {"score": lambda theta, z: theta - z, "dim": 1, "sample": normal, "noise": cv.GaussianNoise(sd=[1])}
    with pytest.raises(ValueError, match=message):
        cv.compare(cv.Problem(**parts | changes), **arguments)
