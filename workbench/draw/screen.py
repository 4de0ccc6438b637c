"""The painter for the screen. Lettering is most of a picture's cost, so each word is rasterised only once."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.transforms import Affine2D
from numpy.typing import NDArray

from workbench.draw.glyphs import Face, outline, text_width
from workbench.draw.painter import Painter
from workbench.draw.palette import Colour

CSS_DPI = 96
_RED_AND_BLUE, _GREEN, _OPAQUE = 0x00FF00FF, 0x0000FF00, 0xFF000000


class ScreenPainter(Painter):
    """Paints `pixels` ([row, column, rgba]), which start white, at `ratio` of them to the CSS pixel."""

    def __init__(self, size: tuple[int, int], ratio: float) -> None:
        renderer = _renderer(round(size[0] * ratio), round(size[1] * ratio), CSS_DPI * ratio)
        super().__init__(renderer, ratio, size[1])
        self.pixels = np.asarray(renderer.buffer_rgba())
        self.pixels.fill(255)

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
        height, width, _ = self.pixels.shape
        offsets, covers = zip(
            *(_ink(word, size * self._scale, face, align, width) for word in words), strict=True
        )
        order = which.tolist()
        anchors = ((height - at[:, 1]) * width + at[:, 0]).astype(np.intp)
        place = anchors.repeat(np.take([len(each) for each in offsets], which))
        place += np.concatenate([offsets[index] for index in order])
        cover = np.concatenate([covers[index] for index in order])
        # Two channels blend in one multiplication: each has 8 spare bits above it.
        packed, ink = self.pixels.view("<u4").ravel(), int.from_bytes(colour, "little")
        under, rest = packed.take(place, mode="clip"), 256 - cover
        outer = ((under & _RED_AND_BLUE) * rest + (ink & _RED_AND_BLUE) * cover) >> 8 & _RED_AND_BLUE
        middle = ((under & _GREEN) * rest + (ink & _GREEN) * cover) >> 8 & _GREEN
        packed.put(place, outer | middle | _OPAQUE, mode="clip")


@lru_cache(2048)
def _ink(
    word: str, size: float, face: Face, align: float, row_length: int
) -> tuple[NDArray[np.int32], NDArray[np.uint32]]:
    """The pixels that `word` touches, as flat offsets from its anchor, and its cover of each in 256ths."""
    length, pad = text_width(word, face) * size, math.ceil(size)
    left = pad + math.ceil(align * length)
    renderer = _renderer(math.ceil(length) + 2 * pad, 3 * pad, CSS_DPI)
    pen = renderer.new_gc()
    pen.set_linewidth(0)
    pen.set_snap(False)
    place = Affine2D().scale(size).translate(left - align * length, pad)
    renderer.draw_path(pen, outline(word or " ", face), place, (0, 0, 0, 1))
    alpha = np.asarray(renderer.buffer_rgba())[..., 3]
    rows, columns = np.nonzero(alpha > 0)
    cover = alpha[rows, columns].astype(np.uint32)
    return ((rows - 2 * pad) * row_length + columns - left).astype(np.int32), cover + (cover >> 7)


def _renderer(width: int, height: int, dpi: float) -> Any:
    return RendererAgg(width, height, dpi)  # type: ignore[no-untyped-call]
