"""Each kind of score gets its verdict, and its author the right explanation."""

import math

import numpy as np
import pytest
from scipy import special

import ccsgd_verify as cv

EXACT = ["contract", "holomorphy", "growth", "identity"]


def glm(link):
    return lambda theta, z, y: (link(z @ theta) - y)[:, None] * z


linear = glm(np.positive)


def check(score, checks, sd=1.0, seed=0, **options):
    problem = cv.Problem(score, dim=2, noise=cv.GaussianNoise(sd=[sd, 0]), theta0=[0.9, -0.4], **options)
    return cv.verify(problem, checks=checks, effort="quick", seed=seed)


def edits_its_input(theta, z, y):
    z += 1
    y *= 2
    return linear(theta, z, y)


def by_differences(theta, z, y):
    return np.column_stack([((z @ (theta + h) - y) ** 2 - (z @ (theta - h) - y) ** 2) / 4e-6 for h in 1e-6 * np.eye(2)])


SOUND = {
    "exponential": glm(np.exp),
    "one row": lambda theta, z, y: (np.sum(z * theta) - y) * z,
    "no response": lambda theta, z: theta - np.cos(z),
    "an optional argument": lambda theta, z, scale=2.0: theta - scale * z**2,
    "a kink in theta": lambda theta, z, y: linear(theta, z, y) + np.sign(theta),
    "a kink in a clean column": lambda theta, z, y: linear(theta, z, y) * np.abs(z[:, 1:]),
    "the real part only": lambda theta, z, y: linear(theta, z, y).real,
    "the conjugate": lambda theta, z, y: linear(theta, z, y).conj(),
    "single precision inside": lambda theta, z, y: linear(theta, z.astype("c8"), y).astype(complex),
    "large terms that cancel": lambda theta, z, y: (linear(theta, z, y) + 1e7) - 1e7,
    "finite differences": by_differences,
    "edits its input": edits_its_input,
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_scores_pass(name):
    report = check(SOUND[name], EXACT)
    assert [result.verdict for result in report.results] == ["pass"] * 4
    assert all(result.detectable > 0 for result in report.results)


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (lambda theta, z, y: linear(theta, z.astype(float), y), "imaginary part is dropped"),
        (lambda theta, z, y: (math.sin(z @ theta) - y) * z, "imaginary part is dropped"),
        (lambda theta, z, y: linear(theta, z, y) * np.abs(z), "not complex-differentiable"),
        (glm(lambda index: np.where(index.real > 1, 1, index)), "kink"),
        (glm(np.tanh), "pole"),
        (glm(np.arctan), "branch cut"),
    ],
)
def test_biased_scores_fail_with_their_cause(score, cause):
    holomorphy, identity = check(score, ["holomorphy", "identity"]).results
    assert (holomorphy.verdict, identity.verdict) == ("fail", "fail")
    assert cause in holomorphy.message
    assert abs(identity.estimate) > identity.tolerance


def test_not_entire_and_biased_are_two_findings():
    report = check(lambda theta, z, y: linear(theta, z, y) + 1e-9 * np.abs(z) ** 2, EXACT)
    assert (report.verdict_of("holomorphy"), report.verdict_of("identity")) == ("fail", "pass")


def test_a_clip_that_only_rare_rows_reach_is_found():
    z = np.random.default_rng(0).standard_normal((1000, 1))
    z[0] = 50
    clipped = cv.Problem.from_data(lambda theta, z: theta - np.clip(z, -50, 50), z, noise=cv.GaussianNoise(sd=[0.1]))
    assert cv.verify(clipped, checks="holomorphy").verdict == "fail"


def test_a_pole_is_found_along_one_direction_of_fifty():
    problem = cv.Problem(cv.scores.logistic, dim=50, noise=cv.GaussianNoise(sd=[0.5] * 50), theta0=[1 / 7] * 50)
    assert cv.verify(problem, checks="holomorphy", effort="quick").verdict == "fail"


