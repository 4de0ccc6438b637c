"""A pane of horizontal bars, each with its name and its figure."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from workbench.draw.glyphs import text_width
from workbench.draw.hover import Hover, Region
from workbench.draw.painter import FONT, Painter
from workbench.draw.palette import BLUE, MUTED
from workbench.draw.panes import HALF, Pane, paint_title, title_extent

_FONT = FONT - 1


@dataclass(frozen=True, eq=False)
class Bars(Pane):
    """To `hover` and to clicks, the bars are a grid of one column.

    fill:    one colour, or one for each bar.
    figures: the text after each bar, by default its value.
    """

    name: str
    labels: Sequence[str]
    values: Sequence[float]
    _: KW_ONLY
    title: str = ""
    fill: ArrayLike = BLUE
    figures: Sequence[str] | None = None
    hover: Hover = field(default_factory=Hover)
    width: float = HALF
    pitch: float = 18

    @property
    def extent(self) -> tuple[float, float]:
        title_width, title_height = title_extent(self.title)
        return max(self.width, title_width), title_height + self.pitch * len(self.labels)

    def paint(self, painter: Painter, x: float, y: float) -> list[Region]:
        y = paint_title(painter, x, y, self.title)
        count = len(self.labels)
        if not count:
            return []
        figures = self.figures or [f"{value:,.6g}" for value in self.values]
        left = x + round(max(map(text_width, self.labels)) * _FONT) + 8
        room = max(x + self.width - left - max(map(text_width, figures)) * _FONT - 8, 20)
        lengths = np.array(self.values, float) * room / (max(self.values) or 1)
        fills = np.broadcast_to(self.fill, (count, 3))
        for index, (label, figure, length) in enumerate(zip(self.labels, figures, lengths, strict=True)):
            middle = y + (index + 0.5) * self.pitch
            painter.rectangle(left, middle - self.pitch / 2 + 2, length, self.pitch - 4, tuple(fills[index]))
            painter.text(left - 6, middle, label, _FONT, align=1)
            painter.text(left + length + 5, middle, figure, _FONT, MUTED)
        painter.lines([[(left, y), (left, y + count * self.pitch)]], MUTED)
        return [
            Region(self.name, (x, y), (self.width, self.pitch), (0, 0), (count, 1), (count, 1), self.hover)
        ]
