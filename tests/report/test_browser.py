"""The page as a reader meets it, in headless Chromium."""

import shutil
import subprocess
from dataclasses import replace

import pytest
from matplotlib.image import imread

from ccsgd_verify.report.html import write_html

sync_api = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def address(mixed, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    mixed.to_html(path)
    return path.as_uri()


@pytest.fixture(scope="module")
def merged(make_result, make_report, tmp_path_factory):
    """The address of a long page of two runs, which differ in two cases."""
    ids = [f"{subject}/{check}" for subject in ("tanh", *"abcdefghijklmnop") for check in ("holomorphy", "identity")]
    results = [make_result(case_id, message="As the identity needs.") for case_id in ids]
    results.append(replace(make_result("Gr_e/growth", message="Fine."), subject="Größe 血圧 café"))
    changed = [make_result("c/identity", "fail") if result.case_id == "c/identity" else result for result in results]
    path = tmp_path_factory.mktemp("merged") / "report.html"
    write_html([make_report(*results), make_report(*changed[1:], python="3.14.0")], path)
    return path.as_uri()


@pytest.fixture
def tab(browser):
    """An empty tab. Whatever a test does with it, it logs no error and fetches nothing but reports."""
    tab, errors, requests = browser.new_page(), [], []
    tab.on("console", lambda message: errors.append(message.text))
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("request", lambda request: requests.append(request.url))
    yield tab
    tab.close()
    assert errors == []
    assert all(url.startswith("file:") and url.endswith("/report.html") for url in requests)


@pytest.fixture
def page(tab, address):
    tab.goto(address)
    return tab


@pytest.fixture
def long_page(tab, merged):
    tab.goto(merged)
    return tab


def shown(page):
    return page.locator(".case:visible").evaluate_all("cases => cases.map(c => c.dataset.id)")


def tab_to(page, selector):
    for _ in range(100):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"The Tab key never reaches {selector}.")


def is_uncovered(locator):
    """Whether the element's top edge is on the screen, with nothing in front of it."""
    return locator.evaluate("""element => {
        const box = element.getBoundingClientRect();
        return element.contains(document.elementFromPoint(box.left + 20, box.top + 2));
    }""")


def test_plots_are_drawn_and_nothing_overflows_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.locator(".case .plot svg:visible").count() == 2
    curve = page.locator('.plot .line[stroke="#0072b2"]').first.bounding_box()
    assert curve["width"] > 200
    assert curve["height"] > 100
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_verdict_the_data_and_the_plot_fit_on_the_first_screen(tab, kinked, tmp_path):
    kinked.to_html(tmp_path / "report.html")
    tab.goto((tmp_path / "report.html").as_uri())
    for part in ("h1", ".description", ".finding", "#findings figure"):
        sync_api.expect(tab.locator(part).first).to_be_in_viewport(ratio=1)
    tab.set_viewport_size({"width": 360, "height": 740})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    assert tab.locator(".finding").evaluate_all("cards => cards.every(card => card.scrollWidth <= card.clientWidth)")


def test_the_keyboard_follows_a_link_and_copies_the_replay_command(page):
    page.get_by_role("button", name="Fold all", exact=True).click()
    page.locator("h1").click()
    tab_to(page, '.grid [data-check="growth"] a')
    page.keyboard.press("Enter")
    tab_to(page, ".command button")
    page.keyboard.press("Enter")
    assert page.locator(":focus").inner_text() == "Copied"
    page.get_by_label("Filter by text").press("ControlOrMeta+V")
    assert page.get_by_label("Filter by text").input_value() == "replay --case faulty/growth"


@pytest.mark.parametrize("width", [360, 720, 1280])
def test_a_link_shows_the_cases_heading_and_back_returns_to_the_link(long_page, width):
    long_page.set_viewport_size({"width": width, "height": 600})
    link = long_page.locator('.grid tr:has(th:text-is("e")) [data-check="identity"] a').first
    link.focus()
    before = long_page.evaluate("scrollY")
    link.press("Enter")
    heading = long_page.locator(".case:target[open] h4")
    assert "e: identity" in heading.inner_text()
    assert is_uncovered(heading)
    assert long_page.evaluate("scrollY") > before + 600

    long_page.go_back()
    sync_api.expect(link).to_be_in_viewport()
    sync_api.expect(link).to_be_focused()
    assert long_page.evaluate("scrollY") == before
    long_page.go_forward()
    sync_api.expect(heading).to_be_in_viewport()


def test_an_address_with_a_case_opens_at_that_case(tab, merged):
    tab.goto(f"{merged}#case-9")
    assert is_uncovered(tab.locator("#case-9[open] h4"))


def test_the_filter_works_and_a_link_gets_past_it(page):
    assert len(shown(page)) == 10
    page.get_by_label("Filter by text").fill("IDENTITY faulty")
    assert len(shown(page)) == 3
    page.get_by_label("Filter by verdict").select_option("pass")
    assert shown(page) == ["faulty/identity/low-rank"]
    assert page.locator("output").inner_text() == "Showing 1 of 10"

    page.get_by_role("button", name="Fold all", exact=True).click()
    page.locator('.grid [data-check="identity"] a').first.click()
    assert page.locator(".case[open]:visible").get_attribute("data-id") == "sound/identity"


