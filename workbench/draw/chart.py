"""A pane of curves on logarithmic axes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.draw.hover import Region
from workbench.draw.painter import SMALL_FONT, Painter
from workbench.draw.palette import GREY, MUTED, Colour
from workbench.draw.panes import HALF, Pane, paint_title, title_extent

_LEFT, _BOTTOM = 52, 34


@dataclass(frozen=True)
class Curve:
    """Points (x, y), all positive. `spreads` gives each point a (low, high) whisker."""

    points: Sequence[tuple[float, float]]
    colour: Colour
    dashed: bool = False
    spreads: Sequence[tuple[float, float]] = ()


@dataclass(frozen=True)
class Label:
    """A dot at exactly this point, with its text above and to the left."""

    point: tuple[float, float]
    text: str
    colour: Colour


@dataclass(frozen=True)
class Chart(Pane):
    title: str
    curves: Sequence[Curve]
    x_label: str
    write_x: Callable[[float], str]
    write_y: Callable[[float], str]
    width: float = HALF
    height: float = 190
    labels: Sequence[Label] = ()  # within the curves' range

    @property
    def extent(self) -> tuple[float, float]:
        title_width, title_height = title_extent(self.title)
        return max(self.width, title_width), title_height + self.height

    def paint(self, painter: Painter, x: float, y: float) -> list[Region]:
        top = paint_title(painter, x, y, self.title) + 6
        left, right, bottom = x + _LEFT, x + self.width - 20, top + self.height - _BOTTOM - 6
        everything = np.array([point for curve in self.curves for point in curve.points] or [(1, 1)])
        x_ticks, y_ticks = log_ticks(everything[:, 0]), log_ticks(everything[:, 1])

        def place(points: Sequence[tuple[float, float]]) -> np.ndarray:
            low, high = np.log([(x_ticks[0], y_ticks[0]), (x_ticks[-1], y_ticks[-1])])
            share = (np.log(points) - low) / (high - low)
            return np.asarray((left, bottom) + share * (right - left, top - bottom))

        for tick, (_, level) in zip(y_ticks, place([(1, tick) for tick in y_ticks]), strict=True):
            painter.lines([[(left, level), (right, level)]], GREY)
            painter.text(left - 6, level, self.write_y(tick), SMALL_FONT, MUTED, align=1)
        for tick, (at, _) in zip(x_ticks, place([(tick, 1) for tick in x_ticks]), strict=True):
            painter.lines([[(at, top), (at, bottom)]], GREY)
            painter.text(at, bottom + 10, self.write_x(tick), SMALL_FONT, MUTED, align=0.5)
        painter.lines([[(left, top), (left, bottom), (right, bottom)]], MUTED)
        painter.text((left + right) / 2, bottom + 26, self.x_label, SMALL_FONT, MUTED, align=0.5)
        for index, curve in enumerate(self.curves):
            # A few pixels sideways, so that equal curves do not hide each other's dots.
            nudge = np.array([0 if curve.dashed else 4 * index - 2 * (len(self.curves) - 1), 0])
            if curve.points:
                painter.lines([place(curve.points) + nudge], curve.colour, 1.6, dashed=curve.dashed)
            if curve.points and not curve.dashed:
                painter.dots(place(curve.points) + nudge, curve.colour)
            for (at, _), (low, high) in zip(curve.points, curve.spreads, strict=False):
                painter.lines([place([(at, low), (at, high)]) + nudge], curve.colour)
        for label in self.labels:
            painter.dots(spot := place([label.point]), label.colour, 4.5)
            painter.text(spot[0, 0] - 6, spot[0, 1] - 12, label.text, colour=label.colour, align=1)
        return []


def log_ticks(values: np.ndarray) -> list[float]:
    """At most seven round numbers that span `values`: powers of ten, with 2 and 5 if there is room."""
    low, high = float(values.min()), float(values.max())
    first, last = math.floor(math.log10(low)), math.floor(math.log10(high)) + 1
    fine = [factor * 10.0**power for power in range(first, last + 1) for factor in (1, 2, 5)]
    start = max(index for index, tick in enumerate(fine) if tick <= low or not index)
    stop = min(index for index, tick in enumerate(fine) if tick >= high and index > start)
    if stop - start < 7:
        return fine[start : stop + 1]
    step = math.ceil((last - first) / 6)
    return [10.0**power for power in range(first, last + step, step)]
