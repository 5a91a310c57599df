"""Laplace noise, whose V is complex, through each entry point."""

from importlib.util import find_spec

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit

import ccsgd_verify as cv
from ccsgd_verify.fitting.equation.laws import law_of

B = 0.4
NOISE, AS_GAUSSIAN = cv.LaplaceNoise(scale=[B, 0]), cv.GaussianNoise(sd=[B * 2**0.5, 0])


def regression(link, slope):
    def sample(rng, n):
        z = np.column_stack([rng.uniform(-2, 2, n), np.ones(n)])
        index = z @ [slope, 0.1]
        return z, rng.poisson(np.exp(index)) if link == "poisson" else 1.0 * (rng.random(n) < expit(index))

    return sample


def noisy_rows(link, slope, n):
    z, y = regression(link, slope)(np.random.default_rng(0), n)
    return z + NOISE.sample(0, n), y


def test_u_and_v_have_the_stated_laws():
    u, shift = NOISE.sample(0, 50_000)[:, 0], 1j * NOISE.conjugate(0, 50_000)[:, 0]
    np.testing.assert_allclose(np.abs(shift), 2 * B)
    angles = np.angle(shift) % (2 * np.pi)
    assert stats.kstest(angles, lambda x: (x - np.sin(2 * x) / 2) / (2 * np.pi)).pvalue > 1e-9
    assert stats.kstest(angles, "uniform", (0, 2 * np.pi)).pvalue < 1e-9
    assert stats.kstest(u, "laplace", (0, B)).pvalue > 1e-9


def test_the_random_rule_is_exact_in_the_strip_and_unbiased_across_a_kink():
    nodes, weights = NOISE.unit_rule(4000, np.random.default_rng(0))
    assert np.abs((weights * (np.cos(nodes + 1) - np.cos(1))).sum(axis=1).real).max() < 1e-6

    def beyond_one(angle):
        """E (U + iV)·1[Re > 1] at that angle, times the angle's density."""
        shift, law = 2**0.5 * np.cos(angle), stats.laplace(0, 0.5**0.5)
        return law.expect(lambda u: u + shift, lb=1 - shift) * 2 * np.sin(angle) ** 2 / np.pi

    means = (weights * nodes.real * (nodes.real > 1)).sum(axis=1)
    exact = integrate.fixed_quad(np.vectorize(beyond_one), 0, np.pi, n=24)[0]
    assert means.mean() == pytest.approx(exact, abs=6 * means.std() / 4000**0.5 + 1e-3)


def test_the_real_nodes_of_a_fit_give_the_mean_over_the_complex_v():
    nodes, weights = law_of(NOISE).rule(9)
    assert weights @ np.cos(0.8 * nodes) == pytest.approx(1 - 0.8**2 / 2, abs=1e-8)


@pytest.mark.parametrize("engine", ["numpy", *(["numba"] if find_spec("numba") else [])])
@pytest.mark.parametrize("score", [cv.scores.poisson, lambda theta, z, y: (np.sin(z @ theta) - y) * z])
def test_the_engines_agree(engine, score):
    options = {"noise": NOISE, "step_size": 0.01, "m": 3, "batch_size": 4, "check_bias": False, "rng": 0}
    w, y = noisy_rows("poisson", 0.5, 103)
    fast, plain = (cv.ccsgd(score, [0, 0], w, y, engine=name, **options).theta for name in (engine, "textbook"))
    np.testing.assert_allclose(fast, plain, rtol=1e-9)


def test_the_corrected_score_is_unbiased_where_a_gaussian_v_is_not(has_mean):
    z, theta = np.tile([0.3, 1], (400_000, 1)), [2, 0]
    w, y = z + NOISE.sample(0, len(z)), np.ones(len(z))

    def score(theta, z, y):
        return np.cos(z @ theta)[:, None] * z

    clean = score(np.array(theta), z[:1], y)[0]
    assert has_mean(cv.corrected_score(score, theta, w, y, noise=NOISE, rng=0), clean)
    assert not has_mean(cv.corrected_score(score, theta, w, y, noise=AS_GAUSSIAN, rng=0), clean)


@pytest.mark.parametrize(("link", "slope"), [("poisson", 0.6), ("logistic", 2.5)])
def test_fit_finds_the_slope_and_its_closed_form_agrees_with_quadrature(link, slope):
    (w, y), score = noisy_rows(link, slope, 20_000), getattr(cv.scores, link)
    fit, own = (cv.fit(function, w, y, noise=NOISE) for function in (score, lambda *arguments: score(*arguments)))
    assert abs(fit.params[0] - slope) < 5 * fit.bse[0] < abs(fit.naive_params[0] - slope)
    assert own.params == pytest.approx(fit.params, abs=0.05 * fit.bse.min())


def test_fit_refuses_a_score_without_a_variance():
    w, _ = noisy_rows("poisson", 0, 500)

    def mean_of_exp(rate):
        return cv.fit(lambda theta, z: theta - np.exp(rate * z[:, :1]), w, noise=NOISE, n_params=1).params[0]

    assert mean_of_exp(1.2) == pytest.approx(np.exp(1.2 * w[:, 0]).mean() * (1 - (1.2 * B) ** 2), rel=1e-3)
    with pytest.raises(cv.FitError, match="infinite variance"):
        mean_of_exp(1.3)


@pytest.mark.parametrize(
    ("link", "slope", "failed"),
    [("poisson", 0.3, None), ("logistic", 2, None), ("poisson", 1.6, "growth"), ("logistic", 4.5, "holomorphy")],
)
def test_verify_knows_the_strip_and_the_tails(link, slope, failed):
    """At this scale there is a variance up to a Poisson slope of 1.25, and no pole up to a logistic one of 3.9."""
    problem = cv.Problem(getattr(cv.scores, link), dim=2, sample=regression(link, slope), noise=NOISE)
    report = cv.verify(problem, checks=failed, effort="quick")
    assert report.verdict == ("fail" if failed else "pass"), str(report)


def test_the_audit_of_a_loop_refuses_it_by_name():
    problem = cv.Problem(cv.scores.poisson, dim=2, sample=regression("poisson", 1), noise=NOISE)
    with pytest.raises(ValueError, match="under LaplaceNoise"):
        cv.Training(lambda model, w, y, seed: None, problem)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_corrected_loss_has_the_clean_mean(framework):
    xp, n = pytest.importorskip(framework), 200_000
    w, y = (NOISE.sample(0, n) + np.array([0.3, 1])).astype(np.float32), np.zeros(n, np.float32)

    def estimate(noise):
        if framework == "jax":
            from ccsgd_verify.jax import clean_loss

            loss = clean_loss(lambda slope, z, y: xp.numpy.cos(slope * z[:, 0]), noise=noise)
            return loss(2.0, xp.random.key(0), w, y)
        from ccsgd_verify.torch import clean_loss

        model = xp.nn.Linear(2, 1, bias=False)
        model.weight.data = xp.tensor([[2.0, 0]])
        return clean_loss(model, lambda output, y: xp.cos(output).mean(), w, y, noise=noise)

    right, wrong = estimate(NOISE), estimate(AS_GAUSSIAN)
    assert abs(right.mean - np.cos(0.6)) < 6 * right.se
    assert abs(wrong.mean - np.cos(0.6)) > 6 * wrong.se
