"""A noise of the user's own: a sound pair passes, and the first wrong moment of another is named."""

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.baselines import reference

TWO_POINT, NORMAL = cv.TwoPointNoise(size=[0.4, 0]), cv.GaussianNoise(sd=[0.2, 0])
CORRELATED, LAPLACE = cv.GaussianNoise(cov=[[0.2, 0.1], [0.1, 0.2]]), cv.LaplaceNoise(scale=[0.2, 0])


def mixture(rng, n):
    """Of two normal laws, about −0.4 and 0.4."""
    return TWO_POINT.sample(rng, n) + NORMAL.sample(rng, n)


def its_conjugate(rng, n):
    return TWO_POINT.conjugate(rng, n) + NORMAL.conjugate(rng, n)


def sample(rng, n):
    z = np.column_stack([rng.uniform(-2, 2, n), np.ones(n)])
    return z, rng.poisson(np.exp(z @ [0.5, 0.1]))


def verified(error, conjugate, score=cv.scores.poisson, checks=None):
    problem = cv.Problem(score, dim=2, sample=sample, noise=cv.CustomNoise(error, conjugate))
    return cv.verify(problem, checks=checks, effort="quick")


def shared(sampler, weights):
    """The first column's draw, in every column."""
    return lambda rng, n: sampler(rng, n)[:, :1] * weights


OPPOSITE = shared(NORMAL.sample, [1, -1]), shared(NORMAL.conjugate, [1, -1])


@pytest.mark.parametrize("pair", [(mixture, its_conjugate), (LAPLACE.sample, LAPLACE.conjugate), OPPOSITE])
def test_a_sound_pair_passes(pair):
    report = verified(*pair)
    assert report.verdict == report.verdict_of("conjugacy") == "pass", str(report)


@pytest.mark.parametrize(
    ("error", "conjugate", "words"),
    [
        (lambda rng, n: mixture(rng, n) + np.array([0.05, 0]), its_conjugate, "moment of order 1 of U + iV in z[0]"),
        (mixture, lambda rng, n: 1.1 * its_conjugate(rng, n), "moment of order 2 of U + iV in z[0]"),
        (lambda rng, n: (rng.gamma(4, 0.2, (n, 1)) - 0.8) * [1, 0], NORMAL.scaled(2).conjugate, "moment of order 3"),
        (mixture, cv.GaussianNoise(sd=[0.2**0.5, 0]).conjugate, "moment of order 4"),
        (CORRELATED.sample, cv.GaussianNoise(sd=CORRELATED.sd).conjugate, "mixed moment of order 2"),
        (NORMAL.sample, cv.GaussianNoise(sd=[0.2, 0.1]).conjugate, "moment of order 2 of U + iV in z[1]"),
    ],
)
def test_the_first_wrong_moment_is_named_and_nothing_else_is_run(error, conjugate, words):
    _, conjugacy, *others = verified(error, conjugate).results
    assert conjugacy.verdict == "fail"
    assert conjugacy.message.startswith(f"The {words}")
    assert {result.verdict for result in others} == {"skipped"}


def test_a_wrong_pair_of_columns_is_found_among_many():
    independent = cv.GaussianNoise(sd=np.ones(10))

    def error(rng, n):  # the two covariances cancel in the sum of all columns
        u = independent.sample(rng, n)
        u[:, [5, 7]] = u[:, [0, 2]] * [1, -1]
        return u

    problem = cv.Problem(lambda theta, z: theta - z, dim=10, noise=cv.CustomNoise(error, independent.conjugate))
    message = cv.verify(problem, checks="conjugacy", effort="quick").results[-1].message
    assert message.startswith("The mixed moment of order 2")
    assert "z[0] + z[5]" in message or "z[2] + z[7]" in message


@pytest.mark.parametrize(("weights", "verdict"), [([1, 1], "fail"), ([1, -1], "pass")])
def test_growth_adds_up_over_columns_that_share_an_error(weights, verdict):
    # exp(1.8 U) has a variance at the scale 0.2, and exp(3.6 U) has none.
    noise = cv.CustomNoise(shared(LAPLACE.sample, weights), shared(LAPLACE.conjugate, weights))
    problem = cv.Problem(
        lambda theta, z: theta - np.exp(1.8 * z.sum(-1, keepdims=True)), dim=2, n_params=1, noise=noise
    )
    assert cv.verify(problem, checks="growth", effort="quick").verdict == verdict


