"""A pane of upright columns on one baseline: a histogram, or the work of each block."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workbench.draw.hover import Hover, Region
from workbench.draw.painter import SMALL_FONT, Painter
from workbench.draw.palette import BLUE, MUTED, RULE
from workbench.draw.panes import HALF, Pane, paint_title, title_extent

_RULER = 16
_WIDEST_COLUMN = 28


@dataclass(frozen=True, eq=False)
class Columns(Pane):
    """To `hover` and to clicks, the columns are a grid of one row.

    fill:   one colour, or one for each column.
    useful: the part of each column that takes the fill. The rest of it is grey.
    ticks:  (place, text) under the baseline, where column i spans places i to i + 1.
    """

    name: str
    values: NDArray[Any]
    _: KW_ONLY
    title: str = ""
    fill: ArrayLike = BLUE
    useful: NDArray[Any] | None = None
    ticks: Sequence[tuple[float, str]] = ()
    hover: Hover = field(default_factory=Hover)
    width: float = HALF
    height: float = 80

    @property
    def extent(self) -> tuple[float, float]:
        title_width, title_height = title_extent(self.title)
        return max(self.width, title_width), title_height + self.height + _RULER

    def paint(self, painter: Painter, x: float, y: float) -> list[Region]:
        y = paint_title(painter, x, y, self.title)
        count, base = len(self.values), y + self.height
        pitch = min(self.width / count, _WIDEST_COLUMN)
        left = x + pitch * np.arange(count)
        right = left + pitch - (pitch >= 4)

        def outlines(values: NDArray[Any]) -> NDArray[Any]:
            # One weight in a million still shows, as a sliver.
            top = base - np.maximum(values * (self.height / (self.values.max() or 1)), values > 0)
            bottom = np.full(count, base)
            return np.array([(left, bottom), (left, top), (right, top), (right, bottom)]).transpose(2, 0, 1)

        if self.useful is not None:
            painter.polygons(outlines(self.values), RULE)
        shapes = outlines(self.values if self.useful is None else self.useful)
        fills = np.broadcast_to(self.fill, (count, 3))
        for colour in set(map(tuple, fills.tolist())):
            painter.polygons(shapes[(fills == colour).all(axis=1)], colour)
        painter.lines([[(x, base), (x + count * pitch, base)]], MUTED)
        for place, text in self.ticks:
            align = 0 if place * pitch < 3 * len(text) else 1 if place > count - 0.5 else 0.5
            painter.text(x + place * pitch, base + 9, text, SMALL_FONT, MUTED, align=align)
        return [Region(self.name, (x, y), (pitch, self.height), (0, 0), (1, count), (1, count), self.hover)]
