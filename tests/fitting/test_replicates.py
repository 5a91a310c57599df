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
def test_standard_errors_are_those_of_the_stacked_equations(averaged, sandwich, agrees):
    rng = np.random.default_rng(0)
    z = rng.standard_normal((4000, 2))
    z = z[np.argsort(-z[:, 0])]  # the rows that are measured again are not typical, so the shifts matter
    tables = z[:, None] + rng.multivariate_normal([0, 0], [[0.2, 0.1], [0.1, 0.15]], (4000, 3)) - [[0], [1], [3]]
    tables[600:, 1:] = tables[300:, 2] = np.nan
    y, counts = rng.normal(z @ [2, 1], 0.3), np.isfinite(tables[..., 0]).sum(axis=1)
    w, divisor = (np.nanmean(tables, axis=1), counts[:, None]) if averaged else (tables[:, 0], 1)

    def stacked(unknown):
        theta, omega, shifts = unknown[:2], unknown[2:5], np.vstack([[0, 0], unknown[5:].reshape(2, 2)])
        means = np.nanmean(tables - shifts, axis=1)
        deviations = np.nan_to_num(tables - shifts - means[:, None])
        squares = np.einsum("nki,nkj->nij", deviations, deviations)[:, [0, 0, 1], [0, 1, 1]]
        level = means - means.mean(axis=0) + w.mean(axis=0) if averaged else w
        score = (level @ theta - y)[:, None] * level - omega[[[0, 1], [1, 2]]] @ theta / divisor
        return np.hstack([score, squares - np.outer(counts - 1, omega), deviations[:, 1:].reshape(-1, 4)])

    exact = sandwich(stacked, [2, 1, 0.2, 0.1, 0.15, -1, -1, -3, -3])
    exact.params, exact.bse = exact.params[:2], exact.bse[:2]
    noise = cv.Replicates({0: tables[..., 0], 1: tables[..., 1]})
    for score in (cv.scores.least_squares, lambda t, z, y: cv.scores.least_squares(t, z, y) * [1, 2]):
        assert agrees(cv.fit(score, w, y, noise=noise), exact)
    as_if_known = cv.GaussianNoise(cov=noise.cov / np.expand_dims(divisor, -1))
    assert not agrees(cv.fit(cv.scores.least_squares, w, y, noise=as_if_known), exact)


def test_a_shift_between_occasions_changes_no_slope(measured):
    tables, y = measured

    def fit(table):
        w = np.column_stack([np.ones(len(y)), np.nanmean(table, axis=1)])
        return cv.fit(cv.scores.least_squares, w, y, noise=cv.Replicates({1: table}))

    level, shifted = fit(tables[..., 0]), fit(tables[..., 0] - [0, 5, 2])
    np.testing.assert_allclose(shifted.conf_int()[1], level.conf_int()[1], rtol=1e-4)
    assert shifted.naive_params[1] < 0.8 * level.naive_params[1]


def test_measurements_that_stand_on_every_row_of_a_person_count_once(measured):
    tables, y = measured

    def fit(rows, **options):
        noise = cv.Replicates({0: tables[rows, :, 0]})
        return cv.fit(cv.scores.least_squares, tables[rows, :1, 0], y[rows], noise=noise, **options)

    person = np.repeat(np.arange(400), 3)
    np.testing.assert_allclose(fit(person, groups=person).conf_int(), fit(np.arange(400)).conf_int(), rtol=1e-4)


def test_measurements_that_are_equal_by_rounding_all_count():
    rng = np.random.default_rng(0)
    z = rng.normal(0, 2, 1000)
    table = rng.normal(z[:, None] + [0, 0]).round()
    arguments = {"w": table[:, :1], "y": rng.normal(z), "noise": cv.Replicates({0: table})}
    clinics = cv.fit(cv.scores.least_squares, groups=np.arange(1000) % 5, **arguments)
    assert clinics.params == pytest.approx(cv.fit(cv.scores.least_squares, **arguments).params)


CHANGES = {
    "must be the mean of the replicates": lambda a, b: {0: 2 * a},
    "not exactly one of the columns": lambda a, b: {"sbp": a},
    "have 100 rows, but w has 400": lambda a, b: {0: a[:100]},
    "two or more to a row": lambda a, b: {0: a[:, 0]},
    "same people and occasions": lambda a, b: {0: a, 1: b[::-1]},
    "shows 5 errors": lambda a, b: {0: a[55:]},
    "never differ": lambda a, b: {0: a[:, [0, 0]]},
}


@pytest.mark.parametrize("cause", CHANGES)
def test_bad_replicates_are_named(cause, measured):
    tables, y = measured
    with pytest.raises(ValueError, match=cause):
        cv.fit(
            cv.scores.least_squares, tables[:, 0], y, noise=cv.Replicates(CHANGES[cause](*tables.transpose(2, 0, 1)))
        )
