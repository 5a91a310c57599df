import numpy as np
import pytest
from scipy.stats import norm

from ccsgd_verify.report import html
from ccsgd_verify.report.across import BIAS_Z, MEASURED_RATE, PREDICTED_RATE, SLOPE_ON_M, UNCORRECTED_Z, across
from ccsgd_verify.report.charts import draw


@pytest.fixture
def results(make_result):
    z = {"a": 1.0, "b": -2.0, "c": 0.5, "d": 9.0}
    found = [make_result("other/bias")]
    for name, value in z.items():
        evidence = {BIAS_Z: value, UNCORRECTED_Z: 50 * value}
        found.append(make_result(f"{name}/bias", "fail" if value > 4 else "pass", evidence=evidence))
        evidence = {SLOPE_ON_M: value / 100 - 1, PREDICTED_RATE: -value, MEASURED_RATE: value}
        found.append(make_result(f"{name}/rate", evidence=evidence))
    return found


def test_the_figures_hold_every_result_whatever_its_verdict(results):
    together = across(results)
    quantiles, sizes, slopes, rates = together.charts
    assert together.passes == {"bias": (3, 4), "rate": (4, 4)}
    assert quantiles.series[0].y == (-2, 0.5, 1, 9)
    np.testing.assert_allclose(quantiles.series[0].x, norm.ppf([1 / 8, 3 / 8, 5 / 8, 7 / 8]))
    corrected, uncorrected, normal = sizes.series
    assert (corrected.x, uncorrected.x) == ((0.5, 1, 2, 9), (25, 50, 100, 450))
    np.testing.assert_allclose(2 * norm.cdf(normal.x) - 1, normal.y)
    np.testing.assert_allclose(slopes.series[0].y, [-0.99, -1.02, -0.995, -0.91])
    assert (rates.series[0].x, rates.series[0].y) == ((-1, 2, -0.5, -9), (1, -2, 0.5, 9))


def test_only_a_page_with_that_evidence_has_the_figures(results, make_report):
    assert "bias 3 of 4; rate 4 of 4." in html.render([make_report(*results)])
    assert 'id="across"' not in html.render([make_report(*results[:5])])


def test_evidence_that_is_not_finite_or_no_number_breaks_nothing(results, make_result):
    odd = [make_result(f"{value}/rate", evidence={SLOPE_ON_M: value}) for value in (np.nan, np.inf, "text")]
    assert draw(across([*results, *odd]).charts[2]).left_out == {"6 problems": 2}


def test_a_run_on_other_subjects_lacks_nothing_and_is_drawn_once(results, make_result, make_report):
    claims, old, new = make_report(*results), *(make_report(make_result("x/identity"), python=v) for v in "12")
    page = html.render([old, new, claims, claims])
    assert "Every case has the same outcome" in page
    assert "∅" not in page
    assert "4 problems" in page
    # Once the runs share a subject, or one is empty, what either lacks is missing.
    assert "∅" in html.render([old, make_report(make_result("x/identity"), *results)])
    assert "∅" in html.render([old, make_report()])
