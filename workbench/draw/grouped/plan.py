"""A `BackwardTilePlan` alone. It has no rows yet, so its picture is its two grids and its shared memory."""

import math

import numpy as np
from numpy.typing import NDArray

from workbench.draw import palette
from workbench.draw.grid import Grid
from workbench.draw.marks import Borders
from workbench.draw.panes import WIDTH, Key, Legend
from workbench.draw.picture import Picture
from workbench.draw.wording import counted
from workbench.geometry.grouped import TILE, BackwardTilePlan

_GAP = -1
_BYTES_PER_CELL = 512


def plan_picture(plan: BackwardTilePlan) -> Picture:
    across, experts, down = plan.dweight_grid
    x, y, z = _ends(across, 8), _ends(experts, 6)[:, None], _ends(down, 4)[:, None]
    tail_x = (x == across - 1) & (plan.inner % TILE > 0)
    tail_z = (z == down - 1) & (plan.columns % TILE > 0)
    # A gap among the experts is one row, not one for each z.
    pairs = [(a, b) for a in y[:, 0] for b in (z[:, 0] if a != _GAP else [_GAP])]
    expert, depth = np.array(pairs).T[..., None]
    columns = [_named("x", index) for index in x]
    dinput = Grid(
        "dinput",
        palette.pastel(y + 0 * x),
        title=f"dinput grid {plan.dinput_grid}",
        hatched=tail_x & (y != _GAP),
        present=(x != _GAP) & (y != _GAP),
        marks=[Borders(np.where((x != _GAP) & (y != _GAP), y, _GAP), 1)],
        rows=[_named("y", index) for index in y[:, 0]],
        columns=columns,
        cell=(44, 22),
        stretch=True,
    )
    present = (x != _GAP) & (depth != _GAP)
    dweight = Grid(
        "dweight",
        palette.pastel(expert + 0 * x),
        title=f"dweight grid {plan.dweight_grid}",
        hatched=(tail_x | ((depth == down - 1) & tail_z.any())) & present,
        present=present,
        marks=[Borders(np.where(present, expert, _GAP), 1)],
        rows=["…" if b == _GAP else f"y{a} z{b}" for a, b in pairs],
        columns=columns,
        cell=(44, 22),
        stretch=True,
    )
    blocks = math.prod(plan.dinput_grid), math.prod(plan.dweight_grid)
    return Picture(
        f"{counted(plan.experts, 'expert')} of {plan.columns:,}×{plan.inner:,} weights. A cell is one block, "
        f"and a colour one expert. A dinput block ({blocks[0]:,} in all) writes {TILE} columns of dx, in all "
        f"its expert’s rows. A dweight block ({blocks[1]:,} in all) writes one {TILE}×{TILE} tile of dw.",
        [[dinput, dweight], [Legend([Key("tail: the tile hangs over an edge", style="hatch")])], [_shared()]],
    )


def _shared() -> Grid:
    tiles = BackwardTilePlan.SHARED_TILES
    owners = np.repeat(np.arange(len(tiles)), [size // _BYTES_PER_CELL for _, _, size in tiles])[None]
    return Grid(
        "shared",
        palette.pastel(owners, lit=False),
        title=f"Each block’s {BackwardTilePlan.SHARED_BYTES:,} bytes of shared memory",
        labels=np.array([name for name, _, _ in tiles])[owners],
        marks=[Borders(owners)],
        rows=False,
        columns=[
            f"{first}–{first + _BYTES_PER_CELL - 1}" for first in _BYTES_PER_CELL * np.arange(owners.size)
        ],
        room=(WIDTH, 60),
        cell=(96, 24),
    )


def _ends(count: int, most: int) -> NDArray[np.int64]:
    """0 to count − 1, or if they are more than `most`, the first few, a gap and the last."""
    return np.array(range(count) if count <= most else [*range(most - 2), _GAP, count - 1])


def _named(axis: str, index: int) -> str:
    return "…" if index == _GAP else f"{axis}{index}"
