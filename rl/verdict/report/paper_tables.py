"""The table across benchmarks as CSV and as LaTeX. In both, a label stays text."""

import csv
import io
import re
import unicodedata

from rl.verdict.report.paper import Paper
from rl.verdict.report.wording import one_line

LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # a row's end would take them as its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "≈": r"$\approx$",
    "\N{MINUS SIGN}": "$-$",
    # pdflatex has no Greek letters in text. These are the ones that have a command.
    **{
        char: f"$\\{name.capitalize() if char.isupper() else name}$"
        for char in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
        for name in [unicodedata.name(char).split()[-1].lower().replace("lamda", "lambda")]
    },
}


def render_csv(paper: Paper) -> str:
    def cell(value: object) -> object:
        if isinstance(value, str):  # a spreadsheet would run these as formulas
            return re.sub(r"^(?=[-=+@])", "'", one_line(value))
        return round(value, 6) if isinstance(value, float) else value

    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([paper.rows[0], *(map(cell, row.values()) for row in paper.rows)])
    return file.getvalue()


def latex(text: str) -> str:
    if band := re.fullmatch(r"([-+]\d\.\d+) to ([-+]\d\.\d+)", text):
        return f"$[{band[1]}, {band[2]}]$"
    return re.sub("-(?=-)", "-{}", "".join(LATEX.get(char, char) for char in one_line(text)))


def render_latex(paper: Paper) -> str:
    table = paper.table

    def line(cells: list[str]) -> str:
        return " & ".join(map(latex, cells)) + r" \\"

    columns = "".join("r" if numeric else "l" for numeric in table.numeric_columns())
    body = [part for row in table.rows for part in [r"\midrule"] * bool(row[0]) + [line(row)]]
    lines = [
        r"% It needs \usepackage{booktabs}.",
        r"\begin{table*}",
        r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{latex(table.note or 'pass@k. K is the largest k.')}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        line(table.header),
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
