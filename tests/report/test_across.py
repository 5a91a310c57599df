import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from ccsgd_verify.report import html
from ccsgd_verify.report.across import SLOPE_ON_M, claims_in
from ccsgd_verify.report.cases import line_up
from ccsgd_verify.report.charts import draw


@pytest.fixture
def results(make_claims, make_result):
    return [make_result("other/identity"), *make_claims({"a": 1.0, "b": -2.0, "c": 0.5, "d": 9.0})]


def text_of(report):
    return " ".join(re.sub("<[^>]*>", " ", html.render([report]).partition("<body>")[2]).split())


def test_the_figures_hold_every_result_whatever_its_verdict(results, make_report):
    identity, unbiasedness, slopes, rates = (claim.figure[1] for claim in claims_in(line_up([make_report(*results)])))
    corrected, uncorrected, normal = identity.series
    assert (corrected.x, uncorrected.x) == ((0.5, 1, 2, 9), (25, 50, 100, 450))
    np.testing.assert_allclose(2 * norm.cdf(normal.x) - 1, normal.y)
    assert unbiasedness.series[1].x == (5, 10, 20, 90)
    np.testing.assert_allclose(slopes.series[0].y, [-0.99, -1.02, -0.995, -0.91])
    assert (rates.series[0].x, rates.series[0].y) == ((-1, 2, -0.5, -9), (1, -2, 0.5, 9))


def test_the_page_leads_with_each_claim_its_result_and_its_figure(results, make_report):
    text = text_of(make_report(*results))
    places = [text.index(words) for words in ("Identity ✕", "Unbiasedness ✓", "Variance as 1/m ✓", "Rates ✓")]
    assert places == sorted(places)
    assert places[-1] < text.index("Finding of")
    assert "3 of 4 cases pass ; 1 fail. The z-scores of the bias have mean 2.12 and sd 4.77" in text
    assert "between −1.020 and −0.910" in text
    assert "by 3.00 at the median, and 18.00 at most" in text


def test_a_claim_with_an_unfinished_case_is_no_pass(results, make_report):
    text = text_of(make_report(*results, unfinished=("e/score_identity", "e/unbiasedness")))
    assert "Unbiasedness … unfinished" in text
    assert "4 of 5 cases pass ; 1 unfinished" in text


def test_only_a_page_with_that_evidence_has_the_claims(results, make_report):
    assert 'id="across"' not in html.render([make_report(*results[:5])])
    assert 'id="across"' not in html.render([make_report(*(replace(result, evidence={}) for result in results))])


def test_evidence_that_is_not_finite_or_no_number_breaks_nothing(results, make_result, make_report):
    odd = [make_result(f"{value}/score_variance", evidence={SLOPE_ON_M: value}) for value in (np.nan, np.inf, "text")]
    assert draw(claims_in(line_up([make_report(*results, *odd)]))[2].figure[1]).left_out == {"6 problems": 2}


def test_a_run_on_other_subjects_lacks_nothing_and_is_drawn_once(results, make_result, make_report):
    claims, old, new = make_report(*results), *(make_report(make_result("x/identity"), python=v) for v in "12")
    page = html.render([old, new, claims, claims])
    assert "Every case has the same outcome" in page
    assert "∅" not in page
    assert "4 problems" in page
    # Once the runs share a subject, or one is empty, what either lacks is missing.
    assert "∅" in html.render([old, make_report(make_result("x/identity"), *results)])
    assert "∅" in html.render([old, make_report()])
