"""The dashboard in a real browser, on figures that the tests set."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.topology.web.conftest import panel, rows_of, serving, tile, traces
from tests.topology.web.figures import CLOCK, MARKUP, TIME, job, jobs


@pytest.fixture(scope="module")
def worker():
    shown = {}
    with serving(lambda: {"jobs": dict(shown)}) as address:
        yield address, shown


@pytest.fixture
def dashboard(worker, visit):
    """The page, and the jobs that it shows."""
    address, shown = worker
    shown.clear()
    shown |= jobs()
    return visit(address), shown


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def test_the_overview_gives_health_in_words(dashboard):
    page, shown = dashboard
    poor = shown["regression"]["served"] | {"rmse": 41}
    shown["regression"] |= {"served": poor}
    shown["rules"] |= {"problem": "the last window could not be mined: too large", "rules": None, "top_rules": []}
    shown["dedupe"] |= {"healthy": False, "problem": "waiting for Redis"}
    shown["anonymize"] |= {"role": "standby"}
    shown["classify"] |= {"role": "stopped", "problem": MARKUP}
    expect(rows_of(page).locator("[data-title=Health]")).to_have_text(
        [
            "Healthy",
            "Needs attention The served model does worse than a constant answer",
            f"Stopped {MARKUP}",
            "Needs attention The last window could not be mined: too large",
            "Down Waiting for Redis",
            re.compile("Standing by"),
        ]
    )
    expect(rows_of(page).first).to_contain_text("Version 16 (pinned). Log loss 0.25 against the constant's 0.69")
    go(page, "rules")
    expect(tile(page, "rules")).to_have_text("not mined")
    expect(page.get_by_role("alert")).to_contain_text("could not be mined")
    page.evaluate("name => location.hash = encodeURIComponent(name)", MARKUP)
    expect(page.get_by_role("main")).to_contain_text(f"runs no job named “{MARKUP}”")


def test_each_job_has_its_panels_with_clock_times(dashboard):
    page, shown = dashboard
    go(page, "learn")
    expect(tile(page, "model")).to_have_text("16 (pinned)")
    expect(tile(page, "accuracy")).to_have_text("91.0%")
    expect(page.locator("[data-figure=lifetime_accuracy]")).to_contain_text("Accuracy, lifetime87.5%")
    expect(page.get_by_role("main")).not_to_contain_text("94.4%")  # Its score when it was published.
    for title in ("Drifts", "Model versions", "Input drift", "Dead letters"):
        expect(panel(page, title)).to_contain_text(CLOCK)
        expect(panel(page, title)).to_contain_text(MARKUP)
    expect(panel(page, "Dead letters").locator("[data-title=Line]")).to_have_text("31")
    expect(panel(page, "Importance")).to_contain_text("the top 2; the others have 25.0%")
    served, constant, *_, drifts = traces(panel(page, "Quality over time"))
    assert (served["y"][0], constant["y"][0], drifts["x"][0]) == (0.25, 0.69, f"{CLOCK}.000")
    shown["learn"] |= {"tree_count": 5}
    expect(panel(page, "Forest")).to_contain_text("The first 1 of 5 trees")

    go(page, "regression")
    expect(page.locator("[data-figure=rmse]")).to_contain_text("12.5constant: 40")
    expect(panel(page, "Drifts").locator(".none")).to_have_text("None.")
    go(page, "rules")
    shown["rules"] |= {"rules": 700}
    expect(panel(page, "Last window")).to_contain_text(f"From 2027-01-15 16:59:00 to {CLOCK}")
    expect(panel(page, "Rules")).to_contain_text("The best 1 of 700 rules, by lift")
    go(page, "anonymize")
    expect(tile(panel(page, "Detail lost"), "worst_ambiguous_share")).to_have_text("2.0%")


def test_updates_keep_focus_and_selected_text(dashboard):
    page, shown = dashboard
    go(page, "learn")
    (heading := panel(page, "Drifts").get_by_role("button", name="Kind")).focus()
    panel(page, "Drifts").get_by_text("abrupt").evaluate("cell => getSelection().selectAllChildren(cell)")
    later = {"time": TIME + 5, "row": 21_000, "onset": 20_990, "kind": "gradual", "attributes": []}
    shown["learn"] = job("learn", rows=9000) | {"drifts": [*shown["learn"]["drifts"], later]}
    expect(rows_of(panel(page, "Drifts"))).to_have_count(2)
    expect(panel(page, "Topology")).to_contain_text("K rows/s · 7 waiting")
    expect(heading).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "abrupt"


def test_a_dead_worker_is_plain_on_every_page(visit):
    with serving(lambda: {"jobs": {name: job(name) | {"saved_at": time.time()} for name in jobs()}}) as address:
        page = visit(address)
        go(page, "learn")
        expect(page.locator("h1")).to_contain_text("saved 0 s ago")
    expect(page.locator("h1")).to_contain_text(re.compile("Unknown.*saved [1-9].* ago"))
    expect(tile(page, "rows_per_second")).to_have_text("–")
    panel(page, "Dead letters").scroll_into_view_if_needed()
    assert page.evaluate("scrollY") > 500
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    go(page, "Overview")
    expect(rows_of(page).locator("[data-title=Health]")).to_have_text(["Unknown"] * len(jobs()))
    expect(page.get_by_role("alert")).to_contain_text("The worker does not answer")
    assert page.locator(".good").count() == 0
