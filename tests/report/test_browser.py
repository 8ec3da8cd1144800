"""The page in a real browser."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

# For each figure: labels that leave it, labels that overlap, and the size on screen of its smallest.
INSPECT = """() => [...document.querySelectorAll("svg")].map(svg => {
    const frame = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll("text")];
    const scale = frame.width / svg.viewBox.baseVal.width;
    const boxes = texts.map(text => text.getBoundingClientRect());
    const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]);
    const overlap = (a, b) => shared(a, b, "left", "right") > 1 && shared(a, b, "top", "bottom") > 4;
    const outside = box => shared(box, frame, "left", "right") < box.width - 1.5
        || shared(box, frame, "top", "bottom") < box.height - 2;
    return {
        title: svg.getAttribute("aria-label"),
        faults: texts.filter((_, i) => outside(boxes[i]) || boxes.some((box, j) => j < i && overlap(box, boxes[i])))
            .map(text => text.textContent),
        smallest: Math.min(...texts.map(text => text.getAttribute("font-size"))) * scale,
    };
})"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


def opened(browser, run, width):
    """The page with every model unfolded, and all that it asked for or complained of."""
    page, seen = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: seen.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, seen.append)
    page.goto((run.out / "report.html").as_uri())
    for summary in page.locator("summary").all():
        summary.click()
    return page, seen


@pytest.mark.parametrize("width", [1280, 375], ids=["laptop", "phone"])
def test_the_page_is_self_contained_and_legible(browser, run, hostile, width):
    page, seen = opened(browser, run, width)
    assert seen == [page.url]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("h1").is_visible() and not page.locator("script, u, i").count()
    assert all(name in page.inner_text("main") for name in hostile[:2])
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
    figures = page.evaluate(INSPECT)
    assert len(figures) > 25
    assert [(figure["title"], figure["faults"]) for figure in figures if figure["faults"]] == []
    assert min(figure["smallest"] for figure in figures) >= 8.5


def test_nothing_is_cut_off_in_print(browser, run):
    page, _ = opened(browser, run, 1280)
    pages = len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4")))
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 between its margins.
    assert page.evaluate(
        "[...document.querySelectorAll('html, figure')].every(e => e.scrollWidth <= e.clientWidth + 1)"
    )
    assert not page.locator("nav").is_visible()
    assert 5 <= pages <= 20
