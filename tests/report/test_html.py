import re
from dataclasses import replace

import pytest

from ccsgd_verify.report import html
from ccsgd_verify.report.charts import draw
from ccsgd_verify.results import Chart, Mark, Series


def words(page):
    return " ".join(re.sub(r"<(style|script).*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL).split())


def section(page, name):
    return words(re.search(f'<section id="{name}">.*?</section>', page, re.DOTALL)[0])


def headline(page):
    return words(re.search("<h1>.*</h1>", page)[0]).split()[-1]


@pytest.fixture(scope="module")
def page(mixed):
    return html.render([mixed])


@pytest.fixture
def one_drawing(monkeypatch, charts):
    """Every chart becomes the same real drawing, which keeps large reports quick."""
    drawing = draw(charts[0], "a")
    monkeypatch.setattr(html, "draw", lambda chart, name: drawing)


def test_the_page_runs_from_the_verdict_to_the_replay_commands(page):
    places = [page.index(f'id="{name}"') for name in ("verdict", "findings", "overview", "evidence", "reproduce")]
    assert places == sorted(places)
    assert "Failed 2 of 10 cases failed. Partial run: 1 case did not finish." in words(page)
    assert "seed 7 effort quick" in words(page)
    assert "numpy 2.1.0" in words(page)


def test_a_claim_stands_with_its_evidence_and_labelled_bands(page):
    text = words(page)
    assert "as its mean. Measured error 0.02 Tolerance 0.1 Smallest detectable 0.05" in text
    assert "CCSGD (band: 95% interval over replicates)" in text
    assert "CCSGD (bars: 99.9% interval)" in text
    assert "1,000 (rejected), then 10,000 (confirmation, not rejected)" in text
    assert "kurtosis not a number exponent -∞" in text


def test_one_finding_across_variants_is_told_once(page):
    findings = section(page, "findings")
    assert findings.count("Look for float()") == 1
    assert "dense" in findings
    assert "diagonal" in findings
    assert "logistic" not in findings
    assert "logistic: holomorphy" in section(page, "expected")
    assert "logistic: identity" in section(page, "surprises")


def test_different_findings_are_not_merged(make_result, make_report):
    results = [make_result(f"a/identity/{advice}", "fail", advice=advice) for advice in ("poles", "abs")]
    assert section(html.render([make_report(*results)]), "findings").count("What to do:") == 2


def test_ids_are_unique_and_every_reference_has_its_target(page):
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#([\w-]+)', page)) <= set(ids)


def test_users_text_stays_text(make_result, make_report):
    text = '"><i>{{ 1 }}'
    series = Series(text, "measured", (0,), (1,), (0,), (2,), text)
    chart = Chart(text, text, text, (series,), (Mark(text, "y", 1),), categories=(text,))
    fields = dict.fromkeys(("message", "advice", "claim", "units", "replay", "expected_failure"), text)
    result = make_result(f"{text}/{text}/{text}", "fail", estimate=1, evidence={text: text}, charts=(chart,), **fields)
    report = make_report(result, python=text, unfinished=(f"{text}/b",))
    for reports in ([report], [report, report]):
        page = html.render(reports)
        assert "<i>" not in page
        assert "&lt;i&gt;{{ 1 }}" in page


def test_merged_runs_take_the_worst_verdict_and_show_what_is_missing(make_result, make_report):
    old = make_report(make_result("a/identity"), make_result("a/growth"), python="3.11.9")
    new = make_report(make_result("a/identity", "fail", message="It is biased."), python="3.14.0")
    page = html.render([old, new])
    assert [headline(page), headline(html.render([old, old]))] == ["Failed", "Passed"]
    assert "It is biased." in section(page, "findings")
    assert "✓ 3.11.9 ✕ 3.14.0 ✓ 3.11.9 ∅ 3.14.0" in section(page, "overview")
    assert "Python 3.14.0: missing" in words(page)


def test_a_repeated_id_hides_no_failure(make_result, make_report):
    report = make_report(make_result("a/identity", "fail"), make_result("a/identity"))
    assert "fail 1/2" in section(html.render([report]), "overview")


def test_a_partial_or_empty_run_is_not_a_pass(make_result, make_report):
    partial = make_report(make_result("a/identity"), unfinished=("a/growth",))
    assert headline(html.render([partial])) == headline(html.render([make_report()])) == "Inconclusive"
    with pytest.raises(ValueError, match="at least one report"):
        html.render([])


@pytest.mark.usefixtures("one_drawing")
def test_short_of_room_failures_are_drawn_first_then_a_variant_each(make_result, make_report, charts, monkeypatch):
    monkeypatch.setattr(html, "MOST_CHARTS", 24)
    results = [make_result(f"s{i // 5}/identity/v{i % 5}", charts=charts) for i in range(50)]
    results[-2:] = [make_result(result.case_id, "fail", charts=charts) for result in results[-2:]]
    page = html.render([make_report(*results)])
    cards = page.split('<details class="case"')[1:]
    assert [i for i, card in enumerate(cards) if 'class="plot"' in card] == [0, 1, *range(5, 45, 5), 48, 49]
    assert "charts are drawn for 12 cases" in words(page)


@pytest.mark.usefixtures("one_drawing")
def test_500_failures_with_two_charts_each_stay_under_10_mb(mixed, make_report, tmp_path):
    failure = replace(mixed.results[1], verdict=mixed.verdict, message="word " * 80, advice="word " * 80)
    results = [replace(failure, subject=f"s{i}", case_id=f"s{i}/identity") for i in range(500)]
    make_report(*results).to_html(tmp_path / "new" / "report.html")
    assert (tmp_path / "new" / "report.html").stat().st_size < 10e6
