"""The function that is checked is the one that runs: in the shapes, on the rows and by the engine that it runs with."""

import cmath

import numpy as np
import pytest

import ccsgd_verify as cv

NOISE = cv.GaussianNoise(sd=[0, 0.5])


def counts(n=4000, intercept=0.2):
    rng = np.random.default_rng(0)
    z = np.column_stack([np.ones(n), rng.standard_normal(n)])
    return z, z + NOISE.sample(rng, n), rng.poisson(np.exp(z @ [intercept, 0.5])) * 1.0


def run(score, w, y, **options):
    return cv.ccsgd(score, [0, 0], w, y, noise=NOISE, step_size=0.002, rng=0, **options)


def with_a_path_for_one_row(exp):
    def score(theta, z, y):
        mean = exp(z[0] @ theta) if len(z) == 1 else np.exp(z @ theta)
        return (mean - y)[:, None] * z

    return score


def test_a_path_for_one_row_is_held_to_the_answers_of_a_batch():
    z, w, y = counts()
    sound, faulty = with_a_path_for_one_row(cmath.exp), with_a_path_for_one_row(lambda index: np.exp(index.real))
    np.testing.assert_allclose(run(sound, w, y).theta, run(cv.scores.poisson, w, y, engine="numpy").theta)
    with pytest.raises(ValueError, match="batch of 1 "):
        run(faulty, w, y)
    for score, verdict in ((sound, "pass"), (faulty, "fail")):
        problem = cv.Problem.from_data(score, z, y, noise=NOISE)
        assert cv.verify(problem, checks="holomorphy", effort="quick").verdict == verdict


def test_a_row_that_cannot_be_given_alone_does_not_excuse_the_others():
    _, w, y = counts()

    def with_a_path_for_extremes(factor):
        def score(theta, z, response):
            if len(z) == 1 and z[0, 1].real == w[:, 1].min():
                raise IndexError
            is_alone_and_largest = len(z) == 1 and z[0, 1].real == w[:, 1].max()
            return (factor if is_alone_and_largest else 1) * cv.scores.poisson(theta, z, response)

        return score

    run(with_a_path_for_extremes(1), w, y, batch_size=50)
    with pytest.raises(ValueError, match="batch of 1 "):
        run(with_a_path_for_extremes(2), w, y, batch_size=50)


@pytest.mark.parametrize(("activation", "advice"), [(np.conj, "conjugates"), (np.tanh, "poles?")])
def test_a_proof_is_not_carried_over_to_a_score_whose_closure_has_changed(activation, advice):
    _, w, y = counts(32)
    layers = [np.sin]

    def score(theta, z, y):
        return (layers[0](z @ theta) - y)[:, None] * z

    cv.corrected_score(score, [0.2, 2], w, y, noise=NOISE, rng=0)
    layers[0] = activation
    with pytest.raises(ValueError, match=advice):
        cv.corrected_score(score, [0.2, 2], w, y, noise=NOISE, rng=0)


def test_rows_that_are_coupled_through_a_rare_event_are_refused():
    def balanced(theta, z, y):
        return np.where(y > 0, 1 / (y.mean() + 1e-9), 1)[:, None] * cv.scores.poisson(theta, z, y)

    _, w, y = counts(intercept=-6)
    assert 0 < np.count_nonzero(y) < 30
    with pytest.raises(ValueError, match="coupled"):
        run(balanced, w, y)


def test_the_default_engine_gives_the_answer_of_python_on_a_rare_branch():
    pytest.importorskip("numba")

    def score(theta, z, y):
        return (2 ** -int(y[1]) * np.exp(z @ theta) - y[0]) * z  # a whole number to the power −1 is 0 in numba

    _, w, y = counts(200_000)
    y = np.column_stack([y, np.arange(len(y)) % 1000 == 777])
    np.testing.assert_allclose(run(score, w, y).theta, run(score, w, y, engine="numpy").theta, rtol=1e-9)


def test_values_that_are_not_finite_clear_nothing():
    def score(theta, z, y):
        return np.where(z.imag == 0, cv.scores.least_squares(theta, z, y), np.nan)

    _, w, y = counts()
    with pytest.raises(ValueError, match="cannot be examined"):
        cv.corrected_score(score, [0.2, 0.5], w, y, noise=NOISE, rng=0)


def test_a_branch_on_the_type_is_refused():
    _, w, y = counts()
    with pytest.raises(ValueError, match="typed as complex"):
        run(lambda theta, z, y: cv.scores.poisson(theta, z if np.iscomplexobj(z) else np.maximum(z, 0), y), w, y)


def test_a_weak_signal_does_not_excuse_a_conjugate():
    _, w, y = counts(intercept=-4)
    with pytest.raises(ValueError, match="conjugates"):
        run(lambda theta, z, y: (np.exp(np.vecdot(z, theta)) - y)[:, None] * z, w, y, batch_size=100)
