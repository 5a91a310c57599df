import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify._util.streams import named_stream, spawn

NOISE, N = cv.GaussianNoise(sd=[1]), 20_000
HABITS = {
    "the seed": lambda: np.random.default_rng(7).standard_normal((N, 1)),
    "its first child": lambda: np.random.default_rng(7).spawn(1)[0].standard_normal((N, 1)),
    "SFC64": lambda: np.random.Generator(np.random.SFC64(7)).standard_normal((N, 1)),
    "noise.sample": lambda: NOISE.sample(7, N),
}


def fourth_power(u):
    return cv.corrected_score(lambda theta, z: z**4, [0], u, noise=NOISE, rng=7)


@pytest.mark.parametrize("errors", HABITS.values(), ids=HABITS)
def test_errors_may_be_simulated_from_the_same_seed(errors, has_mean):
    assert has_mean(fourth_power(errors()), 0)


def test_errors_equal_to_the_conjugates_would_show(has_mean):
    assert not has_mean(fourth_power(NOISE.conjugate(7, N)), 0)


def test_a_seed_repeats_and_a_generator_moves_on():
    rng = np.random.default_rng(0)
    assert spawn(0, 1)[0].random() == spawn(rng, 3)[0].random() != spawn(rng, 1)[0].random()


def test_a_child_does_not_depend_on_how_many_there_are():
    assert [child.random() for child in spawn(0, 3)] == [child.random() for child in spawn(0, 7)[:3]]


def test_the_first_draws_of_children_are_independent_normals(has_cov):
    def first_draws(*arguments):
        return np.array([child.standard_normal(2) for child in spawn(*arguments)])

    v = first_draws(0, 10_000)
    side_by_side = np.hstack([v, np.roll(v, 1, axis=0), first_draws(1, 10_000), first_draws(0, 10_000, "U")])
    assert has_cov(side_by_side, 0, np.eye(8))
    assert not has_cov(np.hstack([v, first_draws(0, 10_000)]), 0, np.eye(4))


def test_names_do_not_run_together():
    assert named_stream("a", "bc").random() == named_stream("a", "bc").random() != named_stream("ab", "c").random()
