"""The site, in real browsers."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from selenium import webdriver
from selenium.webdriver.support.ui import WebDriverWait

from agentlab import views
from tests.forensics import cases
from tests.views.runs import MARKUP

pytestmark = [pytest.mark.slow, pytest.mark.needs("chromium")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The published cases, and one with markup in every text that an agent or a task chooses."""
    path = f"src/{MARKUP}"
    steps = cases.read(path), cases.edit(path, MARKUP, "b", "non_exact", wrong_block=True, found=MARKUP)
    marked = cases.trajectory(
        *steps, cases.shell(f"pytest {MARKUP}", MARKUP, 1), f"Done. {MARKUP}", prompt=MARKUP
    )
    trial = cases.Trial(MARKUP, "legacy", marked, False, failing=[(MARKUP, path, MARKUP)], test_output=MARKUP)
    folder = tmp_path_factory.mktemp("host") / "papers" / "study"
    return views.write_report(cases.results_of([*cases.published_trials(), trial]), folder, cases=2)


def assert_drawn(page):
    figures = page.locator("figure.chart")
    assert figures.count()
    for at in range(figures.count()):
        expect(figures.nth(at).locator("svg.marks")).to_contain_text("Synthetic")


def test_the_site_draws_from_a_file_and_text_stays_text(site, page):
    page.goto(site.as_uri())
    assert_drawn(page)
    page.locator("#verdicts .mark-symbol path").first.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text("Wins")
    assert page.evaluate("window.ran") is None

    page.locator(".card").first.click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert_drawn(page)
    expect(page.locator(".alert")).to_contain_text("wrong block")
    mark = page.locator('figure path[aria-label*="Kind: wrong block"]')
    mark.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text(MARKUP)
    mark.click()
    expect(page.locator("#step-2 pre.diff")).to_be_in_viewport()
    expect(page.locator("#step-4 .said")).to_contain_text(MARKUP)
    assert page.evaluate("window.ran") is None and not page.locator("img").count()
    assert page.problems == []
    assert all(url.startswith(site.parent.as_uri()) for url in page.requested)


def test_the_site_works_under_a_sub_path_and_on_a_phone(site, page):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site.parents[2])
    ) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{host.server_port}/papers/study/"
        try:
            page.set_viewport_size({"width": 390, "height": 800})
            page.goto(address)
            for link in (".card >> nth=1", ".kicker a >> nth=0"):
                page.click(link)
                page.wait_for_load_state()
                assert_drawn(page)
                assert page.evaluate("document.documentElement.scrollWidth") == 390
        finally:
            host.shutdown()
    assert page.problems == []
    assert {url for url in page.requested if url.endswith("vega.js")} == {f"{address}assets/vega.js"}
    assert all(url.startswith(address) for url in page.requested)


def smallest_text(page):
    return page.evaluate(
        """Math.min(...[...document.querySelectorAll("figure.chart svg text")].map(
            text => parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a))"""
    )


def test_on_a_phone_charts_fit_their_text_is_legible_and_a_tap_shows_a_tooltip(site, browser):
    page = browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True, color_scheme="dark")
    page.goto(site.as_uri())
    assert_drawn(page)
    expect(page.locator(".answer .headline")).to_be_in_viewport()
    assert page.evaluate(
        "[...document.querySelectorAll('figure.chart')].every(f => f.scrollWidth <= f.clientWidth)"
    )
    assert smallest_text(page) >= 10
    page.locator("#verdicts .mark-symbol path").first.tap()
    expect(page.locator("#vg-tooltip-element.visible")).to_contain_text("Wins")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 25, 32)")
    expect(page.locator("figure .role-title-text text").first).to_have_attribute("fill", "#e4e9f0")
    page.close()


def test_the_keyboard_saves_a_chart_and_not_the_page(site, page):
    page.goto(site.as_uri())
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save as SVG").first.press("Enter")
    assert saving.value.path().read_text().startswith("<svg")


@pytest.fixture
def firefox():
    """Playwright drives only its own build of Firefox. Its theme is dark, and no name resolves."""
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr")
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("layout.css.prefers-color-scheme.content-override", 0)
    with webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"))) as driver:
        yield driver


@pytest.mark.needs("firefox-esr", "geckodriver")
def test_firefox_draws_the_site_on_a_wide_and_a_narrow_screen(site, firefox):
    def find(selector):
        return firefox.find_elements("css selector", selector)

    def wait_for(selector, count=1):
        WebDriverWait(firefox, 120).until(lambda _: len(find(selector)) >= count)
        return find(selector)[0]

    for width in (500, 1300):  # its window gets no narrower
        firefox.set_window_size(width, 900)
        firefox.get(site.as_uri())
        for address in (site.as_uri(), wait_for(".card").get_attribute("href")):
            firefox.get(address)
            wait_for("figure.chart .save", len(find("figure.chart")))
            assert all("Synthetic" in chart.get_attribute("textContent") for chart in find("svg.marks"))
            assert find("figure .role-title-text text")[0].get_attribute("fill") == "#e4e9f0"
            assert firefox.execute_script("return document.documentElement.scrollWidth <= innerWidth")
            assert firefox.execute_script("return window.ran") is None
    find('figure path[aria-label*="Kind: wrong block"]')[0].click()
    assert wait_for(".step.shown").get_attribute("id") == "step-2"
