"""The reports in a real browser, and on paper."""

import io
import random
import re

import polars as pl
from playwright.sync_api import expect
from pypdf import PdfReader

from driftmill.models.streams import drifting_stream
from tests.topology.web.conftest import panel, rows_of, tile, traces
from tests.topology.web.figures import LONG, MARKUP, REPORTS


def printed(page):
    return "\n".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf())).pages)


def many_rules(count):
    _, figures = REPORTS["rules"]
    rule = figures["top_rules"][0]
    rules = [rule | {"antecedent": [f"item{n}x"], "support": (n + 1) / count} for n in range(count)]
    return figures | {"rules": count, "top_rules": rules}


def test_the_rules_report_has_every_rule_to_search_filter_and_sort(cli, visit, tmp_path):
    rng = random.Random(0)
    baskets = (" ".join(f"p{n:02}" for n in rng.sample(range(16), 6)) for _ in range(200))
    (source := tmp_path / "baskets.txt").write_text("\n".join(baskets))
    out, report = tmp_path / "rules.parquet", tmp_path / "rules.html"
    cli("rules", source, "--min-count", 5, "--min-confidence", 0.3, "-o", out, "--report", report)
    rules = pl.read_parquet(out).with_columns(pl.col("antecedent", "consequent").cast(pl.List(pl.String)))
    assert rules.height > 1000

    page = visit(report.as_uri())
    count = page.get_by_role("status")
    expect(tile(page, "rules")).to_have_text(f"{rules.height:,}")
    expect(count).to_have_text(f"The first 50 of {rules.height:,} rules.")
    page.get_by_role("button", name="Show 200 more").click()
    expect(rows_of(panel(page, "Rules"))).to_have_count(250)

    has = {side: pl.col(side).list.contains for side in ("antecedent", "consequent")}
    for label, text, kept in (
        ("Search", "P03", has["antecedent"]("p03") | has["consequent"]("p03")),
        ("Then has", "p07", has["consequent"]("p07")),
        ("Least confidence, %", "40", pl.col("confidence") >= 0.4),
    ):
        page.get_by_label(label).fill(text)
        rules = rules.filter(kept)
        expect(count).to_contain_text(re.compile(rf"(^| ){rules.height:,} found in"))
    page.get_by_role("button", name="Count").click()
    counts = sorted(rules["count"], reverse=True)
    expect(page.locator("[data-title=Count]")).to_have_text(list(map(str, counts)))


def test_a_cut_is_stated_and_keeps_the_best(cli, visit, tmp_path, monkeypatch):
    monkeypatch.setattr("driftmill.cli.rules._REPORTED_RULES", 2)
    (source := tmp_path / "baskets.txt").write_text("a b c\n" * 5 + "d e\n")
    report = tmp_path / "rules.html"
    cli("rules", source, "--min-count", 1, "--min-confidence", 1, "-o", tmp_path / "rules.csv", "--report", report)
    rules = panel(visit(report.as_uri()), "Rules")
    expect(rules).to_contain_text("The best 2 of 11 rules, by lift. The output file has them all.")
    expect(rules.locator("[data-title=If]")).to_have_text(["d", "e"])


def test_a_dot_names_its_rule_and_conviction_can_be_infinite(report):
    page = report(*REPORTS["rules"])
    expect(page.locator("[data-title=Conviction]")).to_have_text("∞")
    page.locator(".chart .point").hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(f"If {MARKUP}and teathen milk")


def test_a_hundred_thousand_rules_can_be_searched(report):
    page = report("rules", many_rules(100_000))
    page.get_by_label("Search").fill("item99999x")
    expect(rows_of(page)).to_have_count(1)
    expect(page.get_by_role("status")).to_have_text("1 found in 100,000 rules.")


def test_paper_has_every_rule_and_the_whole_chart(report):
    page = report("rules", many_rules(500), color_scheme="dark")
    traces(page)
    text = printed(page)
    assert len(set(re.findall(r"item\d+x", text))) == 500
    assert "The first" not in text
    assert re.search(r"80% ?100%", text)  # The far end of the chart's axis.