def test_fit_gives_no_standard_errors_where_there_is_no_variance():
    w = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    with pytest.raises(cv.FitError, match="infinite variance"):
        cv.fit(lambda theta, z: theta - np.exp(3.2 * z), w, noise=cv.CustomNoise(LAPLACE.sample, LAPLACE.conjugate))


def test_the_baselines_see_the_covariance_between_columns():
    noise = cv.CustomNoise(CORRELATED.sample, CORRELATED.conjugate)
    for update in (reference.taylor([[0, 0]], noise, 2), reference.imaginary_shift([[0, 0]], noise)):
        assert update(lambda theta, z: z[..., :1] * z[..., 1:], [0]).item() == pytest.approx(-0.1, rel=0.03)


def test_a_sound_pair_does_not_excuse_the_score():
    report = verified(mixture, its_conjugate, lambda theta, z, y: cv.scores.poisson(theta, z.real, y), "holomorphy")
    assert report.verdict == "fail"


@pytest.mark.parametrize("law", [NORMAL, TWO_POINT, LAPLACE, CORRELATED])
def test_the_measured_law_is_near_the_known_one(law):
    noise = cv.CustomNoise(law.sample, law.conjugate)
    np.testing.assert_allclose(noise.scaled(2).cov, 4 * law.cov, atol=0.04 * 4 * law.cov.max())
    assert 0.7 * law.reach < noise.reach < 1.6 * law.reach


@pytest.mark.parametrize("score", [cv.scores.least_squares, cv.scores.poisson])
def test_fit_agrees_with_the_closed_form_of_the_same_law(score):
    z, y = sample(np.random.default_rng(0), 2000)
    w = z + 0.8 * CORRELATED.sample(0, len(z))
    known = CORRELATED.scaled(0.8)
    laws = known, cv.CustomNoise(known.sample, known.conjugate)
    exact, drawn = (cv.fit(score, w, y, noise=noise) for noise in laws)
    assert (np.abs(drawn.params - exact.params) < 0.1 * exact.bse).all()
    assert np.abs(exact.naive_params - exact.params).max() > 0.5 * exact.bse.max()


@pytest.mark.parametrize(
    ("error", "conjugate", "order"),
    [
        (mixture, NORMAL.conjugate, 2),
        (CORRELATED.sample, cv.GaussianNoise(sd=CORRELATED.sd).conjugate, 2),
        (LAPLACE.sample, cv.GaussianNoise(sd=LAPLACE.sd).conjugate, 4),
    ],
)
def test_a_plainly_wrong_pair_is_refused_wherever_it_would_give_a_number(error, conjugate, order):
    noise, (w, y) = cv.CustomNoise(error, conjugate), sample(np.random.default_rng(0), 100)
    for use in (
        lambda: cv.fit(cv.scores.poisson, w, y, noise=noise),
        lambda: cv.corrected_score(cv.scores.poisson, [0, 0], w, y, noise=noise, rng=0),
        lambda: cv.ccsgd(cv.scores.poisson, [0, 0], w, y, noise=noise, step_size=0.01, rng=0),
        lambda: cv.simulate(cv.Problem(cv.scores.poisson, dim=2, sample=sample), 100, noise=noise, methods="CCSGD"),
    ):
        with pytest.raises(ValueError, match=f"not conjugate: the moment of order {order}"):
            use()


@pytest.mark.parametrize(
    ("error", "conjugate", "words"),
    [
        (0.5, its_conjugate, "error must be a function"),
        (lambda rng, n: rng.normal(size=n), its_conjugate, r"must return shape \(\d+, 1\)"),
        (mixture, lambda rng, n: rng.normal(size=(n, 1)), r"conjugate\(rng, \d+\) must return shape"),
        (LAPLACE.conjugate, its_conjugate, "finite real numbers"),
        (mixture, lambda rng, n: its_conjugate(0, n), "from the rng that it is given"),
        (lambda rng, n: mixture(np.random.default_rng(), n), its_conjugate, "from the rng that it is given"),
    ],
)
def test_a_bad_sampler_is_named(error, conjugate, words):
    with pytest.raises((TypeError, ValueError), match=words):
        cv.CustomNoise(error, conjugate)
