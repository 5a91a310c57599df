import re
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest

from ccsgd_verify.report import html
from ccsgd_verify.report.glossary import terms_in
from ccsgd_verify.report.shift_table import shift_chart
from ccsgd_verify.results import Chart, Description, Location, Mark, Report, Series, Shift


def words(page):
    return " ".join(re.sub(r"<(style|script).*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL).split())


def section(page, name):
    return words(re.search(f'<section id="{name}">.*?</section>', page, re.DOTALL)[0])


def cards(page):
    return [words(card) for card in re.findall("<article.*?</article>", page, re.DOTALL)]


def case_cards(page):
    return page.split('<details class="case"')[1:]


def headline(page):
    return words(re.search("<h1>.*</h1>", page)[0]).split()[-1]


@pytest.fixture(scope="module")
def page(mixed):
    return html.render([mixed])


def test_the_page_runs_from_the_verdict_to_the_replay_commands(page):
    places = [page.index(f'id="{name}"') for name in ("verdict", "findings", "overview", "evidence", "reproduce")]
    assert places == sorted(places)
    assert "Failed 2 of 10 cases failed." in words(page)
    assert "Partial run: 1 case did not finish." in words(page)
    assert "seed 7 effort quick" in words(page)
    assert "numpy 2.1.0" in words(page)


def test_a_claim_stands_with_its_evidence_and_labelled_bands(page):
    text = words(page)
    assert "as its mean. Measured error 0.02 Tolerance 0.1 Smallest detectable 0.05" in text
    assert "CCSGD (band: 95% interval over replicates)" in text
    assert "CCSGD (bars: 99.9% interval)" in text
    assert "1,000 (rejected), then 10,000 (confirmation, not rejected)" in text
    assert "kurtosis not a number exponent −∞" in text


def test_one_finding_across_variants_is_told_once(page):
    findings = section(page, "findings")
    assert findings.count("Look for float()") == 1
    assert "dense" in findings
    assert "diagonal" in findings
    assert [card.split()[:3] for card in cards(page)] == [
        ["✕", "fail", "identity"],
        ["?", "inconclusive", "growth"],
        ["!", "passed", "after"],
        ["⊗", "expected", "failure"],
    ]


def test_the_first_screen_says_what_was_checked_and_plots_both_methods(kinked):
    findings = section(html.render([kinked]), "findings")
    assert findings.startswith(
        "Checked A score Data 641 rows of a data set Inputs age, disea, sex Noise Gaussian error with sd 4 in disea "
        "Expected The squared error should fall as 1/t."
    )
    assert "uncorrected SGD" in findings
    assert "From the convergence check (fail)" in findings
    assert "Bias by component" not in findings


def test_without_a_description_each_case_still_names_its_noise(make_result, make_report):
    page = html.render([make_report(make_result("a/identity", evidence={"noise": "sd 1"}))])
    assert "noise sd 1" in words(case_cards(page)[0])


def test_without_a_convergence_plot_another_comparison_leads(kinked):
    assert "Bias by component" in section(html.render([replace(kinked, results=kinked.results[:3])]), "findings")


def test_each_cause_has_one_card_with_its_line_and_its_cost(kinked):
    contract, kink = cards(html.render([kinked]))
    assert "util.py, line 3 theta -= 1" in contract
    assert kink.count("model.py, line 14") == kink.count("np.clip(eta, -3, 3)") == 1
    assert "age 1.50 1.50 (+0.0002 ± 0.001) 1.25 (−0.25) negligible" in kink
    assert "disea 0.0350 0.0310 (−0.004 ± 0.0004) 0.0260 (−0.009) matters" in kink
    assert "sex −2.00 none found −1.00 (+1) may matter" in kink
    assert "holomorphy ✕ identity ✕ convergence" in kink


@pytest.mark.parametrize(
    ("matters", "row"), [(False, "age 100 100 90.0 Where"), (True, "age 100.00 100.02 (+0.02) 90.000 (−10) matters")]
)
def test_a_pass_shows_its_estimates_and_any_shift_that_matters(make_result, make_report, matters, row):
    result = make_result("a/convergence", shifts=(Shift("age", 100.0, 100.02, 90.0, matters=matters),))
    findings = section(html.render([make_report(result)]), "findings")
    assert row in findings
    assert ("every shift is negligible" in findings) != matters


def test_a_failure_does_not_stand_beside_a_table_that_says_all_is_well(make_result, make_report):
    passed = make_result("a/convergence", shifts=(Shift("age", 1.0, 1.0, 0.9, matters=False),))
    assert "negligible" not in words(html.render([make_report(make_result("a/growth", "fail"), passed)]))


def test_a_subject_with_no_claim_checked_is_not_headed_as_a_pass(make_result, make_report):
    results = [make_result(f"{subject}/identity") for subject in "abc"]
    page = html.render([make_report(*results, make_result("silent/contract"))])
    assert section(page, "findings").endswith("silent ? inconclusive")


def test_a_long_table_keeps_the_shifts_that_matter(make_result, make_report):
    shifts = [Shift(f"w{i}", 1.0, 1.0, 1.0 + i, matters=i == 3) for i in range(2000)]
    findings = section(html.render([make_report(make_result("net/identity", shifts=tuple(shifts)))]), "findings")
    assert re.findall(r"w(\d+)", findings) == ["3", *map(str, range(1993, 2000))]
    assert "8 most affected of 2,000 parameters" in findings


def test_of_many_subjects_those_that_need_attention_lead_or_else_one_example(make_result, make_report, charts):
    sound = [make_result(f"s{i}/convergence", charts=charts) for i in range(130)]
    expected = make_result("logistic/holomorphy", "fail", expected_failure="It has poles.")
    report = replace(make_report(expected, *sound), subjects=(Description(subject="s7", noise="sd 3 in age"),))
    page = html.render([report])
    assert re.findall(r"\bs\d+|logistic", section(page, "findings")) == ["s0"]
    assert "logistic: holomorphy" in section(page, "expected")
    assert "s7 Noise sd 3 in age" in words(page)

    page = html.render([make_report(*sound, make_result("vague/growth", "inconclusive"), make_result("bad/a", "fail"))])
    assert re.findall(r"<h2>(\w+) <span", page) == ["bad", "vague"]


@pytest.mark.parametrize(
    ("estimate", "limit", "reading"),
    [
        (-0.689, 0.0, "Under the limit by 0.689"),
        (0.2, 0.0, "Over the limit by 0.2"),
        (-0.2, 0.1, "Measured −0.2 Allowed at most 0.1"),
    ],
)
def test_a_one_sided_test_is_read_against_its_limit(make_result, make_report, estimate, limit, reading):
    result = make_result("a/error_bounds", estimate=estimate, tolerance=limit, detectable=0.03, one_sided=True)
    text = words(html.render([make_report(result)]))
    assert f"{reading} Smallest detectable excess 0.03" in text
    assert "Tolerance" not in text


def test_the_legend_lists_no_band_that_cannot_be_seen(make_result, make_report):
    wide = Series("wide", "measured", (1, 2), (1, 1), (0.5, 0.5), (1.5, 1.5), "95% interval")
    narrow = Series("narrow", "other", (1, 2), (3, 3), (2.999, 2.999), (3.001, 3.001), "95% interval")
    text = words(html.render([make_report(make_result("a/rates", charts=(Chart("", "", "", (wide, narrow)),)))]))
    assert "wide (band: 95% interval) narrow The intervals of “narrow” are too narrow to draw." in text


@pytest.mark.parametrize(
    ("text", "defined"),
    [
        ("E Re g(θ; W + iV, y)", ["θ", "y", "W", "V", "g", "Re", "E"]),
        ("standard normals n, at T = 3", ["T"]),
        ("d = 4, with poles", ["d", "pole"]),
        ("It doesn’t, e.g. here <code>z @ theta0</code> <svg d='m'>", []),
    ],
)
def test_only_the_symbols_in_use_are_defined(text, defined):
    assert list(terms_in(text)) == defined


def test_symbols_are_defined_on_the_first_screen_and_each_check_is_explained(kinked, make_result):
    novel = make_result("clip/novel", claim="Ω is right.")
    page = html.render([replace(kinked, results=(*kinked.results, novel))])
    opening = words(page.partition('id="overview"')[0])
    assert "θ : the parameters" in opening
    assert "Ω" not in opening
    assert "Ω the covariance" in section(page, "terms")
    assert "growth" not in section(page, "overview")
    assert "identity Does the correction remove the bias" in section(page, "overview")
    assert "novel Ω is right." in section(page, "overview")


def test_a_report_of_format_1_has_a_page_with_all_its_messages():
    report = Report.from_json(Path(__file__).with_name("format_1.json"))
    page = html.render([report])
    assert len(case_cards(page)) == len(report.results) + len(report.unfinished)
    assert all(result.message in unescape(words(page)) for result in report.results)
    assert cards(page)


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
    fields |= {"cause": text, "locations": (Location(text, 1, text, text),), "shifts": (Shift(text, 1, 2, 3),)}
    fields["message"] = f"{text} `{text}`"
    result = make_result(f"{text}/{text}/{text}", "fail", estimate=1, evidence={text: text}, charts=(chart,), **fields)
    description = Description(subject=text, kind=text, noise=text, data=text, columns=(text,), rate=text)
    report = replace(make_report(result, python=text, unfinished=(f"{text}/b",)), subjects=(description,))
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


def test_a_merged_card_holds_the_figures_of_one_run_and_names_it(kinked, make_result, make_report):
    milder = make_report(
        make_result("clip/holomorphy", "fail", cause="a kink", message="An older kink."),
        make_result("clip/identity", "inconclusive", cause="a kink"),
        make_result("clip/growth", "fail", cause="overflow"),
        python="3.11.9",
    )
    page = html.render([milder, kinked])
    assert [re.search(r"fail (.*) Figures from Python (\S+)", card).groups() for card in cards(page)] == [
        ("changes θ", "3.12.1"),
        ("a kink", "3.12.1"),
        ("overflow", "3.11.9"),
    ]
    holomorphy, identity, *_ = map(words, case_cards(page))
    assert "clip: holomorphy Figures from Python 3.11.9 An older kink." in holomorphy
    assert "clip: identity Figures from Python 3.12.1" in identity
    assert "The runs differ in 4 cases." in words(page)


def test_a_repeated_id_hides_no_failure(make_result, make_report):
    report = make_report(make_result("a/identity", "fail"), make_result("a/identity"))
    assert "fail 1/2" in section(html.render([report]), "overview")


def test_a_partial_or_empty_run_is_not_a_pass(make_result, make_report):
    partial = make_report(make_result("a/identity"), unfinished=("a/growth",))
    assert headline(html.render([partial])) == headline(html.render([make_report()])) == "Inconclusive"
    with pytest.raises(ValueError, match="at least one report"):
        html.render([])


def test_500_failures_with_two_charts_each_are_all_drawn_in_under_10_mb(mixed, make_report, tmp_path):
    failure = replace(mixed.results[1], verdict=mixed.verdict, message="word " * 80, advice="word " * 80)
    results = [replace(failure, subject=f"s{i}", case_id=f"s{i}/identity") for i in range(500)]
    make_report(*results).to_html(tmp_path / "new" / "report.html")
    assert (tmp_path / "new" / "report.html").stat().st_size < 10e6
    assert {card.count('class="plot"') for card in case_cards((tmp_path / "new" / "report.html").read_text())} == {2}


def test_a_formula_s_level_is_not_taken_for_a_symbol():
    assert terms_in("region[T.south]") == {}
    assert list(terms_in("It ends at T.")) == ["T"]


def test_the_chart_beside_a_table_of_shifts_shows_that_table(kinked):
    findings = section(html.render([replace(kinked, results=kinked.results[1:])]), "findings")
    assert "Where training ends shift from" in findings
    assert "Error against steps" not in findings
    corrected, uncorrected = shift_chart(kinked.results[2].shifts).series
    assert (*corrected.y[:2], *uncorrected.y) == pytest.approx((0.0002, -0.004, -0.25, -0.009, 1))
