"""The page as a reader meets it, in headless Chromium."""

import shutil

import pytest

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


@pytest.fixture
def page(browser, address):
    """The open report. Whatever a test does with it, it logs no error and fetches nothing."""
    page, errors, requests = browser.new_page(), [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert (errors, requests) == ([], [address])


def shown(page):
    return page.locator(".case:visible").evaluate_all("cases => cases.map(c => c.dataset.id)")


def test_plots_are_drawn_and_nothing_overflows_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.locator(".plot svg:visible").count() == 2
    curve = page.locator('.plot path[style*="stroke:#0072b2"]').first.bounding_box()
    assert curve["width"] > 200
    assert curve["height"] > 100
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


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


def test_in_a_notebook_it_keeps_its_styles_to_itself(page, mixed):
    page.goto("about:blank")
    page.set_content(f"<h1>Notebook</h1>{mixed._repr_html_()}")
    frame = page.frame_locator("iframe")
    frame.locator(".grid a").first.click()
    assert "Failed" in frame.locator("h1").inner_text()
    assert frame.locator(".plot svg:visible").count() == 2
    assert page.evaluate("document.styleSheets.length") == 0
