"""docs/results.md says what docs/ledger.jsonl holds."""

import re

from benchmarks import results
from fgdg.formats.ledger import Entry, Ledger
from fgdg.formats.results import Results

PAGE, LEDGER = results.PAGE.read_text(encoding="utf-8"), Ledger.read(results.LEDGER)
EMPTY = Ledger(results.LEDGER, [])


def test_the_tables_are_those_of_the_ledger():
    assert results.rewritten(PAGE, LEDGER) == PAGE, "run `python -m benchmarks.results`"


def test_no_other_table_of_scores_stands_among_them():
    assert "\n|" not in results.rewritten(PAGE, EMPTY).partition("\n## The images\n")[0]


def test_no_record_has_fallen_out_of_its_table():
    """A change to a config would do that. Make the runs again, and delete their old lines."""
    for section in results.SECTIONS:
        recorded = {entry.run.folder for entry in LEDGER.entries if entry.sweep == section.sweep}
        assert recorded == results.plan_of(section, LEDGER).recorded.keys(), section.sweep


def birds_section(**scores):
    """What the page says of the birds, if these methods have one run each, on NABirds."""
    section = next(one for one in results.SECTIONS if one.sweep == "birds")
    plan, entries = results.plan_of(section, EMPTY), []
    for method, score in scores.items():
        content = {"method": method, "backbone": "b", "sources": ["cub"], "selection": "source_val", "val": {"top1": 1}}
        content |= {"targets": {"nabirds": {"top1": score}}, "hardware": "an abacus", "versions": {"torch": "2+cpu"}}
        run = next(run for run in plan.runs if run.method == method)
        entries.append(Entry.of(section.sweep, plan, run, Results(content)))
    page = results.rewritten(PAGE, Ledger(results.LEDGER, entries))
    return " ".join(page.partition(f"## {section.title}\n")[2].partition("<!--")[0].split())


def test_a_table_appears_with_its_first_record_and_shows_only_what_was_run():
    assert not birds_section()
    table = birds_section(ERM=0.4321)
    assert "| ERM | b | 43.21 | – | – | 1 |" in table
    assert "has 1 of this sweep's 84 runs. Hardware: an abacus, with torch 2." in table
    assert "| HSSH" not in table


def test_a_method_that_lacks_a_target_is_compared_on_those_that_it_has():
    assert "HSSH's Δ is −2.50 on nabirds." in birds_section(ERM=0.4, HSSH=0.375)


def test_each_run_names_its_commit_and_hardware_and_no_path():
    assert not re.search(r'"(/|~|[A-Z]:\\\\)[\w.-]+[/\\]', re.sub(r'"correct":\{.*?\}', "", results.LEDGER.read_text()))
    for entry in LEDGER.entries:
        assert re.fullmatch("[0-9a-f]{10}", entry.results["commit"])
        assert entry.results["hardware"]
