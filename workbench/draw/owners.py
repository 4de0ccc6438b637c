"""Each array of a launch, coloured by the thread, warp or block that read or wrote each element.

owners_picture(run, block=0, by="warp")
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from workbench.draw import palette
from workbench.draw.grid import Grid
from workbench.draw.hover import Hover
from workbench.draw.marks import Borders
from workbench.draw.panes import HALF, Key, Legend, Note, Pane
from workbench.draw.picture import Picture
from workbench.draw.requests import VERBS
from workbench.draw.sheet import WARP, Integers, Sheet, coordinates, spelled
from workbench.emulator.run import Access, Run
from workbench.runtime.profiles import is_whole

OWNERS = ("thread", "warp", "block")
MOST_PANES = 12
_DONE = {"read": "read", "write": "written", "atomic": "updated"}


def owners_picture(run: Run, block: int, by: str = "warp") -> Picture:
    """Shared arrays are those of `block`. Of a large global array, the part round that block's is shown."""
    uses: dict[tuple[str, str], list[Access]] = defaultdict(list)
    for access in run.trace:
        uses[access.array, access.kind].append(access)
    panes = [pane for each in list(uses.values())[:MOST_PANES] if (pane := _pane(run, each, block, by))]
    if not panes:
        return Picture("The traced blocks touched no global or shared memory.", [])
    chosen = spelled(coordinates(block, run.launch.grid), run.launch.grid)
    keys = [
        Key(f"block {chosen}", palette.INK, "box"),
        Key("not touched" if is_whole(run) else "not touched by a traced block", palette.GREY),
    ]
    if any(np.any(pane.hatched) for pane in panes):
        several = "several blocks" if by == "block" else f"several {by}s of one block"
        keys.append(Key(f"{several}: the first is shown", palette.WHITE, "hatch"))
    rows: list[Sequence[Pane]] = [panes, [Legend(keys)]]
    if left_out := [f"{name} ({_DONE[kind]})" for name, kind in list(uses)[MOST_PANES:]]:
        rows.append([Note(f"No room for {', '.join(left_out)}.", colour=palette.MUTED)])
    caption = f"Each element has the colour of the {by} that touched it; the eight colours repeat."
    if run.counters.shared_requests:
        caption += f" Shared arrays are those of block {chosen}."
    return Picture(caption, rows)


def _pane(run: Run, accesses: list[Access], block: int, by: str) -> Grid | None:
    first, launch = accesses[0], run.launch
    sizes = [len(each.offsets) for each in accesses]
    blocks, threads, offsets = (
        np.concatenate([getattr(each, column) for each in accesses])
        for column in ("blocks", "threads", "offsets")
    )
    widths, lines = (
        np.repeat([getattr(each, name) for each in accesses], sizes) for name in ("width", "line")
    )
    ours = blocks == block
    if first.space == "shared" and not ours.any():
        return None
    focus, every_width = ours if ours.any() else blocks == blocks[0], {each.width for each in accesses}
    sheet = Sheet.around(
        first.array, run.arrays[first.array], offsets[focus], math.gcd(*every_width), (64, 64), (128, 128)
    )

    found = []
    for width in every_width:
        among = np.flatnonzero((widths == width) & (ours | (first.space == "global")))
        entries, places = sheet.find(offsets[among], width)
        found.append(np.stack([among[entries], places]))
    entries, places = np.concatenate(found, axis=1)
    # The chosen block comes first where blocks overlap, and else the earliest access.
    order = np.lexsort((entries, ~ours[entries]))
    entries, places = entries[order], places[order]
    entry = sheet.scatter(places, entries)
    touched = entry >= 0

    def owner(at: Integers) -> Integers:
        within = {"thread": threads[at], "warp": threads[at] // WARP, "block": 0}[by]
        return np.asarray(blocks[at] * math.prod(launch.block) + within)

    shown = entry.ravel()[places]
    rivals = (owner(entries) != owner(shown)) & ((blocks[entries] == blocks[shown]) | (by == "block"))
    several = sheet.scatter(places[rivals], 1) > 0
    thread, its_block = threads[entry], blocks[entry]
    (tx, ty, tz), (bx, by_, bz) = coordinates(thread, launch.block), coordinates(its_block, launch.grid)
    labels = {"thread": thread, "warp": thread // WARP, "block": its_block}[by]
    colours = bx + 3 * by_ + 5 * bz if by == "block" else labels  # neighbouring blocks never share one
    others = touched & (its_block != block) & (by != "block")
    who = (
        f"line {{line}}: thread {spelled(('{tx}', '{ty}', '{tz}'), launch.block)} "
        f"of block {spelled(('{bx}', '{by}', '{bz}'), launch.grid)} {VERBS[first.kind]} it, "
        "as lane {lane} of warp {warp}"
    )
    hover = Hover(
        [sheet.element_text, f"{sheet.element_text}\n{who}"],
        {**sheet.element_values, "tx": tx, "ty": ty, "tz": tz, "bx": bx, "by": by_, "bz": bz}
        | {"line": lines[entry], "lane": thread % WARP, "warp": thread // WARP}
        | {"block": np.where(touched, its_block, -1)},
        ids={"owner": np.where(touched, owner(entry), -1)},
        case=touched,
    )
    return sheet.grid(
        f"{first.array} {first.kind}",
        palette.blend(palette.pastel(colours, touched), palette.WHITE, 0.55 * others),
        [Borders(touched & (its_block == block), 1.25)],
        title=f"{first.array}, {_DONE[first.kind]}: {sheet.title}",
        labels=labels,
        labelled=touched,
        hatched=several,
        present=sheet.inside,
        hover=hover,
        room=(HALF, 290),
        cell=(24, 20),
    )