def test_the_filter_finds_names_as_they_are_shown(long_page):
    for query, found in {
        "tanh: identity": ["tanh/identity"],
        "tanh/identity": ["tanh/identity"],
        "a: identity": ["a/identity"],
        "tanh needs": ["tanh/holomorphy", "tanh/identity"],
        "größe": ["Gr_e/growth"],
        "GROSSE cafe": ["Gr_e/growth"],
        "cafe\N{COMBINING ACUTE ACCENT}": ["Gr_e/growth"],
        "血圧: growth": ["Gr_e/growth"],
        "血糖": [],
    }.items():
        long_page.get_by_label("Filter by text").fill(query)
        assert shown(long_page) == found, query


def test_filtering_far_down_the_list_shows_the_first_match(long_page):
    long_page.locator(".case").last.scroll_into_view_if_needed()
    long_page.get_by_label("Filter by text").fill("holomorphy")
    assert is_uncovered(long_page.locator(".case:visible h4").first)


@pytest.mark.parametrize("leave", ["by a link to a hidden case", "for another page"])
def test_after_back_the_filter_agrees_with_its_box(page, merged, leave):
    page.get_by_label("Filter by text").fill("faulty")
    page.get_by_label("Filter by verdict").select_option("pass")
    if leave == "for another page":
        page.goto(merged)
    else:
        page.locator('.grid [data-check="contract"] a').click()
    assert len(shown(page)) > 1
    page.go_back()
    sync_api.expect(page.get_by_label("Filter by text")).to_have_value("faulty")
    assert page.get_by_label("Filter by verdict").input_value() == "pass"
    assert shown(page) == ["faulty/identity/low-rank"]


def test_a_merged_page_can_show_only_the_cases_that_differ(long_page):
    long_page.get_by_role("link", name="The runs differ in 2 cases").click()
    assert shown(long_page) == ["tanh/holomorphy", "c/identity"]
    long_page.get_by_label("Only where the runs differ").uncheck()
    assert len(shown(long_page)) == 35


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="no pdftoppm on PATH")
def test_no_printed_sheet_but_the_last_is_left_half_empty(tab, mixed, make_report, tmp_path):
    evidence = {f"figure {i}": i for i in range(3)}  # so that a case takes just over half a sheet
    results = [replace(mixed.results[1], check=check, case_id=f"sound/{check}", evidence=evidence) for check in "abc"]
    make_report(*results).to_html(tmp_path / "report.html")
    tab.goto((tmp_path / "report.html").as_uri())
    tab.pdf(path=tmp_path / "report.pdf", format="A4")
    subprocess.run(["pdftoppm", "-r", "20", "-png", "report.pdf", "sheet"], cwd=tmp_path, check=True)
    *sheets, _ = sorted(tmp_path.glob("sheet*.png"))
    assert sheets
    for sheet in sheets:
        inked_rows = (imread(sheet) < 1).any(axis=(1, 2))
        assert inked_rows[round(0.6 * len(inked_rows)) :].any()


def test_in_a_notebook_it_keeps_its_styles_to_itself_and_copies(tab, mixed):
    tab.set_content(f"<h1>Notebook</h1><input>{mixed._repr_html_()}")
    frame = tab.frame_locator("iframe")
    frame.locator(".grid a").first.click()
    assert "Failed" in frame.locator("h1").inner_text()
    assert frame.locator(".case .plot svg:visible").count() == 2
    assert tab.evaluate("document.styleSheets.length") == 0
    frame.locator(".command button").first.press("Enter")
    tab.locator("input").press("ControlOrMeta+V")
    assert tab.locator("input").input_value() == "replay --case faulty/identity/dense"


def test_the_claims_lead_and_the_last_problem_shows_its_plot_offline(tab, make_claims, make_report, tmp_path):
    make_report(*make_claims({f"d{k}": k / 60 - 1 for k in range(120)})).to_html(tmp_path / "report.html")
    tab.context.set_offline(True)
    tab.set_viewport_size({"width": 1280, "height": 900})
    tab.goto((tmp_path / "report.html").as_uri())
    assert tab.locator("#across .plot").count() == 4
    for part in (*tab.locator("#across .plot").all(), tab.locator("#filter")):
        sync_api.expect(part).to_be_in_viewport(ratio=1)

    tab.locator(".grid a").last.click()
    assert is_uncovered(tab.locator(".case:target h4"))
    assert tab.locator(".case:target").get_attribute("data-id") == "d119/ccsgd_rate"
    sync_api.expect(tab.locator('.case:target .plot .line[stroke="#0072b2"]')).to_be_in_viewport()

    tab.locator("#across a").nth(1).click()
    assert shown(tab) == [f"d{k}/unbiasedness" for k in range(120)]
    tab.get_by_label("Filter by text").fill("d119")
    sync_api.expect(tab.locator(".case:visible")).to_be_in_viewport()


def test_a_command_breaks_only_between_options(tab, make_result, make_report, tmp_path):
    options = [f"--ccsgd-some-option-{k} value-{k}" for k in range(12)]
    make_report(make_result("a/b", "fail", replay=" ".join(options))).to_html(tmp_path / "report.html")
    tab.set_viewport_size({"width": 500, "height": 740})
    tab.goto((tmp_path / "report.html").as_uri())
    lines = tab.locator(".finding .command code").evaluate("""code => {
        const lines = {}, range = new Range(), walker = document.createTreeWalker(code, NodeFilter.SHOW_TEXT);
        for (let node; (node = walker.nextNode()); ) for (let i = 0; i < node.length; i++) {
            range.setStart(node, i), range.setEnd(node, i + 1);
            const top = Math.round(range.getBoundingClientRect().top);
            lines[top] = (lines[top] ?? "") + node.data[i];
        }
        return Object.values(lines);
    }""")
    assert len(lines) > 1
    assert all(any(option in line for line in lines) for option in options)
