import io

import numpy as np
import pytest

import ccsgd_verify as cv


@pytest.fixture
def data(simulate):
    return simulate("least_squares")


def test_tables_give_names_and_arrays_give_arrays(data):
    named = cv.fit(cv.scores.least_squares, data.w, data.y, noise=data.noise)
    bare = cv.fit(cv.scores.least_squares, data.w.to_numpy(), data.y, noise=cv.GaussianNoise(sd=[0, 0.5, 0]))
    assert list(named.params.index) == list(named.conf_int().index) == list(named.cov_params()) == list(data.w)
    assert isinstance(bare.params, np.ndarray)
    np.testing.assert_allclose(bare.conf_int(), named.conf_int())
    with pytest.raises(ValueError, match="alpha must be below 1"):
        bare.conf_int(95)


def test_summary_puts_the_naive_fit_beside_the_corrected_one(data):
    fit = cv.fit(cv.scores.least_squares, data.w, data.y, noise=data.noise)
    (line,) = (line for line in fit.summary().splitlines() if line.startswith("x "))
    expected = [fit.params.x, fit.bse.x, 0, *fit.conf_int().loc["x"], fit.naive_params.x, fit.naive_bse.x]
    np.testing.assert_allclose(list(map(float, line.split()[1:])), expected, rtol=1e-4)


def test_sensitivity_refits_with_the_variance_scaled(data):
    fit = cv.fit(cv.scores.least_squares, data.w, data.y, noise=data.noise)
    table, w = fit.sensitivity([0, 1, 2, 50]), data.w.to_numpy()
    for factor in (0, 1, 2):
        moments = w.T @ w - len(w) * np.diag([0, 0.25 * factor, 0])
        np.testing.assert_allclose(table.params.loc[factor], np.linalg.solve(moments, w.T @ data.y))
    assert table.loc[50].isna().all()
    with pytest.raises(ValueError, match="factor must be positive"):
        fit.sensitivity([-1])


def test_plot_shows_each_parameter_and_marks_refused_fits(data):
    w = data.w.rename(columns={"other": r"$\cost$"})
    fit = cv.fit(cv.scores.least_squares, w, data.y, noise=data.noise)
    figure = fit.plot_sensitivity([0, 1, 50])
    figure.savefig(io.BytesIO(), format="svg")
    assert [axes.get_title() for axes in figure.axes] == list(w)
    estimates, refused, _ = figure.axes[1].lines
    np.testing.assert_allclose(estimates.get_ydata(), [fit.naive_params.x, fit.params.x, np.nan])
    assert list(refused.get_xdata()) == [50]
