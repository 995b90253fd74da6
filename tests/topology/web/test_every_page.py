"""What holds on every page: it is accessible, fits a phone, explains its figures and shows markup as text."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.topology.web.conftest import DESKTOP, PHONE, panel, serving
from tests.topology.web.figures import MARKUP, REPORTS, jobs

_OUT_OF_VIEW = """[...document.querySelectorAll('td, dd, .chart .main-svg, h1')]
    .filter(node => node.getBoundingClientRect().right > innerWidth).length"""


def check(page):
    page.wait_for_function("() => [...document.querySelectorAll('.chart')].every(c => c.querySelector('.trace'))")
    assert page.locator("main img, main b").count() == 0
    assert page.locator("[data-figure]:not(:has(.hint))").all_inner_texts() == []
    for scheme, viewport in (("light", DESKTOP), ("dark", PHONE)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(viewport)
        page.wait_for_function(f"() => document.documentElement.scrollWidth <= innerWidth && !{_OUT_OF_VIEW}")
        found = Axe().run(page).response["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(each["id"], each["nodes"][0]["html"], each["nodes"][0]["failureSummary"]) for each in serious] == []


@pytest.mark.parametrize("name", REPORTS)
def test_reports(name, report):
    page = report(*REPORTS[name], title=MARKUP)
    assert page.title().startswith(MARKUP)
    expect(page.locator(".board")).to_contain_text(MARKUP)
    check(page)


def test_the_dashboard(visit):
    shown = jobs()
    shown["rules"] |= {"problem": MARKUP}
    shown["dedupe"] |= {"healthy": False, "problem": "waiting for Redis"}
    with serving(lambda: {"jobs": shown}) as address:
        page = visit(address)
        for name in ("Overview", *shown):
            page.get_by_role("navigation").get_by_role("link", name=name).click()
            expect(page.locator("h1")).to_contain_text(name)
            check(page)


def test_a_swipe_over_a_chart_scrolls_the_page(report):
    page = report(*REPORTS["learn"], viewport=PHONE, has_touch=True, is_mobile=True)
    (area := panel(page, "Quality over time").locator(".nsewdrag").first).scroll_into_view_if_needed()
    box, before = area.bounding_box(), page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for kind, moved in (("touchStart", 0), *(("touchMove", 20 * step) for step in range(1, 6))):
        point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] - 10 - moved}
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("before => scrollY > before + 40", arg=before)
