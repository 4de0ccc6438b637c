"""Grades a folder of notebooks.

Only the text of a notebook's `%%exercise` cells is used. Its Python is not run and its outputs are not read,
so neither can change a grade. Each notebook's kernels are compiled and emulated in a process of its own.
"""

import csv
import io
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from workbench.course.catalogue import CHAPTERS
from workbench.course.checking import Task, Verdict, check
from workbench.course.definition import Exercise
from workbench.course.master import exercises_set
from workbench.course.notebook import answers, notebooks_in, read_notebook
from workbench.runtime.nvrtc import toolkit
from workbench.runtime.worker import Worker, WorkerCrashed, WorkerTimeout

TIME_LIMIT = 120.0
_LONGEST_REASON = 200
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Mark:
    verdict: str  # a Verdict, or "missing", "unreadable", "out of time", "crashed", or "" if it was not set
    reason: str = ""


@dataclass(frozen=True)
class Grade:
    notebook: str
    marks: Mapping[str, Mark]
    problem: str = ""  # with the file as a whole

    @property
    def passed(self) -> int:
        return sum(mark.verdict == Verdict.PASS for mark in self.marks.values())

    @property
    def out_of(self) -> int:
        return sum(bool(mark.verdict) for mark in self.marks.values())

    @property
    def notes(self) -> str:
        reasons = [f"{name}: {mark.reason}" for name, mark in self.marks.items() if mark.reason]
        return self.problem or " | ".join(reasons)


def grade(
    folder: Path, master: Path | None = None, time_limit: float = TIME_LIMIT, seed: int | None = None
) -> Iterator[Grade]:
    """Everyone gets the same inputs. With no master, a notebook is set the chapters that it attempts."""
    if not 0 < time_limit <= 24 * 3600:
        raise ValueError(f"the time limit must be above 0 seconds and at most a day, not {time_limit!r}")
    toolkit()  # With no compiler, stop here rather than fail every student.
    masters = notebooks_in(master) if master else []
    paths = [path for path in notebooks_in(folder) if path.resolve() not in map(Path.resolve, masters)]
    if not paths:
        raise ValueError(f"{folder} holds no notebook but the master")
    submitted = [_answers_or_problem(path) for path in paths]
    exercises = {name: each for path in masters for name, each in exercises_set(read_notebook(path)).items()}
    exercises = exercises or _attempted(submitted)
    if not exercises:
        raise ValueError("no notebook answers an exercise of the course; name your own with --master")
    tasks = {name: each.task(seed) for name, each in exercises.items()}

    def grade_one(path: Path, given: Mapping[str, str] | str) -> Grade:
        name = path.relative_to(folder).as_posix() if folder.is_dir() else path.name
        if isinstance(given, str):
            return Grade(name, dict.fromkeys(tasks, Mark("unreadable")), given)
        own = tasks if master else {each: tasks[each] for each in _attempted([given])} or tasks
        return Grade(name, dict.fromkeys(tasks, Mark("")) | _mark_all(own, given, time_limit))

    # No more processes than cores, so that a limit means the same however many notebooks there are.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        yield from pool.map(grade_one, paths, submitted)


def _answers_or_problem(path: Path) -> Mapping[str, str] | str:
    try:
        return answers(read_notebook(path))
    except ValueError as error:
        return str(error)


def _attempted(submitted: Sequence[Mapping[str, str] | str]) -> dict[str, Exercise]:
    names = {name for given in submitted if not isinstance(given, str) for name in given}
    chapters = [chapter for chapter in CHAPTERS if names & chapter.exercises.keys()]
    return {name: each for chapter in chapters for name, each in chapter.exercises.items()}


def _mark_all(tasks: Mapping[str, Task], given: Mapping[str, str], time_limit: float) -> dict[str, Mark]:
    marks = dict.fromkeys(tasks, Mark("missing"))
    with Worker() as worker:
        if given.keys() & tasks.keys():
            worker.run(_warm_up)
        deadline = time.monotonic() + time_limit
        for name in (name for name in tasks if name in given):
            marks[name] = Mark("out of time")
            if (left := deadline - time.monotonic()) > 0:
                try:
                    marks[name] = worker.run(mark, tasks[name], given[name], time_limit=left)
                except WorkerTimeout:
                    marks[name] = Mark("out of time", f"stopped at the notebook's limit of {time_limit:g} s")
                except WorkerCrashed as error:
                    marks[name] = Mark("crashed", str(error).splitlines()[0])
    return marks


def _warm_up() -> None:
    """Loads this module and the compiler, which is not the student's time."""
    toolkit()


def mark(task: Task, source: str) -> Mark:
    try:
        result = check(task, source)
    except (
        Exception
    ) as error:  # Whatever one answer does to the compiler or the emulator, the rest are graded.
        return Mark("crashed", f"{type(error).__name__}: {error}"[:_LONGEST_REASON])
    return Mark(result.verdict.value, "" if result.ok else result.reason[:_LONGEST_REASON])


def grades_csv(grades: Sequence[Grade]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["notebook", "passed", "out of", *grades[0].marks, "notes"])
    for each in grades:
        verdicts = [mark.verdict for mark in each.marks.values()]
        writer.writerow([_as_text(each.notebook), each.passed, each.out_of, *verdicts, _as_text(each.notes)])
    return text.getvalue()


def _as_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, even in quotes. An apostrophe stops that."""
    return "'" * text.lstrip().startswith(_FORMULA_STARTS) + text
