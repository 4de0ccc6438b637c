"""Pictures of plane lines: the box beside the lanes that hold it, one word's bits, and one warp's read."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.draw import palette
from workbench.draw.grid import Grid, check_drawable
from workbench.draw.hover import Hover
from workbench.draw.marks import Arrows, Borders, Box
from workbench.draw.panes import HALF, WIDTH, Key, Legend, Note, Stack
from workbench.draw.picture import Picture
from workbench.geometry.fields import WORD_BITS
from workbench.geometry.integers import ceil_div
from workbench.geometry.lines import BANKS, LANES, Lines, ReadMode

WARP_READS = ("down a column", "along a line", "one cell", "at random")
MOST_CELLS = 1 << 15
_ROUTE_ROWS = 6


def lines_picture(lines: Lines) -> Picture:
    if _cells(lines) <= MOST_CELLS:
        return LinesDrawing(lines, (0,) * lines.rank).picture()
    lanes = np.arange(LANES)[None]
    return Picture(
        f"The box {_times(lines.box)} is too large to draw cell by cell. Each of {lines.lines} lanes holds one line: "
        f"{lines.box[-1]:,} {lines.field} values in {lines.words:,} words.",
        [
            [
                _strip(
                    "lanes",
                    palette.pastel(lanes, lanes < lines.lines),
                    "Lanes that hold a line",
                    labels=lanes,
                )
            ],
            [
                Note(
                    "\n".join(lines.explain(np.subtract(lines.reach, 1).tolist())),
                    "The last cell",
                    face="mono",
                )
            ],
        ],
    )


@dataclass(frozen=True)
class LinesDrawing:
    """`lines` holding `lines.sample()`. `coord` is chosen, and a warp makes one of `WARP_READS` from there."""

    lines: Lines
    coord: tuple[int, ...]
    read: str = WARP_READS[0]

    def __post_init__(self) -> None:
        check_drawable(_cells(self.lines), f"the box {_times(self.lines.box)}, or its 32 lanes,", MOST_CELLS)

    @cached_property
    def warp_coords(self) -> NDArray[np.int64]:
        """The coordinate that each lane reads, as [lane, rank]. Lane 0 reads the chosen one."""
        lines, readers = self.lines, np.arange(LANES)
        coords = np.tile(self.coord, (LANES, 1))
        if self.read == "at random":
            coords[1:] = np.random.default_rng(0).integers(lines.reach, size=(LANES - 1, lines.rank))
        elif self.read == "along a line":
            coords[:, -1] = (coords[:, -1] + readers) % lines.reach[-1]
        elif self.read == "down a column":
            for axis in reversed(lines.addressed):
                readers, coords[:, axis] = np.divmod(coords[:, axis] + readers, lines.reach[axis])
        return coords

    def coord_at(self, pane: str, row: int, column: int) -> tuple[int, ...] | None:
        """The coordinate that a cell of a pane shows, if the origin leaves it in reach."""
        lines, cell = self.lines, np.add(self.coord, self.lines.origin)
        if pane == "box":
            cell[:] = *np.unravel_index(row, lines.box[:-1]), column
        elif pane == "lanes" and row < lines.lines:
            extents = [lines.box[axis] for axis in lines.addressed]
            cell[[*lines.addressed, -1]] = *np.unravel_index(row, extents), column
        elif pane == "bits":
            cell[-1] += (WORD_BITS - 1 - column) // lines.field.bits - self._place[2]
        else:
            return None
        return tuple((cell - lines.origin).tolist()) if (cell >= lines.origin).all() else None

    def picture(self) -> Picture:
        lines = self.lines
        shared = f" Broadcast axes pick no lane, so {math.prod(lines.box[:-1]) // lines.lines:,} rows share each line."
        keys = [
            Key("the chosen cell", palette.BRIGHT),
            Key("what the warp reads", palette.ALARM, "box"),
            *[Key("a lane with no line", palette.GREY)] * (lines.lines < LANES),
            *[Key("before the origin", style="hatch")] * any(lines.origin),
        ]
        steps = "\n".join(lines.explain(self.coord, self._words))
        return Picture(
            "Each row of the box is a line, held in the 32-bit words of one lane (thread) of a warp. A colour is one "
            "lane." + shared * bool(lines.broadcast) + " Click a cell to follow it down to its bits.",
            [
                [self._box(), self._lanes()],
                [Legend(keys)],
                [Note(steps, f"From coordinate {self.coord} to its value", HALF, face="mono"), self._bits()],
                [self._shuffles(), self._banks()],
            ],
        )

    @cached_property
    def _words(self) -> NDArray[np.uint32]:
        return self.lines.sample()

    @cached_property
    def _place(self) -> tuple[int, int, int]:
        return self.lines.locate(self.coord)

    @cached_property
    def _leading(self) -> NDArray[np.int64]:
        """The indices of each row of the box, as [row, axis]."""
        rows = math.prod(self.lines.box[:-1])
        return np.indices(self.lines.box[:-1], np.int64).reshape(self.lines.rank - 1, rows).T

    @cached_property
    def _read(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The lane, and the place in its line, of what each lane reads."""
        return self.lines.locate(self.warp_coords)[0], self.lines.in_box(self.warp_coords)[:, -1]

    def _box(self) -> Grid:
        lines, leading, place = self.lines, self._leading, np.arange(self.lines.box[-1])
        lane = (leading @ np.array(lines.strides[:-1], np.int64))[:, None]
        flat = np.arange(math.prod(lines.box)).reshape(len(leading), -1)
        read = np.ravel_multi_index(tuple(lines.in_box(self.warp_coords).T), lines.box)
        focus = divmod(int(read[0]), len(place))
        reached = (leading >= lines.origin[:-1]).all(axis=1)[:, None] & (place >= lines.origin[-1])
        indices = {f"i{axis}": leading[:, axis, None] for axis in range(lines.rank - 1)}
        terms = " + ".join(
            f"{{{name}}}·{stride}" for name, stride in zip(indices, lines.strides, strict=False)
        )
        start = f"box[{''.join(f'{{{name}}}, ' for name in indices)}{{place}}] → lane {terms + ' = ' * bool(terms)}{{lane}}"
        return Grid(
            "box",
            palette.recolour(palette.pastel(lane, reached), (flat == read[0], palette.BRIGHT)),
            title=f"The box, {_times(lines.box)}: a number is the cell’s lane",
            labels=lane,
            hatched=~reached if any(lines.origin) else None,
            marks=[Borders(lane, 0.8, palette.MUTED), Borders(np.isin(flat, read), 2, palette.ALARM)],
            hover=self._hover(start, lane, place, indices),
            rows=_row_names(leading),
            room=(HALF, 464),
            cell=(22, 14),
            stretch=True,
            focus=focus,
        )

    def _lanes(self) -> Grid:
        lines, lane, place = self.lines, np.arange(LANES)[:, None], np.arange(self.lines.box[-1])
        holds, read = lane < lines.lines, np.zeros((LANES, len(place)), bool)
        read[self._read] = True
        focus = int(self._read[0][0]), int(self._read[1][0])
        fill = palette.pastel(np.broadcast_to(lane, read.shape), holds)
        fill[focus] = palette.BRIGHT
        words = np.where(holds, place // lines.field.per_word, -1)
        return Grid(
            "lanes",
            fill,
            title=f"The 32 lanes’ values: {lines.words:,} word(s) of {lines.field.per_word} {lines.field} slot(s)",
            labels=self._values,
            label_format="g" if lines.field.bits < 8 or lines.field.is_integer else ".2g",
            labelled=holds,
            marks=[Borders(words, 1.5), Borders(read, 2, palette.ALARM)],
            hover=self._hover("Lane {lane}, place {place} of its line", lane, place, {}),
            room=(HALF, 464),
            cell=(44, 14),
            stretch=True,
            focus=focus,
        )

    @cached_property
    def _slots(self) -> NDArray[np.uint32]:
        return np.pad(self.lines.field.split(self._words), ((0, LANES - self.lines.lines), (0, 0)))

    @cached_property
    def _values(self) -> NDArray[np.float32]:
        return np.asarray(self.lines.field.decode(self._slots))

    def _hover(self, start: str, lane: NDArray[Any], place: NDArray[Any], more: dict[str, Any]) -> Hover:
        """For cells at `place` in the lines of `lane`."""
        lines, field = self.lines, self.lines.field
        (word, slot), holds = np.divmod(place, field.per_word), lane < lines.lines
        text = (
            f"{start} → word {{place}} / {field.per_word} = {{word}} → slot {{place}} % {field.per_word} = {{slot}}\n"
            f"bits {{low}}–{{high}} are {{raw:0{field.bits}b}}, and as {field} that is {{value:.6g}}"
        )
        values = {"lane": lane, "place": place, "word": word, "slot": slot, "low": slot * field.bits, **more}
        values |= {"high": (slot + 1) * field.bits - 1, "raw": self._slots[lane, place]}
        cell = np.where(holds, lane * lines.box[-1] + place, -1)
        return Hover(
            ["Lane {lane} holds no line. It still takes part in every shuffle.", text],
            values | {"value": self._values[lane, place]},
            ids={"cell": cell},
            lights={"cell": cell, "holder": lane, "word": np.where(holds, lane * lines.words + word, -1)},
            case=holds,
        )

    def _bits(self) -> Stack:
        (lane, word, slot), field = self._place, self.lines.field
        held, bit = int(self._words[lane, word]), np.arange(WORD_BITS)[None, ::-1]
        slots = bit // field.bits
        places = word * field.per_word + slots
        bits = _strip(
            "bits",
            palette.recolour(palette.pastel(lane + 0 * bit), (slots == slot, palette.BRIGHT)),
            f"Word {word} of lane {lane} is 0x{held:08X}",
            labels=held >> bit & 1,
            marks=[Borders(slots)],
            hover=self._hover("Lane {lane}, place {place} of its line", np.full_like(bit, lane), places, {}),
            columns=bit[0],
        )
        text = f"Slot 0 is the lowest {field.bits} bits, on the right. {field} runs from {field.range[0]:g} to {field.range[1]:g}."
        return Stack([bits, Note(text, width=HALF, colour=palette.MUTED)], gap=4)

    def _shuffles(self) -> Stack:
        lines, lanes, row = self.lines, np.arange(LANES), np.arange(_ROUTE_ROWS)[:, None]
        source, place = self._read
        is_reader, chosen = row == _ROUTE_ROWS - 1, lines.mode is ReadMode.SHUFFLE
        word = place // lines.field.per_word
        cell = np.where(is_reader, source * lines.box[-1] + place, -1)
        holder = np.where(is_reader, source, np.where(row == 0, lanes, -1))
        texts = [
            "",
            "Lane {column} offers each of its words in turn, to any lane that names it.",
            f"Lane {{column}} shuffles with source lane {{source}}, {lines.words} time(s), and keeps word {{word}}.",
        ]
        starts, ends = (
            np.stack([0 * lanes + 0.5, source], 1),
            np.stack([0 * lanes + _ROUTE_ROWS - 1.5, lanes], 1),
        )
        routes = _strip(
            "shuffles",
            palette.pastel(holder, is_reader | np.isin(lanes, source)),
            _titled(f"Shuffle: {lines.words:,} shuffle(s) a read", chosen),
            labels=lanes,
            present=np.broadcast_to(is_reader | (row == 0), holder.shape),
            marks=[Arrows(starts, ends, palette.ACCENT if chosen else palette.RULE)],
            hover=Hover(
                texts,
                {"source": source, "word": word},
                ids={
                    "holder": np.where(row == 0, lanes, -1),
                    "cell": cell,
                    "asks": np.where(is_reader, source, -1),
                },
                lights={
                    "holder": holder,
                    "cell": cell,
                    "asks": np.where(row == 0, lanes, -1),
                    "word": np.where(is_reader, source * lines.words + word, -1),
                },
                case=np.where(is_reader, 2, row == 0),
            ),
        )
        text = (
            "From the lanes that hold the lines (top) to those that read (bottom). A register cannot be picked "
            "at run time, so every word of a line is shuffled, whatever is read."
        )
        return Stack([routes, Note(text, width=HALF, colour=palette.MUTED)], gap=4)

    def _banks(self) -> Stack:
        lines, count = self.lines, self.lines.lines * self.lines.words
        index = np.arange(ceil_div(count, BANKS) * BANKS).reshape(-1, BANKS)
        (lane, word), present = np.divmod(index, lines.words), index < count
        read = np.isin(index, lines.shared_word(self.warp_coords))
        passes, most = read.sum(axis=0, keepdims=True), lines.wavefronts(self.warp_coords)
        text = (
            f"Shared word {{lane}}·{lines.words} + {{word}} = {{index}} is word {{word}} of line {{lane}}. "
            f"It is in bank {{index}} % {BANKS} = {{column}}."
        )
        bank, words = np.arange(BANKS), np.where(present, index, -1)
        memory = _strip(
            "banks",
            palette.pastel(lane, read),
            _titled(f"Plane-shared: 1 load a read, in {most} pass(es)", lines.mode is ReadMode.PLANE_SHARED),
            labels=lane,
            labelled=read,
            present=present,
            hover=Hover(
                ["", text],
                {"lane": lane, "word": word, "index": index},
                ids={"word": words, "bank": np.where(read, bank, -1)},
                lights={"word": words, "cell": self._cells_of(words)},
                case=present,
            ),
        )
        totals = _strip(
            "passes",
            palette.recolour(palette.WHITE, (passes > 0, palette.GREY), (passes > 1, palette.CORAL)),
            "",
            labels=passes,
            labelled=passes > 0,
            marks=[Box(0, 0, 1, BANKS, palette.MUTED, 1)],
            hover=Hover(
                "Bank {column} is asked for {passes} different word(s).",
                {"passes": passes},
                lights={"bank": bank},
            ),
        )
        note = (
            "The lines end to end in shared memory, a column for each of its 32 banks. A bank gives one word "
            "a pass, and the last row counts the words read from each."
        )
        return Stack([memory, totals, Note(note, width=HALF, colour=palette.MUTED)], gap=4)

    def _cells_of(self, words: NDArray[Any]) -> NDArray[Any]:
        per_word = self.lines.field.per_word
        return np.where(words[..., None] < 0, -1, words[..., None] * per_word + np.arange(per_word))


def _strip(name: str, fill: palette.Colours, title: str, **more: Any) -> Grid:
    """A pane that is 32 cells wide."""
    style = {"rows": False, "columns": False, "room": (WIDTH, 200), "cell": (12, 17), "stretch": True}
    return Grid(name, fill, title=title, zoom=False, **(style | more))


def _cells(lines: Lines) -> int:
    return max(math.prod(lines.box), LANES * lines.box[-1])


def _row_names(leading: NDArray[np.int64]) -> Any:
    if leading.shape[1] <= 1 or len(leading) > 256:
        return leading.shape[1] == 1
    return [",".join(map(str, row)) for row in leading.tolist()]


def _titled(title: str, chosen: bool) -> str:
    return f"● {title}" if chosen else f"○ {title}"


def _times(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))
