"""`gather` reads through a `Window`. `correlate` and `pool` slide one over images."""

from workbench.ops.window.gathering import gather
from workbench.ops.window.sliding import correlate, pool

__all__ = ["correlate", "gather", "pool"]
