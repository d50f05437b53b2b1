"""Markdown tables."""

from __future__ import annotations


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    """Writes a table with aligned columns, so that it also reads well in a terminal."""
    lines = [header, ["---"] * len(header), *rows]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
