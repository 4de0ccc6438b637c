"""Pictures of plane lines: the box beside the lanes that hold it, one word's bits, and one warp's read."""

from workbench.draw.lines.drawing import LinesDrawing, lines_picture
from workbench.draw.lines.reads import WARP_READS

__all__ = ["WARP_READS", "LinesDrawing", "lines_picture"]
