"""Pictures of the grouped backward pass: a plan alone, and a rung's blocks at work on routed rows."""

from workbench.draw.grouped.drawing import GroupedDrawing
from workbench.draw.grouped.plan import plan_picture
from workbench.draw.grouped.rung import Rung

__all__ = ["GroupedDrawing", "Rung", "plan_picture"]
