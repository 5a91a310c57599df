"""A figure that a result gives twice, in words and in a chart or on two cards, is the same figure."""

import re

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify._util.text import in_plain_numbers
from ccsgd_verify.checks.conclusions import conclude
from ccsgd_verify.report.html import render
from ccsgd_verify.results import Shift, explanations_of
from ccsgd_verify.stats.estimates import Estimates


def concluded(values, errors, kurtosis_over_n=0.0, **options):
    estimates = Estimates(
        name="bias",
        units="sd",
        value=np.array(values),
        error=np.array(errors),
        kurtosis_over_n=np.full(len(values), kurtosis_over_n),
        tolerance=0.1,
        **options,
    )
    return conclude([estimates], 1e-3, passed="", advice="")


def test_an_exact_claim_that_fails_inside_the_tolerance_shows_none_and_says_why():
    finding = concluded([0.02], [0.001])
    assert (finding.verdict, finding.tolerance) == ("fail", None)
    assert "The claim is exact" in finding.message
    assert [mark.label for mark in finding.charts[0].marks] == ["no error"]
    assert "tolerance" not in finding.evidence["bias"]


def test_any_other_claim_fails_only_outside_the_band_that_is_drawn():
    assert concluded([0.02], [0.001], exact=False).verdict == "pass"
    finding = concluded([0.2], [0.001], exact=False)
    (chart,) = finding.charts
    assert chart.series[0].low[0] > chart.marks[-1].until == finding.tolerance == 0.1


def test_an_interval_that_is_not_trusted_is_not_drawn_inside_the_tolerance():
    finding = concluded([0.001], [0.001], kurtosis_over_n=0.3)
    assert (finding.verdict, finding.charts, finding.estimate) == ("inconclusive", (), None)


def test_a_pass_quotes_its_largest_departure_and_its_weakest_power():
    finding = concluded([0.05, 0.001], [0.001, 0.02], exact=False, labels=["here", "there"])
    assert finding.estimate == 0.05
    assert re.match(r"0.05 ± .*the largest, here", finding.evidence["bias"])
    assert finding.detectable == pytest.approx(0.1 + (3.481 + 1.282) * 0.02, abs=1e-4)


@pytest.fixture(scope="module")
def logistic():
    """Without rows or a noise it has several cards, and a pole in every case."""
    problem = cv.Problem(lambda theta, z, y: (1 / (1 + np.exp(-z @ theta)) - y)[:, None] * z, dim=2)
    return cv.verify(problem, checks=["holomorphy", "growth", "identity"], effort="quick")


def test_a_subject_has_one_list_to_accept_and_its_cards_one_distance_to_a_pole(logistic):
    page = render([logistic])
    first, *others = re.findall("list ([^<]*?) under expected_failures", page)
    assert re.match("holomorphy(,| and) growth", first)
    assert set(others) == {first}
    told = " ".join(card.headline + card.note for card in explanations_of(logistic.results))
    assert told.count("standard deviations of the noise") == 1
    assert {result.check for result in logistic.results if "deviations of the noise" in result.message} == {
        "holomorphy"
    }


def test_where_no_shift_was_found_it_says_why(logistic):
    assert "No shift in the estimates could be found, because the rows were invented" in logistic.results[0].message


def test_a_chart_ends_at_the_bias_that_the_text_quotes():
    noise = cv.GaussianNoise(sd=[0.5])
    problem = cv.Problem(lambda theta, z: theta - 1 / (1 + z**2), dim=1, noise=noise)
    (result,) = cv.verify(problem, checks="identity", effort="quick").results
    (chart,) = (chart for chart in result.charts if chart.title == "Bias against noise scale")
    assert in_plain_numbers(f"The bias at this noise is {chart.series[0].y[-1]:.2g} in") in result.message


def test_a_shift_is_quoted_in_the_standard_errors_of_the_fit():
    """With the imaginary part dropped the fit is that of least squares on W, whose error is known."""

    def sample(rng, n):
        z = rng.standard_normal((n, 1))
        return z, z[:, 0] + rng.standard_normal(n)

    def score(theta, z, y):
        return (z.real @ theta - y)[:, None] * z.real

    problem = cv.Problem(score, dim=1, sample=sample, noise=cv.GaussianNoise(sd=[1.0]))
    (result,) = cv.verify(problem, checks="holomorphy", effort="quick").results
    standard_error = (1.5 / 2 / 10_000) ** 0.5  # the residual's variance, over that of W and over n
    quoted = re.search(r"the shift is (\S+) standard errors of a fit to 10,000 rows", result.message)
    assert float(quoted[1]) == pytest.approx(0.5 / standard_error, rel=0.12)


def test_numbers_have_one_format():
    text = f"{7600.0:#.3g}, ({-1234567.0:.2g}), {2e-5:.0e}, {1e-6:g} and {3e12:g}. `x + 1e+03` a1e+03"
    assert in_plain_numbers(text) == "7,600, (-1,200,000), 0.00002, 1e-6 and 3e12. `x + 1e+03` a1e+03"
    assert Shift("x", 7600.0, 7600.0, 5000.0).figure(7601.0) == "7,600"
