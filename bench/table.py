"""Lays out results as Markdown."""

from collections.abc import Sequence

# The other columns hold numbers.
WORD_COLUMNS = ("Model", "Engine")


def figure(pattern: str, value: float | None) -> str:
    return "" if value is None else pattern.format(value)


def markdown_table(titles: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(titles, *body, strict=True)]
    rule = ["-" * width for width in widths]
    lines = []
    for cells in (titles, rule, *body):
        padded = [
            cell.ljust(width) if title in WORD_COLUMNS else cell.rjust(width)
            for title, cell, width in zip(titles, cells, widths, strict=True)
        ]
        lines.append(f"| {' | '.join(padded)} |")
    return "\n".join(lines)
