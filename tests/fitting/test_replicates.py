import numpy as np
import pytest

import ccsgd_verify as cv


@pytest.fixture
def measured():
    """Two columns measured on up to three occasions, with correlated errors."""
    rng = np.random.default_rng(0)
    z = rng.standard_normal((400, 2))
    tables = z[:, None] + rng.multivariate_normal([0, 0], [[0.2, 0.1], [0.1, 0.15]], (400, 3))
    tables[60:, 1:] = tables[30:, 2] = np.nan
    return tables, rng.normal(z @ [2, 1])


@pytest.mark.parametrize("averaged", [True, False])
def test_standard_errors_are_those_of_the_stacked_equations(averaged, measured, plain, sandwich, agrees):
    tables, y = measured
    counts = np.isfinite(tables[..., 0]).sum(axis=1)
    deviations = np.nan_to_num(tables - np.nanmean(tables, axis=1, keepdims=True))
    squares = np.einsum("nki,nkj->nij", deviations, deviations)[:, [0, 0, 1], [0, 1, 1]]
    w, divisor = (np.nanmean(tables, axis=1), counts[:, None]) if averaged else (tables[:, 0], 1)

    def stacked(unknown):
        theta, omega = unknown[:2], unknown[2:]
        score = (w @ theta - y)[:, None] * w - omega[[[0, 1], [1, 2]]] @ theta / divisor
        return np.hstack([score, squares - np.outer(counts - 1, omega)])

    exact = sandwich(stacked, [2, 1, 0.2, 0.1, 0.15])
    exact.params, exact.bse = exact.params[:2], exact.bse[:2]
    noise = cv.Replicates({0: tables[..., 0], 1: tables[..., 1]})
    for score in (cv.scores.least_squares, plain("least_squares")):
        assert agrees(cv.fit(score, w, y, noise=noise), exact)
    as_if_known = cv.GaussianNoise(cov=noise.cov / np.expand_dims(divisor, -1))
    assert not agrees(cv.fit(cv.scores.least_squares, w, y, noise=as_if_known), exact)


CHANGES = {
    "must be the mean of the replicates": lambda a, b: {0: 2 * a},
    "not exactly one of the columns": lambda a, b: {"sbp": a},
    "have 100 rows, but w has 400": lambda a, b: {0: a[:100]},
    "two or more to a row": lambda a, b: {0: a[:, 0]},
    "same rows and occasions": lambda a, b: {0: a, 1: b[::-1]},
    "hold 5 repeated": lambda a, b: {0: a[55:]},
    "never differ": lambda a, b: {0: a[:, [0, 0]]},
}


@pytest.mark.parametrize("cause", CHANGES)
def test_bad_replicates_are_named(cause, measured):
    tables, y = measured
    with pytest.raises(ValueError, match=cause):
        cv.fit(
            cv.scores.least_squares, tables[:, 0], y, noise=cv.Replicates(CHANGES[cause](*tables.transpose(2, 0, 1)))
        )
