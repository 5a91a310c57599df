"""Studies of the noise whose rows were not chosen at random."""

import numpy as np
import pytest

import ccsgd_verify as cv

ROWS = 20_000
STUDIES = ["validation", "replicates", "mean of replicates"]


def fit(study, is_chosen, copies=1):
    """Least squares with a slope of 1. ``is_chosen`` takes the first reading, an error-free column and the response."""
    rng = np.random.default_rng(0)
    g = rng.standard_normal(ROWS)
    z = rng.normal(0.5 * g)
    y, (first, second) = rng.normal(z + g), rng.normal(z, 0.6, (2, ROWS))
    person = np.arange(ROWS).repeat(np.where(first > 0, copies, 1))
    chosen = is_chosen(first, g, y)
    table = np.column_stack([first, np.where(chosen, second, np.nan)])[person]
    noise = cv.Replicates({"x": table})
    if study == "validation":
        noise = cv.Validation({"x": table[:, 0]}, true={"x": np.where(chosen, z, np.nan)[person]})
    x = np.nanmean(table, axis=1) if study == "mean of replicates" else table[:, 0]
    data = {"x": x, "g": g[person], "y": y[person]}
    return cv.fit(cv.scores.least_squares, data, formula="y ~ x + g", noise=noise, groups=person)


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.parametrize("is_chosen", [lambda x, g, y: x > 1.5, lambda x, g, y: abs(x) > 2], ids=["high", "extreme"])
def test_a_choice_by_the_first_reading_is_refused(study, is_chosen):
    with pytest.raises(cv.FitError, match="depends on their first reading"):
        fit(study, is_chosen)


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.parametrize("is_chosen", [lambda x, g, y: y > 1.5, lambda x, g, y: abs(g) > 1.5], ids=["y", "column"])
def test_a_choice_by_the_response_or_an_error_free_column_recovers_the_slope(study, is_chosen):
    result = fit(study, is_chosen)
    assert abs(result.params.x - 1) < 4.5 * result.bse.x < abs(result.naive_params.x - 1)


@pytest.mark.parametrize("study", STUDIES)
def test_a_person_counts_once_however_many_rows_carry_their_reading(study):
    result = fit(study, lambda x, g, y: np.arange(ROWS) % 5 == 0, copies=3)
    assert result.params.x > result.naive_params.x
    with pytest.raises(cv.FitError, match="depends on their first reading"):
        fit(study, lambda x, g, y: abs(x) > 2, copies=3)
