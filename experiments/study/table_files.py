"""One table as Markdown, CSV and LaTeX."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Union

from core_tf.files import text_output
from core_tf.writing.sheets import spreadsheet_text
from experiments.markdown import markdown_table

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", **{sign: "\\" + sign for sign in "&%$#_{}"}}


class Score(NamedTuple):
    mean: float | None
    spread: float | None = None  # The standard deviation over seeds.
    paper: float | None = None
    digits: int = 3

    def __str__(self) -> str:
        forms = ("{}", "± {}", "[{}]")
        return " ".join(
            form.format(f"{value:.{self.digits}f}") for form, value in zip(forms, self) if value is not None
        )


Cell = Union[str, Score]


class Table(NamedTuple):
    name: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]

    def markdown(self) -> str:
        cells = [[re.sub(r"([|<\\])", r"\\\1", str(cell)) for cell in row] for row in self.rows]
        return f"{self.caption}\n\n{markdown_table(self.header, cells)}\n"

    def latex(self) -> str:
        def escaped(cell: Cell) -> str:
            return "".join(_LATEX.get(sign, sign) for sign in str(cell))

        def line(row: Sequence[Cell]) -> str:
            return " & ".join(map(escaped, row)) + r" \\"

        lines = [r"\begin{table*}\centering\scriptsize", rf"\caption{{{escaped(self.caption)}}}"]
        lines += [rf"\begin{{tabular}}{{{'l' * len(self.header)}}}\hline", line(self.header) + r" \hline"]
        return "\n".join([*lines, *map(line, self.rows), r"\hline\end{tabular}", r"\end{table*}", ""])

    def write(self, folder: Path) -> None:
        for suffix, text in ((".md", self.markdown()), (".tex", self.latex())):
            with text_output(folder / f"{self.name}{suffix}") as file:
                file.write(text)
        with text_output(folder / f"{self.name}.csv") as file:
            csv.writer(file, lineterminator="\n").writerows(zip(*self._csv_columns()))

    def _csv_columns(self) -> list[list[object]]:
        """A score becomes a column of numbers for each of its parts that any row has."""
        columns: list[list[object]] = []
        for name, *cells in zip(self.header, *self.rows):
            if not cells or isinstance(cells[0], str):
                columns.append([name, *map(spreadsheet_text, cells)])
                continue
            for suffix, values in zip(("", " (spread)", " (paper)"), zip(*cells)):
                if not suffix or any(value is not None for value in values):
                    columns.append([name + suffix, *("" if value is None else round(value, 6) for value in values)])
        return columns
