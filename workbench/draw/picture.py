"""A picture: rows of panes under a caption, rendered to PNG for the screen or saved as PNG, SVG or PDF.

Picture("Each colour is one tile.", [[tensor, buffer], [Legend([Key("tile 0", BLUE)])]]).save("tiles.svg")
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from numpy.typing import ArrayLike, NDArray

from workbench.draw.hover import Region
from workbench.draw.painter import Painter
from workbench.draw.palette import ACCENT, Colour
from workbench.draw.panes import WIDTH, Note, Pane, Zoom
from workbench.draw.png import encode_png
from workbench.draw.screen import CSS_DPI, ScreenPainter

MARGIN, COLUMN_GAP, ROW_GAP = 10, 24, 12
FORMATS = (".png", ".svg", ".pdf")
_PRINT_RATIO = 3


@dataclass(frozen=True, eq=False)
class Connect:
    """Arrows from cells ([n, 2], as row and column) of the pane `source` to cells of the pane `target`."""

    source: str
    starts: ArrayLike
    target: str
    ends: ArrayLike
    colour: Colour = ACCENT

    def paint(self, painter: Painter, regions: Sequence[Region]) -> None:
        named = {region.name: region for region in reversed(regions)}
        starts = named[self.source].points(np.reshape(self.starts, (-1, 2)) + 0.5)
        painter.arrows(starts, named[self.target].points(np.reshape(self.ends, (-1, 2)) + 0.5), self.colour)


@dataclass(frozen=True, eq=False)
class Frame:
    """A rendered picture. `size` is in CSS pixels."""

    pixels: NDArray[np.uint8]
    size: tuple[int, int]
    regions: Sequence[Region]

    @property
    def png(self) -> bytes:
        return encode_png(self.pixels)


@dataclass(frozen=True, eq=False)
class Picture:
    """`caption` says in a sentence how to read it. A row that is too wide wraps."""

    caption: str
    rows: Sequence[Sequence[Pane]]
    connections: Sequence[Connect] = ()
    zoom: Zoom = field(default_factory=Zoom)

    def __repr__(self) -> str:
        return f"<Picture: {self.caption}>"

    @cached_property
    def _placed(self) -> list[tuple[Pane, int, int]]:
        placed = []
        bottom = MARGIN - ROW_GAP
        for row in [[Note(self.caption)], *self.rows] if self.caption else self.rows:
            x, y = 0, bottom + ROW_GAP
            for pane in (pane.zoomed(self.zoom) for pane in row):
                width, height = map(math.ceil, pane.extent)
                if x and x + width > WIDTH:
                    x, y = 0, bottom + ROW_GAP
                placed.append((pane, MARGIN + x, y))
                x, bottom = x + width + COLUMN_GAP, max(bottom, y + height)
        return placed

    @cached_property
    def size(self) -> tuple[int, int]:
        """Width and height in CSS pixels: multiples of four, to stay whole at the usual pixel ratios."""
        ends = [np.add(pane.extent, (x, y)) + MARGIN for pane, x, y in self._placed]
        width, height = np.ceil(np.max([*ends, np.array([WIDTH + 2 * MARGIN, 4])], axis=0) / 4) * 4
        return int(width), int(height)

    def paint(self, painter: Painter) -> list[Region]:
        regions = [region for pane, x, y in self._placed for region in pane.paint(painter, x, y)]
        for connection in self.connections:
            connection.paint(painter, regions)
        return regions

    def render(self, ratio: float = 1) -> Frame:
        """Draw at `ratio` device pixels to the CSS pixel."""
        painter = ScreenPainter(self.size, ratio)
        regions = self.paint(painter)
        return Frame(painter.pixels, self.size, regions)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a PNG, SVG or PDF, as the name's ending says."""
        from matplotlib.figure import Figure  # A third of matplotlib's import time, and only saving needs it.

        path = Path(path).expanduser()
        if path.suffix.lower() not in FORMATS:
            raise ValueError(f"cannot save {str(path)!r}: the name must end in {', '.join(FORMATS)}")
        if path.suffix.lower() == ".png":
            path.write_bytes(self.render(_PRINT_RATIO).png)
            return path
        figure = Figure(figsize=(self.size[0] / CSS_DPI, self.size[1] / CSS_DPI))
        figure.add_artist(_PictureArtist(self))
        figure.savefig(
            path, dpi=_PRINT_RATIO * CSS_DPI, facecolor="white", bbox_inches=figure.bbox_inches.frozen()
        )
        return path

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.render(2).png, {"width": self.size[0]}


class _PictureArtist(Artist):
    def __init__(self, picture: Picture) -> None:
        super().__init__()
        self._picture = picture

    def draw(self, renderer: RendererBase) -> None:
        self._picture.paint(Painter(renderer, self.figure.dpi / CSS_DPI, self._picture.size[1]))