def test_merges_show_ids_reasons_and_whole_values(report):
    page = report(*REPORTS["dedupe"])
    merges = panel(page, "Merged records")
    expect(merges).to_contain_text("2 of the 5 entities")
    expect(merges.locator("thead th")).to_have_text(["Row", "key", "name", MARKUP])
    expect(merges.get_by_role("rowheader")).to_have_text(["4", "17", "90", "91", "1", "2"])
    first, second = merges.locator(".group").all_text_contents()
    assert "9 records, of which 4 are shown. Weakest link: 17 and 90, probability 62.0%" in first
    assert "name: different -4.1" in first
    assert "must match email" in second
    expect(merges.locator("td.odd")).to_have_text([MARKUP, f"{LONG}Inc"])
    expect(merges.locator("td.tied")).to_have_text(["1", "2"])  # Blanks are commoner, but are no value.
    expect(merges.locator(".legend")).to_contain_text("Another value is commoner")
    assert merges.locator("td").evaluate_all("cells => cells.every(cell => cell.scrollWidth <= cell.clientWidth)")
    assert "Inc" in printed(page)


def test_the_dedupe_and_link_commands_fill_their_panels(cli, visit, tmp_path):
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnop", k=7)) for _ in range(180)]
    people = pl.DataFrame({"name": words[:60], "street": words[60:120], "town": words[120:]})
    people.write_csv(left := tmp_path / "left.csv")
    people[:20].write_csv(right := tmp_path / "right.csv")
    pl.concat([people, people[:20]]).write_csv(both := tmp_path / "both.csv")

    cli("dedupe", both, "-o", out := tmp_path / "out.csv", "--report", path := tmp_path / "dedupe.html")
    merged = pl.read_csv(out).with_row_index().filter(pl.col("entity_id").is_duplicated())
    ids = visit(path.as_uri()).get_by_role("rowheader")
    expect(ids).to_have_count(40)
    assert sorted(map(int, ids.all_inner_texts())) == merged["index"].to_list()

    cli("link", left, right, "-o", out, "--report", path := tmp_path / "link.html")
    page = visit(path.as_uri())
    expect(tile(page, "links")).to_have_text(str(pl.read_csv(out).height))
    expect(panel(page, "Least certain links").get_by_role("status")).to_have_text("The first 10 of 20 pairs.")


def test_the_anonymize_report_counts_people_and_quotes_none(cli, visit, tmp_path):
    sequences = ["ACGTACGTAC"] * 3 + ["TTTTGGGGCA", "TTTTGGGGCC"]
    (source := tmp_path / "in.fasta").write_text("".join(f">person{n}\n{each}\n" for n, each in enumerate(sequences)))
    cli("anonymize", source, "-k", 2, "-o", tmp_path / "out.fasta", "--report", path := tmp_path / "out.html")
    assert not re.search(r"person\d|ACGTACGT|TTTTGGGG", path.read_text())
    page = visit(path.as_uri())
    (crowds,), (ambiguity,) = traces(panel(page, "Crowds")), traces(panel(page, "Ambiguity"))
    assert (crowds["x"], crowds["y"]) == ([2, 3], [2, 3])
    assert {bar: people for bar, people in zip(ambiguity["x"], ambiguity["y"], strict=True) if people} == {
        "none": 3,
        "≤ 10%": 2,
    }


def test_the_learn_report_names_its_setup_and_drops_nothing(cli, visit, tmp_path):
    stream = drifting_stream(6000, drift_every=4000, noise=0).with_row_index("n")
    classes = pl.format("{}{}", "label", (20 * pl.col("x7")).cast(int).clip(0, 19))
    stream = stream.with_columns(outcome=pl.when(pl.col("n") % 3 > 0).then(classes)).drop("n", "label")
    stream.write_csv(source := tmp_path / "stream.csv")
    summary = cli("learn", source, "--label", "outcome", "--trees", 3, "--report", path := tmp_path / "learn.html")

    page = visit(path.as_uri())
    expect(tile(page, "label")).to_have_text("outcome")
    expect(tile(page, "unlabelled")).to_have_text("2,000")
    expect(panel(page, "What was learned")).to_contain_text("trees = 3")
    expect(tile(panel(page, "Served model"), "accuracy")).to_have_text(f"{summary['served']['accuracy']:.1%}")
    expect(rows_of(panel(page, "Classes"))).to_have_count(40)
    expect(panel(page, "Forest").get_by_role("heading", level=3)).to_have_count(3)
    expect(page.get_by_role("main")).not_to_contain_text("all rows")
    expect(panel(page, "Drifts").locator("[data-title=Row]")).to_have_text([f"{row:,}" for row in summary["drifts"]])
    rows = traces(panel(page, "The tree alone"))[0]["x"]
    assert rows[0] < 1000 < 5000 < rows[-1]
    quality = panel(page, "Quality over time")
    expect(quality).to_contain_text(f"the first point is at row {traces(quality)[0]['x'][0]:,}")
