"""The four claims of the method, over covariances, scores and seeds that Hypothesis draws."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import ccsgd_verify as cv
from ccsgd_verify.method.noise.psd import FAMILIES
from ccsgd_verify.strategies import holomorphic_problems, noises, psd_matrices

CLAIMS = ("identity", "unbiasedness", "variance_scaling", "convergence")
# Each family, and each law that is not Gaussian.
NOISES = [*(noises(family=family) for family in FAMILIES), noises(law="uniform"), noises(law="two_point")]
EXAMPLES = 3  # for each of those: the simplest problem, and two others
ALPHA = 1e-3 / (EXAMPLES * len(NOISES))
LEAST_PASSES = 0.75  # the simplest problems are a third, so they cannot reach this alone
SEEDS = st.integers(0, 2**32)
SEEDED = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
    phases=[Phase.generate, Phase.shrink],
)


def test_the_claims_hold():
    verdicts = Counter()
    for noise in NOISES:

        @SEEDED
        @given(holomorphic_problems(noise=noise), SEEDS)
        def nothing_fails(problem, seed):
            report = cv.verify(problem, checks=CLAIMS, seed=seed, effort="quick", alpha=ALPHA)
            assert report.verdict != "fail", str(report)
            verdicts.update((claim, report.verdict_of(claim)) for claim in CLAIMS)

        nothing_fails()
    for claim in CLAIMS:
        assert verdicts[claim, "pass"] >= LEAST_PASSES * EXAMPLES * len(NOISES), verdicts


class HalfCorrected(cv.GaussianNoise):
    """V ~ N(0, Ω/2)."""

    def draw_unit_v(self, rng, shape):
        return rng.standard_normal(shape) / 2**0.5


class DrawnOnce(cv.GaussianNoise):
    """The m draws for an observation are all the same one."""

    def draw_unit_v(self, rng, shape):
        return np.repeat(rng.standard_normal((*shape[:-2], 1, shape[-1])), shape[-2], axis=-2)


def least_squares(noise):
    optimum = np.array([1.0, -0.5])

    def sample(rng, n):
        z = rng.standard_normal((n, 2))
        return z, z @ optimum + 0.5 * rng.standard_normal(n)

    return cv.Problem(cv.scores.least_squares, dim=2, sample=sample, noise=noise, optimum=optimum)


@pytest.mark.parametrize(
    ("claim", "law"),
    [
        ("identity", HalfCorrected),
        ("unbiasedness", HalfCorrected),
        ("variance_scaling", DrawnOnce),
        ("convergence", HalfCorrected),
    ],
)
@SEEDED
@given(cov=psd_matrices(2), seed=SEEDS)
def test_a_claim_fails_when_v_is_drawn_wrongly(claim, law, cov, seed):
    problem = least_squares(law(cov=cov * 0.5 / cov.max()))
    assert cv.verify(problem, checks=claim, seed=seed, effort="quick", alpha=ALPHA).verdict_of(claim) == "fail"


@SEEDED
@given(noise=noises(2), seed=SEEDS)
def test_the_rate_fails_when_every_step_sees_the_same_rows(noise, seed):
    def same_rows(rng, n):
        z = np.random.default_rng(seed).standard_normal((n, 2))
        # In mirrored pairs of batches the limit is right on average, so that only the rate can fail.
        return np.concatenate([z[: n // 2], -z[: n - n // 2]])

    class Unshuffled(cv.Problem):
        """A Problem shuffles what its sample returns, which would give each step other rows."""

        def draw(self, rng, n):
            return same_rows(rng, n), None

    problem = Unshuffled(lambda theta, z: theta - z, dim=2, sample=same_rows, noise=noise, optimum=[0, 0])
    (result,) = cv.verify(problem, checks="convergence", seed=seed, effort="quick", alpha=ALPHA).results
    assert result.verdict == "fail"
    assert "slope" in result.message
