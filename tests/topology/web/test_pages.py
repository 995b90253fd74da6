"""The dashboard and the reports in a real browser."""

import time

import pytest
from playwright.sync_api import expect

from driftmill.topology.web.report import write_report
from tests.topology.web.conftest import serving
from tests.topology.web.figures import BY_KIND, MARKUP, job

expect.set_options(timeout=30_000)

PANELS_WITH_MARKUP = {
    "learn": ["Tree", "Drifts", "What the tree splits on", "Confusion"],
    "rules": ["Top rules"],
    "dedupe": ["Merged records"],
}


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def check_view(page, kind):
    for title in PANELS_WITH_MARKUP[kind]:
        expect(panel(page, title)).to_contain_text(MARKUP)
    expect(page.locator(".chart .trace").first).to_be_attached()
    assert page.locator("main img, main b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("kind", BY_KIND)
def test_a_report_stands_alone_and_shows_markup_as_text(kind, tmp_path, visit):
    write_report(path := tmp_path / "report.html", kind, MARKUP, BY_KIND[kind])
    page = visit(path.as_uri(), width=375)
    check_view(page, kind)
    assert page.title().startswith(MARKUP)


def test_the_dashboard_shows_each_job_and_its_troubles(visit):
    trouble, started = {}, time.monotonic()

    def view():
        return {"jobs": {kind: job(kind, int(5000 * (time.monotonic() - started))) | trouble for kind in BY_KIND}}

    with serving(view) as address:
        page = visit(address)
        for kind in BY_KIND:
            page.get_by_role("link", name=kind).click()
            check_view(page, kind)
        expect(panel(page, "Dead letters")).to_contain_text(MARKUP)
        expect(panel(page, "Topology")).to_contain_text("K rows/s · 7 waiting")
        trouble |= {"healthy": False, "problem": "waiting for Redis"}
        expect(page.get_by_role("alert")).to_have_text("waiting for Redis")
        page.close()
