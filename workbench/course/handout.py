"""A student's copy of a master notebook.

    // BEGIN SOLUTION
    if (i < n) y[i] = x[i];
    // STARTER
    // y[i] = x[i];
    // END SOLUTION

becomes `y[i] = x[i];`, or "Your code here" if there is no STARTER part. Cells tagged `solution` go whole.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from workbench.course.notebook import Cell, notebooks_in, read_notebook, write_notebooks

_MARKER = re.compile(
    r"(\s*)(//|#|/\*|<!--|)[\s/#*]*(BEGIN[ _-]*SOLUTION|END[ _-]*SOLUTION|STARTER)[\s:.#]*(?:\*/|-->)?\s*",
    re.I,
)
_NEAR_MISS = re.compile(r"(?://|#|/\*|<!--)[\s/#*]*(?:BEGIN|START|END)[ _-]*(?:OF )?SOLUTIONS?\b", re.I)
_BLANKS = {"//": "// Your code here", "/*": "// Your code here", "#": "...  # Your code here"}


def without_solutions(cell: Cell) -> Cell:
    """Markers that do not pair up are refused, since a guess might hand a solution out."""
    kept: list[str] = []
    state, blank = "END", None
    for number, line in enumerate(cell.source.split("\n"), 1):
        match = _MARKER.fullmatch(line)
        word = re.sub(r"[ _-]*SOLUTION", "", match[3].upper()) if match else None
        if match and word and (word != "STARTER" or state == "BEGIN"):
            if (word == "BEGIN") != (state == "END"):
                raise ValueError(f"line {number} has {match[3]} out of turn: each BEGIN needs one END")
            if word == "BEGIN":
                blank = match[1] + _BLANKS.get(match[2], "") if cell.kind == "code" else "*Your answer here*"
            elif (state, word) == ("BEGIN", "END"):
                kept.append(blank or "")
            state = word
        elif _NEAR_MISS.search(line):
            raise ValueError(f"line {number} must be BEGIN SOLUTION or END SOLUTION, in a comment of its own")
        elif state == "STARTER":
            kept.append(re.sub(r"^(\s*)(?://|#) ?", r"\1", line).rstrip() if cell.kind == "code" else line)
        elif state == "END":
            kept.append(line)
    if state != "END":
        raise ValueError("BEGIN SOLUTION has no END SOLUTION")
    if cell.exercise and blank is None:
        raise ValueError(
            f"{cell.exercise} has no // BEGIN SOLUTION and // END SOLUTION, so its answer would be handed out"
        )
    return replace(cell, source="\n".join(kept))


def student_copy(master: Sequence[Cell]) -> list[Cell]:
    cells = []
    for number, cell in enumerate(master, 1):
        if not {"solution", "solutions"} & {tag.strip().lower() for tag in cell.tags}:
            try:
                cells.append(without_solutions(cell))
            except ValueError as error:
                raise ValueError(f"cell {number}: {error}") from None
    return cells


def export(masters: Path, folder: Path, overwrite: bool = False) -> list[Path]:
    """Writes into `folder` a student's copy of a notebook, or of each in a folder."""
    if folder.suffix == ".ipynb":
        raise ValueError(f"{folder} must be a folder, in which each copy gets its master's name")
    copies = {}
    for master in notebooks_in(masters):
        copy = folder / (master.relative_to(masters) if masters.is_dir() else master.name)
        if copy.exists() and copy.samefile(master):
            raise ValueError(f"the copy of {master} would replace it: choose another folder")
        cells = read_notebook(master)
        try:
            copies[copy] = student_copy(cells)
        except ValueError as error:
            raise ValueError(f"{master.name}, {error}") from None
    write_notebooks(copies, overwrite)
    return list(copies)
