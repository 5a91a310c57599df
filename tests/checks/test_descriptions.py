import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv
from ccsgd_verify.checks.descriptions import noise_in_words
from ccsgd_verify.harness.plan import plan

DATA = pd.DataFrame(np.random.default_rng(0).standard_normal((30, 3)), columns=["age", "sbp", "y"])
NOISE = cv.GaussianNoise(sd={"sbp": 0.5})


def described(*subjects):
    return plan(subjects, seed=0, effort="quick", alpha=1e-3).report([]).subjects


def test_a_table_gives_its_names_to_the_noise_and_the_parameters():
    table = cv.Problem.from_data(cv.scores.poisson, DATA[["age", "sbp"]], DATA.y, noise=NOISE)
    formula = cv.Problem.from_data(cv.scores.poisson, DATA, formula="y ~ age + sbp", noise=NOISE)
    first, second, loop = described(table, formula, cv.BlackBox(lambda *arguments: 0, table))
    assert (first.subject, second.subject) == ("poisson", "poisson-2")
    assert first.noise == loop.noise == "Gaussian error with sd 0.5 in sbp; the other column is exact"
    assert (first.parameters, second.parameters) == (("age", "sbp"), ("Intercept", "age", "sbp"))
    assert "30 rows" in first.data
    assert "y ~ age + sbp" in second.data


def test_parameters_that_are_not_one_to_a_column_go_by_position():
    (found,) = described(cv.Problem.from_data(lambda theta, z: theta, DATA[["age", "sbp"]], n_params=3))
    assert (found.columns, found.parameters) == (("age", "sbp"), ("θ[0]", "θ[1]", "θ[2]"))


@pytest.mark.parametrize(
    ("noise", "words"),
    [
        (
            cv.GaussianNoise(cov=[[1, 1], [1, 4]]),
            "Gaussian error with sd 1 in a and 2 in b, correlated between columns",
        ),
        (cv.GaussianNoise(cov=[[1, 0], [0, 4]]), "Gaussian error with sd 1 in a and 2 in b"),
        (cv.TwoPointNoise(size=[2, 0]), "Two-point error with sd 2 in a; the other column is exact"),
        (cv.GaussianNoise(sd=[[1], [7]]), "Gaussian error that differs by row, with a typical sd 5 in a"),
        (cv.GaussianNoise(sd=np.arange(1, 9)), "Gaussian error with sd 1 to 8 in 8 columns"),
        (cv.GaussianNoise(sd=[0]), "No error in any column"),
    ],
)
def test_the_noise_in_words(noise, words):
    assert noise_in_words(noise, "abcdefgh") == words


def test_a_scope_gives_the_noise_by_the_names_of_its_columns():
    rows = pd.DataFrame(np.random.default_rng(0).standard_normal((50, 2)), columns=["age", "sbp"])
    problem = cv.Problem.from_data(lambda theta, z: theta - z**2, rows, noise=cv.GaussianNoise(sd={"sbp": 0.5}))
    (result,) = cv.verify(problem, checks="holomorphy", effort="quick").results
    assert "Gaussian error with sd 0.5 in sbp" in result.scope.split("; ")
