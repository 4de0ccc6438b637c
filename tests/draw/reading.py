"""Reads a rendered picture back: its pixels, and what its id map says and lights."""

import io

import numpy as np
from PIL import Image


class Reading:
    def __init__(self, picture, ratio=1):
        frame = picture.render(ratio)
        self.ratio = ratio
        self.pixels = np.asarray(Image.open(io.BytesIO(frame.png)).convert("RGB"))
        self.regions = frame.regions

    def region(self, pane):
        return next(region for region in self.regions if region.name == pane)

    def cell(self, pane, row, column):
        corners = self.region(pane).points([(row, column), (row + 1, column + 1)]) * self.ratio
        (left, top), (right, bottom) = corners.round().astype(int)
        return self.pixels[top:bottom, left:right]

    def colour(self, pane, row, column):
        colours, counts = np.unique(self.cell(pane, row, column).reshape(-1, 3), axis=0, return_counts=True)
        return tuple(colours[counts.argmax()].tolist())

    def values(self, pane, name):
        region = self.region(pane)
        return np.broadcast_to(region.hover.values[name], region.shape)

    def text(self, pane, row, column):
        region = self.region(pane)
        values = {name: self.values(pane, name)[row, column] for name in region.hover.values}
        template = region.hover.templates[int(np.broadcast_to(region.hover.case, region.shape)[row, column])]
        return template.format(row=row, column=column, **values)

    def lit(self, pane, row, column, target):
        """The cells of `target` that a cell of `pane` lights."""
        source, target = self.region(pane), self.region(target)
        found = np.zeros(target.shape, bool)
        for channel, lights in (source.hover.lights or source.hover.ids).items():
            if channel in target.hover.ids:
                wanted = _per_cell(lights, source.shape)[row, column]
                found |= np.isin(_per_cell(target.hover.ids[channel], target.shape), wanted[wanted >= 0]).any(
                    2
                )
        return {tuple(cell) for cell in np.argwhere(found).tolist()}


def _per_cell(ids, shape):
    ids = np.atleast_3d(np.atleast_2d(ids))
    return np.broadcast_to(ids, (*shape, ids.shape[2]))
