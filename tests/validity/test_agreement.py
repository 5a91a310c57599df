"""Every entry point gives every score of the catalogue the same answer, on the same rows and at the same θ."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv
from ccsgd_verify.calibration.faulty_scores import FAULTY_SCORES
from ccsgd_verify.calibration.hidden_faults import HIDDEN_FAULTS, SOUND_TWINS
from ccsgd_verify.pilot.pilot import pilot_study
from ccsgd_verify.subjects.builtin import BUILT_IN
from ccsgd_verify.subjects.problem import DataRows
from ccsgd_verify.validity.bias import NOMINAL_ROWS

CATALOGUE = {
    **BUILT_IN,
    **FAULTY_SCORES,
    **SOUND_TWINS,
    **{name: partial(fault.make, True) for name, fault in HIDDEN_FAULTS.items()},
}
# Words that only a refusal of the correction has. fit has other reasons too, such as an equation without a root.
REFUSALS = ("bias at this noise matters", "has no mean", "cannot be examined", "cannot be corrected", "not finite")


def refuses(call, *arguments, **options):
    try:
        with np.errstate(all="ignore"):
            call(*arguments, **options)
    except ValueError as error:
        if any(words in str(error) for words in REFUSALS):
            return True
        if not isinstance(error, cv.FitError):
            raise
    return False


def verify_refuses(problem):
    """Whether the corrected score has no mean, drops or conjugates the imaginary part, or has a bias that matters."""
    holomorphy, identity = cv.verify(problem, checks=["holomorphy", "identity"], effort="quick").results
    if holomorphy.verdict != "fail":
        return identity.verdict == "fail"
    may_be_accepted = "expected_failures" in holomorphy.advice and "no mean" not in identity.message
    return not may_be_accepted or any(shift.matters is not False for shift in holomorphy.shifts)


def answers(score, z, y, noise, theta):
    """Whether each entry point refuses.

    Only verify has clean rows. The others take the observed ones for clean, which Gaussian noise has spread further, so
    that a bias in the tails looks larger. To ask all the same question, verify is then given those too.
    """
    w = z + noise.sample(1, len(z))
    rows = w if isinstance(noise, cv.GaussianNoise) else z
    problem = cv.Problem.from_data(score, rows, y, n_params=len(theta), noise=noise, theta0=theta, optimum=theta)
    return {
        "verify": verify_refuses(problem),
        "corrected_score": refuses(cv.corrected_score, score, theta, w, y, noise=noise, rng=0),
        "ccsgd": refuses(cv.ccsgd, score, theta, w, y, noise=noise, step_size=0, batch_size=500, rng=0),
        "fit": refuses(cv.fit, partial(score), w, y, noise=noise, theta0=theta),
    }


def rows_of(problem):
    if isinstance(problem.sample, DataRows):
        return problem.sample.z, problem.sample.y
    rng = np.random.default_rng(0)
    if problem.sample:
        return problem.draw(rng, NOMINAL_ROWS)
    invented = pilot_study(problem, rng).draw(rng, NOMINAL_ROWS)
    return invented.z, invented.y


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CATALOGUE)
def test_the_entry_points_agree_on_the_catalogue(name):
    problem = CATALOGUE[name]()
    if cv.verify(problem, checks="contract", effort="quick").results[0].verdict == "fail":
        pytest.skip("It cannot be called as CCSGD calls it, so there is no correction to ask about.")
    z, y = rows_of(problem)
    noise = problem.noise or cv.GaussianNoise(sd=0.3 * z.std(axis=0))
    on_these_rows = cv.Problem.from_data(problem.score, z, y, n_params=problem.n_params, theta0=problem.theta0)
    pilot = pilot_study(on_these_rows, np.random.default_rng(0))
    found = answers(problem.score, z, y, noise, pilot.centres[-1].theta)
    if not pilot.knows_where_training_ends:
        del found["fit"]  # which has no estimate to examine it at
    assert len(set(found.values())) == 1, found


def bell_beside(columns):
    def score(theta, z):
        return theta - np.exp(-(z[:, :1] ** 2)) - 0.1 * z[:, 1:].sum(axis=1, keepdims=True)

    z = np.random.default_rng(0).standard_normal((5000, 1 + columns))
    return score, z, None, cv.GaussianNoise(sd=[0.9] * (1 + columns)), np.array([0.577])


def michaelis_menten(sd):
    def score(theta, z, y):
        f = z[:, 0] / (theta[1] + z[:, 0])
        return (theta[0] * f - y)[:, None] * np.column_stack([f, -theta[0] * f / (theta[1] + z[:, 0])])

    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 5, (NOMINAL_ROWS, 1))
    return score, x, rng.normal(2 * x[:, 0] / (0.5 + x[:, 0]), 0.1), cv.GaussianNoise(sd=[sd]), np.array([2, 0.5])


def logistic_at(sd):
    def score(theta, z, y):
        return (1 / (1 + np.exp(-z @ theta)) - y)[:, None] * z

    rng = np.random.default_rng(0)
    z = rng.standard_normal((NOMINAL_ROWS, 1))
    return score, z, 1.0 * (2 * z[:, 0] > rng.logistic(size=len(z))), cv.GaussianNoise(sd=[sd]), np.array([2.0])


def mean_log(nearest):
    z = np.random.default_rng(0).uniform(nearest, 3, (NOMINAL_ROWS, 1))
    return lambda theta, z: theta - np.log(z), z, None, cv.UniformNoise(half_width=[0.4]), np.log(z).mean(axis=0)


def poisson_under_rounding(half_width):
    rng = np.random.default_rng(0)
    z = rng.uniform(-1, 1, (NOMINAL_ROWS, 1))
    return (
        cv.scores.poisson,
        z,
        rng.poisson(np.exp(2 * z[:, 0])),
        cv.UniformNoise(half_width=[half_width]),
        np.array([2.0]),
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("make", "size", "is_refused"),
    [
        (bell_beside, 3, True),
        (bell_beside, 7, True),
        (bell_beside, 40, True),
        (michaelis_menten, 0.02, False),
        (michaelis_menten, 0.2, True),
        (michaelis_menten, 0.35, True),
        (logistic_at, 0.25, False),
        (logistic_at, 0.6, True),
        (mean_log, 1.5, False),
        (mean_log, 0.45, False),
        (poisson_under_rounding, 0.3, False),
    ],
)
def test_they_agree_with_the_truth(make, size, is_refused):
    assert answers(*make(size)) == dict.fromkeys(["verify", "corrected_score", "ccsgd", "fit"], is_refused)


@pytest.mark.parametrize(
    ("nearest", "noise", "is_refused"),
    [
        (1.5, cv.UniformNoise(half_width={"x": 0.4}), False),
        (1.5, cv.GaussianNoise(sd={"x": 0.2}), False),  # the cut is within 8 sd, and its bias is nothing
        (1.5, cv.GaussianNoise(sd={"x": 0.4}), True),
    ],
)
def test_a_formula_agrees_too(nearest, noise, is_refused):
    rng = np.random.default_rng(0)
    x = rng.uniform(nearest, 3, NOMINAL_ROWS)
    table = pd.DataFrame({"x": x + noise.sample(rng, len(x))[:, 0], "y": rng.normal(1 + 2 * np.log(x), 0.1)})
    fit = partial(cv.fit, cv.scores.least_squares, table, formula="y ~ np.log(x)", noise=noise)
    if is_refused:
        assert refuses(fit)
    else:
        result = fit()
        assert result.params.iloc[1] == pytest.approx(2, abs=5 * result.bse.iloc[1])


def test_a_pole_does_not_inflate_the_standard_error_that_its_shift_is_held_to():
    score, z, y, noise, theta = michaelis_menten(0.2)
    problem = cv.Problem.from_data(score, z, y, n_params=2, noise=noise, theta0=theta)
    for seed in range(3):
        (result,) = cv.verify(problem, checks="holomorphy", effort="quick", seed=seed).results
        assert any(shift.matters for shift in result.shifts)
        assert [shift.corrected for shift in result.shifts] == [None, None]  # the pole is triple, so there is no mean
        assert "has no mean" in result.message
