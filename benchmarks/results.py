"""Write the tables of docs/results.md from docs/ledger.jsonl.

python -m benchmarks.results [FILE]    FILE is another ledger, whose runs are added first
"""

import argparse
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from fgdg.formats.files import write_text
from fgdg.formats.ledger import Ledger
from fgdg.formats.sweep_plan import SweepPlan
from fgdg.reports.comparison import Question, Row, Table, tabulate
from fgdg.reports.layout import BASES, gain_of
from fgdg.reports.layout import lay_out as lay_out_table
from fgdg.reports.runs import of_sweep
from fgdg.reports.table_formats import markdown_of
from fgdg.sweeps.baselines import with_baselines
from fgdg.sweeps.planning import make_plan
from fgdg.sweeps.sweep_file import Layer, read_sweep

DOCS = Path(__file__).parent.parent / "docs"
LEDGER, PAGE = DOCS / "ledger.jsonl", DOCS / "results.md"

_BLOCK = re.compile(r"(?s)(<!-- From here[^\n]*-->\n).*(<!-- To here\. -->)")
_SAID_ONCE = ("Figures are the mean ± sample deviation", "Selection (source val)")
"""The notes of a report that the page's opening gives for all tables."""


@dataclass(frozen=True)
class Section:
    """A packaged sweep's part of the page. It appears with the sweep's first record."""

    sweep: str
    title: str
    about: str
    validation: bool = False
    """Whether a last column has the average on source validation."""
    averaged: bool = True
    """Whether a mean of the columns says anything. If not, each has its own Δ."""


SECTIONS = [
    Section(
        "birds_table4",
        "HSSH on the birds",
        "These are the rows of the HSSH paper's Table 4: the backbone alone, with hallucination, and with the "
        "hyperbolic term too. The published gains, on other data, are 1.39 and 2.56. A ResNet-18 trains on NABirds at "
        "96 pixels, for 8 epochs in float32, and is tested on CUB. "
        "The convolutions were computed by Winograd's algorithm, which changes only the rounding.",
        validation=True,
    ),
    Section(
        "digits_vmamba",
        "HSSH on a VMamba",
        "These are the same three rows, and [other forms](hssh.md#two-readings-of-the-slope). A small VMamba "
        "trains from random weights on MNIST, SVHN and USPS at 48 pixels, for 8 epochs in float32. "
        "It is tested on MNIST-M, whose digits are drawn on colour photographs.",
    ),
    Section(
        "hssh_reach",
        "The reach of HSSH's styles",
        "This chooses the reach of [HSSH's spread form](hssh.md#the-spread-form). Each of three sources is "
        "left out in turn, and MNIST-M is never read. The model is `convnet` from random weights at 32 pixels, trained "
        "for 5 epochs in `bf16-mixed`.",
    ),
    Section(
        "pacs_sketch",
        "PACS's sketches",
        "A ResNet-18 trains on the other three domains with FACT's optimiser and augmentation, at 112 pixels in "
        "float32. A batch has 8 images, a quarter of FACT's. The rate falls tenfold after four fifths of either "
        "length. The published gains, at 224 pixels and about 21,000 steps, are 9.7 for FACT and 13.7 for FACT-DML. "
        "The convolutions were computed by Winograd's algorithm, which changes only the rounding.",
        averaged=False,
    ),
    Section(
        "pacs_224",
        "PACS",
        "This is the setting of FACT and FACT-DML on a short schedule: a ResNet-18 at 224 pixels, the official split, "
        "and FACT's optimiser and augmentation, in `bf16-mixed`. Every method takes 600 steps, with the rate lowered "
        "tenfold after 480, and is validated after 300 and 600. FACT's full schedule has 17,000 to 23,000 steps. "
        "DeepAll is the papers' name for ERM. FACT-DML's published average is as printed; its cells average 88.11.",
    ),
    Section(
        "birds",
        "Other methods on the birds",
        "Each model trains on one of CUB and NABirds and is tested on the other. It is a ResNet-18 at 128 pixels, "
        "trained for 8 epochs in `bf16-mixed`. All methods share Adam and its rate, except the row "
        "that has the SGD of FSDG's authors. `rotate` is HSSH's default on this backbone.",
        validation=True,
    ),
    Section(
        "birds_fsdg",
        "FSDG with its own optimiser",
        "These are the birds again, with the SGD of FSDG's authors and torchvision's weights. All else is as above.",
        validation=True,
    ),
]


