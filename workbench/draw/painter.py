"""Drawing in CSS pixels, y downwards, straight onto any matplotlib renderer: Agg, SVG or PDF.

With no axes, artists or layout engine in between, a thousand labelled cells take a few milliseconds.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox, IdentityTransform
from numpy.typing import ArrayLike, NDArray

from workbench.draw.glyphs import CAP_HEIGHT, Face, outline, text_width
from workbench.draw.palette import INK, Colour, Colours

FONT = 12.5
SMALL_FONT = 10.5
LINE_HEIGHT = 17


class Painter:
    """`scale` is the renderer's units per CSS pixel, and `height` the picture's height in CSS pixels."""

    def __init__(self, renderer: RendererBase, scale: float, height: float) -> None:
        self._renderer = renderer
        self._scale = scale
        self._to_device = Affine2D().translate(0, -height).scale(scale, -scale).frozen()
        self._clip: Bbox | None = None

    @contextmanager
    def clipped(self, x: float, y: float, width: float, height: float) -> Iterator[None]:
        self._clip = Bbox(self._to_device.transform([(x, y + height), (x + width, y)]))
        yield
        self._clip = None

    def rectangle(self, x: float, y: float, width: float, height: float, fill: Colour) -> None:
        self.polygons([corners(x, y, width, height)[:4]], fill)

    def polygons(self, points: ArrayLike, fill: Colour) -> None:
        """Filled shapes, as [shape, corner, xy]."""
        self._renderer.draw_path(self._pen(), _strokes(points), self._to_device, _rgba(fill))

    def lines(
        self, points: ArrayLike, colour: Colour, width: float = 1, alpha: float = 1, dashed: bool = False
    ) -> None:
        """Polylines, as [line, point, xy]."""
        pen = self._pen(width)
        pen.set_foreground(_rgba(colour, alpha), isRGBA=True)
        pen.set_joinstyle("round")
        pen.set_capstyle("butt" if dashed else "projecting")
        if dashed:
            pen.set_dashes(0, [pen.get_linewidth() * 3, pen.get_linewidth() * 2])
        self._renderer.draw_path(pen, _strokes(points), self._to_device)

    def arrows(self, starts: ArrayLike, ends: ArrayLike, colour: Colour, width: float = 1.2) -> None:
        tails, tips = (np.asarray(points, float).reshape(-1, 2) for points in (starts, ends))
        lengths = np.hypot(*(tips - tails).T)
        tails, tips, lengths = tails[lengths > 0], tips[lengths > 0], lengths[lengths > 0]
        along = (tips - tails) / lengths[:, None] * (4 + 2 * width)
        across = along[:, ::-1] * (0.42, -0.42)
        self.lines(np.stack([tails, tips - along], axis=1), colour, width)
        self.polygons(np.stack([tips, tips - along + across, tips - along - across], axis=1), colour)

    def dots(self, points: ArrayLike, colour: Colour, radius: float = 3) -> None:
        self._stamp(
            Path.unit_circle(), Affine2D().scale(radius * self._scale), self._whole_pixels(points), colour
        )

    def hatch(self, points: ArrayLike, width: float, height: float, colour: Colour) -> None:
        """Diagonal strokes over the boxes whose top left corners are `points`."""
        count = max(1, round(min(width, height) / 7))
        reach = np.arange(1, 2 * count) / count
        near, far = np.minimum(reach, 1), np.maximum(reach - 1, 0)
        strokes = np.stack([np.stack([near, -far], 1), np.stack([far, -near], 1)], 1)
        pen = self._pen(0.8)
        pen.set_foreground(_rgba(colour, 0.55), isRGBA=True)
        pen.set_snap(False)
        size = Affine2D().scale(width * self._scale, height * self._scale)
        self._renderer.draw_markers(pen, _strokes(strokes), size, _dots(points), self._to_device)

    def image(self, x: float, y: float, width: float, height: float, colours: Colours) -> None:
        """`colours` ([row, column, rgb]) stretched over a box, without smoothing."""
        (left, bottom), (right, top) = self._to_device.transform([(x, y + height), (x + width, y)])
        detail = self._renderer.get_image_magnification()
        rows = _nearest(colours.shape[0], round(top * detail) - round(bottom * detail))[::-1]
        columns = _nearest(colours.shape[1], round(right * detail) - round(left * detail))
        opaque = np.full((*colours.shape[:2], 4), 255, np.uint8)
        opaque[..., :3] = colours
        pixels = opaque.view(np.uint32)[..., 0].take(columns, axis=1).take(rows, axis=0)
        self._renderer.draw_image(
            self._pen(),
            round(left * detail) / detail,
            round(bottom * detail) / detail,
            pixels[..., None].view(np.uint8),
        )

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float = FONT,
        colour: Colour = INK,
        face: Face = "plain",
        align: float = 0,
    ) -> None:
        """One line centred on `y`. `align` is the share of it that lies left of `x`."""
        if not text.strip():
            return
        start = (x - align * size * text_width(text, face), y + size * CAP_HEIGHT / 2)
        self._write([text], np.zeros(1, np.intp), self._whole_pixels(start), size, colour, face, 0)

    def labels(
        self,
        centres: NDArray[Any],
        labels: NDArray[Any],
        size: float,
        colour: Colour = INK,
        align: float = 0.5,
    ) -> None:
        """Many short labels. Each distinct string, or each digit of the integers, is rasterised once."""
        if labels.dtype.kind in "iu":
            advance = round(size * text_width("0") * self._scale) / self._scale
            centres, labels = _digits(centres, labels, advance, align)
            align = 0.5
        if labels.size:
            distinct, which = np.unique(labels, return_inverse=True)
            at = self._whole_pixels(centres + np.array([0, size * CAP_HEIGHT / 2]))
            self._write(distinct.tolist(), which, at, size, colour, "plain", align)

    def _write(
        self,
        words: list[str],
        which: NDArray[np.intp],
        at: NDArray[Any],
        size: float,
        colour: Colour,
        face: Face,
        align: float,
    ) -> None:
        """`words[which[i]]`, with its baseline on the device's point `at[i]`."""
        for index, word in enumerate(words):
            if word.strip():
                place = Affine2D().translate(-align * text_width(word, face), 0).scale(size * self._scale)
                self._stamp(outline(word, face), place, at[which == index], colour)

    def _whole_pixels(self, points: ArrayLike) -> NDArray[Any]:
        return np.asarray(np.floor(self._to_device.transform(np.reshape(points, (-1, 2))) + 0.501))

    def _stamp(self, shape: Path, place: Affine2D, at: NDArray[Any], colour: Colour) -> None:
        pen = self._pen()
        pen.set_snap(False)
        self._renderer.draw_markers(pen, shape, place, _dots(at), IdentityTransform(), _rgba(colour))

    def _pen(self, width: float = 0) -> GraphicsContextBase:
        pen = self._renderer.new_gc()
        pen.set_linewidth(width * self._scale / float(np.asarray(self._renderer.points_to_pixels(1.0))))
        pen.set_clip_rectangle(self._clip)
        return pen


