"""A table of results as Markdown, LaTeX or CSV. Names stay text in each."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

from fgdg.formats.tables import as_cell
from fgdg.reports.comparison import Table
from fgdg.reports.layout import Layout, as_lines, lay_out

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # After `\\`, these would be read as its arguments.
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"},
    **{"→": r"$\rightarrow$", "←": r"$\leftarrow$", "±": r"$\pm$", "−": "$-$", "–": "--", "✓": r"$\surd$"},
    **{sign: f"$\\{unicodedata.name(sign).split()[-1].lower()}$" for sign in "αβγδεζηθικμνξπρστυφχψω"},
    **{sign: f"$\\{unicodedata.name(sign).split()[-1].title()}$" for sign in "ΓΔΘΞΠΣΦΨΩ"},
    **{"λ": r"$\lambda$", "Λ": r"$\Lambda$"},
}


def as_markdown(tables: Sequence[Table]) -> str:
    """GitHub's Markdown, padded so that it reads as a table in a terminal too."""
    return "\n".join(markdown_of(lay_out(table)) for table in tables)


def markdown_of(layout: Layout) -> str:
    """One table with its caption and its notes."""
    header = [_markdown(cell) for cell in layout.header]
    body = [[_markdown(cell) for cell in row] for _, rows in layout.blocks for row in rows]
    sides = ["left" if place < layout.labels else "right" for place in range(len(header))]
    notes = list(layout.notes)
    for heading, rows in layout.blocks:
        if heading:
            notes.append(f"{heading}: {', '.join(row[0].removesuffix(' (published)') for row in rows)}.")
    parts = [
        f"**{_markdown(layout.caption)}**",
        tabulate(body, header, "pipe", disable_numparse=True, colalign=sides if body else None),
        "\n".join(f"- {_markdown(note)}" for note in notes),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def as_latex(tables: Sequence[Table]) -> str:
    """A `table` environment for each, to be put in a document with `\\input`."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for layout in map(lay_out, tables):
        count = len(layout.header)
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(layout.caption)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * layout.labels}{'c' * (count - layout.labels)}}}",
            r"\toprule",
            " & ".join(map(_latex, layout.header)) + r" \\",
        ]
        for heading, rows in layout.blocks:
            lines += [
                r"\midrule",
                *([rf"\multicolumn{{{count}}}{{l}}{{\emph{{{_latex(heading)}}}}} \\"] * bool(heading)),
            ]
            lines += [" & ".join(map(_latex, row)) + r" \\" for row in rows]
        notes = " ".join(map(_latex, layout.notes))
        lines += [r"\bottomrule", r"\end{tabular}}", rf"\par\smallskip{{\footnotesize\raggedright {notes}\par}}"]
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def as_csv(tables: Sequence[Table]) -> str:
    """A line for each row, with each figure in a column of its own."""
    lines = [line for table in tables for line in as_lines(table)]
    header = list(dict.fromkeys(key for line in lines for key in line))
    text = io.StringIO()
    cells: list[list[Any]] = [header, *([line.get(key) for key in header] for line in lines)]
    csv.writer(text, lineterminator="\n").writerows(map(as_cell, line) for line in cells)
    return text.getvalue()


def _markdown(text: str) -> str:
    """An underscore inside a word, a lone & and a bracket that opens no link mean nothing, and stay readable."""
    signs = r"[\\`*<>|~$#]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])"
    return re.sub(signs, r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in re.sub(r"-(?=-)", "-\0", " ".join(text.split()))).replace(
        "\0", "{}"
    )
