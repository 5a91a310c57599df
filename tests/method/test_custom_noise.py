"""A noise of the user's own: a sound pair passes, and the first wrong moment of another is named."""

import numpy as np
import pytest

import ccsgd_verify as cv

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


@pytest.mark.parametrize("pair", [(mixture, its_conjugate), (LAPLACE.sample, LAPLACE.conjugate)])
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


def test_a_plainly_wrong_pair_is_refused_wherever_it_would_give_a_number():
    noise, (w, y) = cv.CustomNoise(mixture, NORMAL.conjugate), sample(np.random.default_rng(0), 100)
    for use in (
        lambda: cv.fit(cv.scores.poisson, w, y, noise=noise),
        lambda: cv.corrected_score(cv.scores.poisson, [0, 0], w, y, noise=noise, rng=0),
        lambda: cv.ccsgd(cv.scores.poisson, [0, 0], w, y, noise=noise, step_size=0.01, rng=0),
    ):
        with pytest.raises(ValueError, match="not conjugate: the moment of order 2"):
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