def shrinks(theta, z, y):
    theta /= 2
    return linear(theta, z, y)


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (glm(special.expit), "on complex z it raised TypeError"),
        (lambda theta, z, y: 1 / 0, "ZeroDivisionError"),
        (lambda theta, z, y: None, "not an array of numbers"),
        (lambda theta, z, y: linear(theta, z, y).mean(axis=0), "shape"),
        (glm(lambda index: np.log(-(index**2))), "not finite"),
        (lambda theta, z, y: 1j * linear(theta, z, y), "not real"),
        (lambda theta, z, y: linear(theta, z / z.std(axis=0), y), "coupled"),
        (lambda theta, z, y: linear(theta, z, y) + 1e-7 * z.mean(axis=0), "coupled"),
        (
            lambda theta, z, y: linear(theta, z, y) * (np.random.default_rng().random((len(z), 1)) < 0.9),
            "deterministic",
        ),
        (lambda theta, z, y: (z @ theta - y + np.mean(y))[..., None] * z, "coupled"),
        (lambda theta, z, y: undefined, "test_scores_as_written.py, line"),  # noqa: F821
        (shrinks, "modified theta"),
    ],
)
def test_a_broken_contract_fails_and_skips_the_rest(score, cause):
    contract, *rest = check(score, None).results
    assert contract.verdict == "fail"
    assert cause in contract.message
    assert {result.verdict for result in rest} == {"skipped"}


@pytest.mark.parametrize(
    ("factor", "verdict", "advice"), [(1, "pass", ""), (-1, "fail", "sign is reversed"), (1.001, "fail", "1.001 times")]
)
def test_the_loss_is_held_against_the_score(factor, verdict, advice):
    def loss(theta, z, y):
        return np.mean((z @ theta - y) ** 2) / 2

    (result,) = check(lambda theta, z, y: factor * linear(theta, z, y), "contract", loss=loss).results
    assert result.verdict == verdict
    assert advice in result.advice


def test_random_noises_find_a_pole_and_clear_an_exponential():
    assert cv.verify(cv.Problem(cv.scores.logistic, dim=3), checks="holomorphy").verdict == "fail"
    assert cv.verify(cv.Problem(cv.scores.poisson, dim=3), checks=EXACT).verdict == "pass"


def test_a_fault_in_a_small_subgroup_of_y_is_found():
    z, flagged = np.random.default_rng(0).standard_normal((500, 1)), np.arange(500) == 0
    problem = cv.Problem.from_data(
        lambda theta, z, y: theta - np.where(y[:, None] == 1, z.real, z) ** 2,
        z,
        flagged,
        noise=cv.GaussianNoise(sd=[1]),
    )
    report = cv.verify(problem, checks=["holomorphy", "identity"], effort="quick")
    assert [result.verdict for result in report.results] == ["fail", "fail"]


def indexes_columns_of_y(theta, z, y):
    return y[:, 1:] * linear(theta, z, y[:, 0])


def unpacks_columns_of_y(theta, z, y):
    rows, _ = z.shape
    response, weight, offset = y.T
    return weight.reshape(rows, 1) * linear(theta, z, response - offset)


@pytest.mark.parametrize("score", [indexes_columns_of_y, unpacks_columns_of_y])
def test_invented_responses_get_the_columns_that_the_score_reads(score):
    assert check(score, "contract").verdict_of("contract") == "pass"


def test_columns_of_y_are_not_invented_to_hide_a_wrong_shape():
    assert check(lambda theta, z, y: (z @ theta)[:, None] - y, "contract").verdict_of("contract") == "fail"


def test_an_optional_response_is_given():
    def score(theta, z, y=None):
        return theta - z if y is None else linear(theta, np.abs(z), y)

    assert check(score, "holomorphy").verdict == "fail"


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.01, "fail")])
def test_a_loss_in_large_units_is_still_checked(factor, verdict):
    z = np.random.default_rng(0).standard_normal((100, 2))
    problem = cv.Problem.from_data(linear, z, 1e8 * (z[:, 0] + 3), loss=lambda t, z, y: factor * (z @ t - y) ** 2 / 2)
    assert cv.verify(problem, checks="contract").verdict_of("contract") == verdict