def corners(x: float, y: float, width: float, height: float) -> list[tuple[float, float]]:
    """The closed outline of a box."""
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height), (x, y)]


def _rgba(colour: Colour, alpha: float = 1) -> tuple[float, float, float, float]:
    return colour[0] / 255, colour[1] / 255, colour[2] / 255, alpha


def _dots(points: ArrayLike) -> Path:
    return Path(np.asarray(points, float).reshape(-1, 2))


def _strokes(points: ArrayLike) -> Path:
    vertices = np.asarray(points, float)
    codes = np.full(vertices.shape[:-1], Path.LINETO)
    codes[..., :1] = Path.MOVETO
    path = Path(vertices.reshape(-1, 2), codes.ravel())
    path.should_simplify = False
    return path


def _nearest(cells: int, pixels: int) -> NDArray[np.intp]:
    return (np.arange(pixels) * 2 + 1) * cells // (2 * max(pixels, 1))


def _digits(
    centres: NDArray[Any], numbers: NDArray[Any], advance: float, align: float
) -> tuple[NDArray[Any], NDArray[np.str_]]:
    """The centre and the character of every digit and sign of `numbers`."""
    longest = max(len(str(numbers.min(initial=0))), len(str(numbers.max(initial=0))))
    characters = numbers.astype(f"U{longest}").view("U1").reshape(-1, longest)
    present = characters != ""
    number, place = np.nonzero(present)
    shift = (place + 0.5 - align * present.sum(axis=1)[number]) * advance
    return centres[number] + shift[:, None] * (1, 0), characters[present]
