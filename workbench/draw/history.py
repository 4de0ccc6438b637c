"""A pane of trials in the order they ran: a dot for each, and a staircase for the best so far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from workbench.draw import palette
from workbench.draw.chart import log_ticks
from workbench.draw.hover import Hover, Region
from workbench.draw.painter import SMALL_FONT, Painter
from workbench.draw.panes import WIDTH, Pane, paint_title, title_extent
from workbench.draw.speed import duration

_DOT = (120, 180, 228)
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 164, 22, 34
_LABEL_HEIGHT = 13
_MOST_SQUEEZE = 20  # a level further below the best trial than this would flatten the curve
_CROSS = np.array([[(-3, -3), (3, 3)], [(-3, 3), (3, -3)]])


@dataclass(frozen=True)
class Level:
    """A dashed line across the plot, named at its end."""

    label: str
    ms: float
    colour: palette.Colour


@dataclass(frozen=True, eq=False)
class History(Pane):
    """`times` are milliseconds, NaN for a failure. To `hover` and to clicks, the trials are one row."""

    name: str
    title: str
    times: NDArray[np.float64]
    budget: int
    levels: Sequence[Level]
    hover: Hover
    picked: int | None = None
    best_label: str = "best"
    height: float = 230

    @property
    def extent(self) -> tuple[float, float]:
        return WIDTH, title_extent(self.title)[1] + self.height

    @property
    def best_so_far(self) -> NDArray[np.float64]:
        return np.fmin.accumulate(self.times)

    def paint(self, painter: Painter, x: float, y: float) -> list[Region]:
        y = paint_title(painter, x, y, self.title)
        left, right, top, bottom = x + _LEFT, x + WIDTH - _RIGHT, y + _TOP, y + self.height - _BOTTOM
        count, failed = len(self.times), np.isnan(self.times)
        slots = max(self.budget, count, 1)
        pitch = (right - left) / slots
        across = left + (np.arange(count) + 0.5) * pitch
        ticks = self._ticks()

        def height(ms: NDArray[np.float64] | float) -> NDArray[np.float64]:
            share = np.log(np.maximum(ms, ticks[0]) / ticks[0]) / np.log(ticks[-1] / ticks[0])
            return np.asarray(bottom + share * (top - bottom))

        def rule(ms: float) -> list[list[tuple[float, float]]]:
            return [[(end, float(height(ms))) for end in (left, right)]]

        for tick in ticks:
            painter.lines(rule(tick), palette.GREY)
            painter.text(left - 6, float(height(tick)), duration(tick), SMALL_FONT, palette.MUTED, align=1)
        for number in {1, *map(int, MaxNLocator(10, integer=True, steps=[1, 2, 5]).tick_values(1, slots))}:
            if 1 <= number <= slots:
                at = left + (number - 0.5) * pitch
                painter.text(at, bottom + 10, f"{number:,}", SMALL_FONT, palette.MUTED, align=0.5)
        painter.lines([[(left, top), (left, bottom), (right, bottom)]], palette.MUTED)
        painter.text((left + right) / 2, bottom + 26, "trial", SMALL_FONT, palette.MUTED, align=0.5)

        ends = list(self.levels)
        for level in self.levels:
            if level.ms >= ticks[0]:
                painter.lines(rule(level.ms), level.colour, 1.4, dashed=True)
        points = np.stack([across, np.where(failed, y + 8, height(self.times))], axis=1)
        if self.picked is not None:
            painter.dots(points[self.picked], palette.INK, 8)
            painter.dots(points[self.picked], palette.BRIGHT, 6.8)
        if failed.any():
            painter.text(left - 6, y + 8, "failed", SMALL_FONT, palette.ALARM, align=1)
            painter.lines((points[failed, None, None] + _CROSS).reshape(-1, 2, 2), palette.ALARM, 1.4)
        if not failed.all():
            first = int(np.argmin(failed))
            best = self.best_so_far[first:]
            steps = np.append(np.repeat(across[first:], 2)[1:], across[-1] + pitch / 2)
            painter.dots(points[~failed], _DOT)
            painter.lines([np.stack([steps, np.repeat(height(best), 2)], axis=1)], palette.ACCENT, 2)
            painter.dots(points[first:][np.diff(best, prepend=np.inf) < 0], palette.ACCENT, 3.5)
            ends.append(Level(self.best_label, best[-1], palette.ACCENT))

        lowest = float(bottom + _LABEL_HEIGHT)
        for level in sorted(ends, key=lambda level: level.ms):
            lowest = min(float(height(level.ms)), lowest - _LABEL_HEIGHT)
            text = f"{level.label} {duration(level.ms)}{' ↓' if level.ms < ticks[0] else ''}"
            painter.text(right + 6, lowest, text, SMALL_FONT, level.colour)
        cells = (1, count)
        return [Region(self.name, (left, y), (pitch, bottom - y), (0, 0), cells, cells, self.hover)]

    def _ticks(self) -> list[float]:
        times = self.times[self.times > 0].tolist()
        near = [level.ms for level in self.levels if level.ms * _MOST_SQUEEZE > min(times, default=0)]
        return log_ticks(np.array(times + near or [1.0]))
