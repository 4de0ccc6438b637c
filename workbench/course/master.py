"""A teacher's master notebook: the exercises that it sets, and whether they are sound."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from workbench.course.catalogue import find_exercise
from workbench.course.checking import Result
from workbench.course.definition import Exercise, exercises_in
from workbench.course.handout import student_copy
from workbench.course.notebook import Cell, answers, read_notebook

_DEFINES = re.compile(r"^\s*@.*\bexercise\b|\b[Ee]xercise\(|^\s*from\s.*\simport\s", re.M)
_IPYTHON_LINE = re.compile(r"^[%!].*", re.M)


def exercises_set(cells: Sequence[Cell]) -> dict[str, Exercise]:
    """Those that have a `%%exercise` cell. Python cells are run, up to the last that may define one."""
    python = {
        number: cell.source
        for number, cell in enumerate(cells, 1)
        if cell.kind == "code" and not cell.source.lstrip().startswith("%%")
    }
    last = max((number for number, source in python.items() if _DEFINES.search(source)), default=0)
    namespace: dict[str, Any] = {"__name__": "__main__"}
    for number in (number for number in python if number <= last):
        try:
            with redirect_stdout(io.StringIO()):
                exec(_IPYTHON_LINE.sub("", python[number]), namespace)
        except Exception as error:
            raise ValueError(f"cell {number} of the master fails: {type(error).__name__}: {error}") from error
    if not (names := answers(cells)):
        raise ValueError("the master has no %%exercise cell, so it sets no exercise")
    return {name: find_exercise(name, exercises_in(namespace)) for name in names}


def rehearse(master: Path) -> Iterator[tuple[Result, Result]]:
    """For each exercise, the results of its solution and of what students start from."""
    cells = read_notebook(master)
    solutions, starters = answers(cells), answers(student_copy(cells))
    for name, exercise in exercises_set(cells).items():
        yield exercise.check(solutions[name]), exercise.check(starters.get(name, ""))
