"""A rung at work: the five tensors, the launch grids, one block's reads and writes, and its shared memory."""

import math
from dataclasses import dataclass
from functools import cached_property

from workbench.draw import palette
from workbench.draw.grouped.blocks import MIXED, LaunchPanes
from workbench.draw.grouped.rung import SEVERAL_EXPERTS, Cells, Rung
from workbench.draw.grouped.tensors import sampled, shared_panes, shared_tiles, tensor_panes
from workbench.draw.panes import Key, Legend, Note, Pane, Stack
from workbench.draw.picture import Picture
from workbench.draw.wording import counted, times
from workbench.geometry.grouped import BackwardTilePlan, Grid, Tensor


@dataclass(frozen=True, eq=False)
class GroupedDrawing:
    """`block` is numbered as the rung numbers it. `step` counts its products, for the plan's rung."""

    rung: Rung
    block: int = 0
    step: int = 0
    itemsize: int = 2

    @cached_property
    def tensors(self) -> dict[Tensor, Cells]:
        return sampled(self.rung)

    @cached_property
    def launches(self) -> list[LaunchPanes]:
        return [LaunchPanes(self.rung, launch) for launch in range(len(self.rung.kernels))]

    def block_at(self, pane: str, row: int, column: int) -> int | None:
        """The block that a cell of a pane stands for, or that writes it."""
        if pane in ("dx", "dw"):
            return int(self.rung.writers(self.tensors["dx" if pane == "dx" else "dw"])[row, column])
        for launch in self.launches:
            if pane == launch.label and launch.in_grid[row, column] >= 0:
                return int(launch.in_grid[row, column])
            if pane == f"{launch.label} work":
                return int(launch.in_columns[column])
        return None

    def picture(self) -> Picture:
        rung, count = self.rung, len(self.launches)
        in_shared = shared_tiles(rung, self.block, self.step) if rung.name == "plan" else ()
        keys = [
            Key("the chosen block reads", palette.ACCENT, "box"),
            Key("it writes", palette.ALARM, "box"),
            *[Key("in its shared memory at this step", palette.BRIGHT)] * bool(in_shared),
            *[Key("tail: a tile cut by an edge (dark if tiny)", style="hatch")] * (rung.tile[0] > 1),
            *[Key("a block with several experts", MIXED)] * (SEVERAL_EXPERTS in rung.experts),
        ]
        grids: list[Pane] = [launch.grid(self.block, 426 / count - 24) for launch in self.launches]
        work = Stack([launch.columns(58 if count > 1 else 90) for launch in self.launches])
        rows: list[list[Pane]] = [
            [*tensor_panes(rung, self.tensors, self.block, in_shared, self.itemsize)],
            [Legend(keys)],
            [*grids, work],
            [self._chosen_block()],
        ]
        return Picture(self._caption(), [*rows, shared_panes(rung, in_shared)] if in_shared else rows)

    def _caption(self) -> str:
        rung = self.rung
        thinned = any(
            math.prod(cells.shape) < math.prod(rung.routed.shape(name))
            for name, cells in self.tensors.items()
        )
        unit = f"in tiles of {times(rung.tile[:2])}" if rung.tile[0] > 1 else "a cell to a thread"
        return (
            f"Each expert (a colour) computes dx = dy·w and dw = dyᵀ·x on its own rows, {unit}. In the "
            "launch grids below, a cell is one block of threads, and its number counts the block’s products. "
            "Click one to see what it reads and writes."
            + " These tensors are large, so evenly spaced cells stand for the rest."
            * thinned
        )

    def _chosen_block(self) -> Note:
        rung, routed = self.rung, self.rung.routed
        launch, x, y, z = map(int, rung.locate(self.block))
        kernel, label, tiles = rung.kernels[launch], rung.labels[launch], rung.tiles_of(self.block)
        title = f"The chosen block: ({x}, {y}, {z})" + f" of {label}" * (label != "both")
        if not len(tiles):
            why = "Its expert has no rows" if label == "dinput" else "The tiles ran out before its turn"
            return Note(f"{why}, so it reads nothing and writes nothing.", title)
        products, (issued, useful) = int(rung.steps(tiles).sum()), rung.work
        text = f"Its {kernel.threads} threads write {counted(len(tiles), 'tile')}, "
        text += f"with {counted(products, 'product')}. "
        if rung.name == "scalar":
            text = f"Each of its threads sums one cell: {len(tiles)} cells, {products:,} multiply-adds. "
        if not products:
            text += "An expert with no rows still needs zeros in its dw. "
        if rung.name == "plan":
            grid: Grid = "dinput" if label == "dinput" else "dweight"
            moves, idle = routed.moves(grid)[x, y, z], routed.idle_moves(grid)[x, y, z]
            text += (
                f"Of their {moves:,} loads and stores, {idle:,} ({idle / moves:.0%}) are idle, past an edge. "
                f"Here are its {BackwardTilePlan.SHARED_BYTES:,} bytes of shared memory at step {self.step}. "
                "A number is the lane (thread) that moves the cell, and hatching is an idle lane."
            )
        elif rung.name != "scalar":
            wasted = 1 - useful[self.block] / issued[self.block] if products else 0
            text += (
                f"Tails take {wasted:.0%} of its multiply-adds. It has {kernel.shared_bytes:,} shared bytes."
            )
        return Note(text, title)
