"""Draws speed-ups as an SVG chart, with a bar for each model and thread count."""

import math
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from bench.report import MEAN, Speedups, geometric_means

WIDTH = 720
MARGIN = 20
PLOT_LEFT = 180
PLOT_RIGHT = WIDTH - 60
PLOT_TOP = 104
AXIS_HEIGHT = 36
BAR_HEIGHT = 13
BAR_GAP = 1
GROUP_GAP = 11
LEGEND_STEP = 100
LONGEST_NAME = 22
MOST_TICKS = 8
TIMES = "\N{MULTIPLICATION SIGN}"
# These differ in lightness as well as in hue, and stand out from both backgrounds.
COLOURS = ("#2f74d0", "#e9a03b", "#2a9d8f", "#a86fd1")

# The chart has a background of its own, so it is readable even if the page has the other scheme.
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 16px; font-weight: 600 }
.mean { font-weight: 600 }
.small { font-size: 11px }
.paper { fill: #ffffff }
.grid { stroke: #d8dee4 }
.parity { stroke: #1f2328; stroke-dasharray: 4 3 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .paper { fill: #0d1117 }
  .grid { stroke: #30363d }
  .parity { stroke: #e6edf3 }
}
"""


@dataclass(frozen=True)
class Heading:
    title: str
    subtitle: str


class Chart:
    def __init__(self, speedups: Speedups, heading: Heading) -> None:
        groups = list(speedups.items())
        if means := geometric_means(speedups):
            groups.append((MEAN, means))
        self._threads = sorted({threads for _, bars in groups for threads in bars})
        self._largest = max([1.0] + [value or 0 for _, bars in groups for value in bars.values()])
        self._group_height = len(self._threads) * (BAR_HEIGHT + BAR_GAP) + GROUP_GAP
        self._bottom = PLOT_TOP + len(groups) * self._group_height
        height = self._bottom + AXIS_HEIGHT
        self.root = ElementTree.Element(
            "svg",
            xmlns="http://www.w3.org/2000/svg",
            width=str(WIDTH),
            height=str(height),
            viewBox=f"0 0 {WIDTH} {height}",
            role="img",
        )
        self._add("title").text = _printable(heading.title)
        self._add("style").text = STYLE
        self._add("rect", "paper", width=WIDTH, height=height, rx=6)
        self._draw_heading(heading)
        self._draw_grid()
        for index, (name, bars) in enumerate(groups):
            self._draw_group(name, bars, PLOT_TOP + index * self._group_height)
        self._draw_rule(1, "parity")

    def _add(self, tag: str, style: str = "", **attributes: float) -> ElementTree.Element:
        texts = {name: f"{round(value, 1):g}" for name, value in attributes.items()}
        return ElementTree.SubElement(self.root, tag, texts | ({"class": style} if style else {}))

    def _write(self, text: str, x: float, y: float, style: str = "") -> ElementTree.Element:
        element = self._add("text", style, x=x, y=y)
        element.text = _printable(text)
        return element

    def _position(self, speedup: float) -> float:
        return PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * speedup / self._largest

    def _draw_bar(self, series: int, x: float, y: float, length: float) -> None:
        bar = self._add("rect", x=x, y=y, width=length, height=BAR_HEIGHT, rx=2)
        bar.set("fill", COLOURS[series % len(COLOURS)])

    def _draw_rule(self, speedup: float, style: str) -> None:
        x = self._position(speedup)
        self._add("line", style, x1=x, x2=x, y1=PLOT_TOP - GROUP_GAP / 2, y2=self._bottom)

    def _draw_heading(self, heading: Heading) -> None:
        self._write(heading.title, MARGIN, 32, "title")
        self._write(heading.subtitle, MARGIN, 53)
        for series, threads in enumerate(self._threads):
            x = PLOT_LEFT + series * LEGEND_STEP
            self._draw_bar(series, x, 72, BAR_HEIGHT)
            self._write(f"{threads} thread{'s' * (threads > 1)}", x + BAR_HEIGHT + 6, 83)

    def _draw_grid(self) -> None:
        step = 2 ** max(-1, math.ceil(math.log2(self._largest / MOST_TICKS)))
        for tick in range(int(self._largest / step) + 1):
            self._draw_rule(tick * step, "grid")
            x = self._position(tick * step)
            label = self._write(f"{tick * step:g}{TIMES}", x, self._bottom + 16, "small")
            label.set("text-anchor", "middle")

    def _draw_group(self, name: str, bars: Mapping[int, float | None], top: float) -> None:
        # The end of a long path says more than its start.
        short = name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"
        middle = top + (self._group_height - GROUP_GAP) / 2
        label = self._write(short, PLOT_LEFT - 10, middle + 4, "mean" if name == MEAN else "")
        label.set("text-anchor", "end")
        for threads, speedup in bars.items():
            series = self._threads.index(threads)
            y = top + series * (BAR_HEIGHT + BAR_GAP)
            if speedup:
                self._draw_bar(series, PLOT_LEFT, y, self._position(speedup) - PLOT_LEFT)
            text = f"{speedup:.2f}{TIMES}" if speedup else "no result"
            # The line of parity must not cross the figure.
            end = self._position(max(speedup or 0, 1))
            self._write(text, end + 5, y + BAR_HEIGHT - 2.5, "small")


def _printable(text: str) -> str:
    """XML has no way to write most control characters."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def write_chart(path: Path, speedups: Speedups, heading: Heading) -> None:
    """Writes the file whole or not at all."""
    root = Chart(speedups, heading).root
    ElementTree.indent(root)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        draft.write_text(ElementTree.tostring(root, encoding="unicode") + "\n", encoding="utf-8")
        draft.replace(path)