def plan_of(section: Section, ledger: Ledger) -> SweepPlan:
    """The sweep's runs, with the records that were trained as it asks today."""
    asked = read_sweep(section.sweep)
    return make_plan(asked, with_baselines(asked, Layer()).jobs, None, ledger)


def rewritten(page: str, ledger: Ledger) -> str:
    """The page, with all between its two marks made from the ledger."""
    recorded = {entry.sweep for entry in ledger.entries}
    parts = [_section(section, plan_of(section, ledger)) for section in SECTIONS if section.sweep in recorded]
    return _BLOCK.sub(lambda block: "\n".join([block[1], *filter(None, parts), block[2]]), page)


def _section(section: Section, plan: SweepPlan) -> str:
    begun = {run.method for run in plan.runs if run.folder in plan.recorded}
    runs = of_sweep("", replace(plan, runs=[run for run in plan.runs if run.method in begun]), None)
    if not runs.records:
        return ""
    runs.missing = []
    results = [record.results for record in runs.records]
    count = "all" if len(results) == len(plan.runs) else f"{len(results)} of"
    hardware = _each(one["hardware"] for one in results)
    torch = _each(one["versions"]["torch"].partition("+")[0] for one in results)
    made = f"The ledger has {count} this sweep's {len(plan.runs)} runs. Hardware: {hardware}, with torch {torch}."
    parts = [
        f"## {section.title}\n",
        f"```sh\nfgdg sweep {section.sweep}.yaml\n```\n",
        textwrap.fill(f"{section.about} {made}", 130, break_on_hyphens=False) + "\n",
        *(_table(table, section) for table in tabulate(runs, Question())),
    ]
    return "\n".join(parts)


def _table(table: Table, section: Section) -> str:
    layout = lay_out_table(table)
    if not section.averaged:
        kept = [place for place, name in enumerate(layout.header) if not name.startswith(("Avg", "Δ"))]
        for cells in (layout.header, *layout.blocks[0][1]):
            cells[:] = [cells[place] for place in kept]
        layout.notes[:] = [note for note in layout.notes if not note.startswith("Δ is")]
    if section.validation:
        layout.header.append("Source validation")
        for cells, row in zip(layout.blocks[0][1], table.rows, strict=True):
            cells.append(f"{fmean(fmean(seeds.values()) for seeds in row.validation.values()):.2f}")
    notes = [note for note in layout.notes if not note.startswith(_SAID_ONCE)]
    notes += filter(None, (_by_target(table, row) for row in table.rows if not (row.average and section.averaged)))
    return markdown_of(layout._replace(caption=layout.caption[0].upper() + layout.caption[1:], notes=notes))


def _by_target(table: Table, row: Row) -> str:
    """A row's Δ in each column."""
    found = {column: one for column in table.columns if (one := table.difference(row, column))}
    gains = ", and ".join(f"{gain_of(one, 1)} on {column}" for column, one in found.items())
    bases = dict.fromkeys(BASES[one.basis] for one in found.values() if one.basis)
    return gains and " ".join([f"{row.method}'s Δ is {gains}.", *bases])


def _each(names: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(names))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", nargs="?", type=Path, metavar="FILE")
    other = parser.parse_args().other
    if other and not other.is_file():
        parser.error(f"there is no ledger {other}")
    if other:
        Ledger.read(LEDGER).add(Ledger.read(other).entries)
    write_text(PAGE, rewritten(PAGE.read_text(encoding="utf-8"), Ledger.read(LEDGER)))
