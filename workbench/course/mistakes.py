"""Finds the wrong cells of an output, and tells from the trace how the first of them came to be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.course.trial import Trial
from workbench.emulator.run import Run
from workbench.runtime.profiles import is_whole

_MOST_READS = 6


@dataclass(frozen=True, eq=False)
class Mistake:
    """One output that is wrong. The arrays have its shape."""

    name: str
    traced_name: str  # the same, unless the student renamed the parameter
    output: NDArray[Any]
    expected: NDArray[Any]
    wrong: NDArray[np.bool_]
    unwritten: NDArray[np.bool_]  # those of the wrong cells that no thread wrote
    run: Run

    @property
    def first(self) -> int:
        """The flat index of the cell to explain: one that was written, if there is any."""
        miswritten = self.wrong & ~self.unwritten
        return int((miswritten if miswritten.any() else self.wrong).argmax())

    @property
    def summary(self) -> str:
        wrong, unwritten, size = int(self.wrong.sum()), int(self.unwritten.sum()), self.wrong.size
        if unwritten == size:
            return f"Nothing writes to {self.name}."
        if size == 1:
            return f"{self.name}[0] is wrong."
        cells, verb = f"{wrong:,} of the {size:,} cells of {self.name}", "is" if wrong == 1 else "are"
        if unwritten == wrong:
            return f"{cells} {verb} never written."
        return f"{cells} {verb} wrong{f', {unwritten:,} of them never written' * bool(unwritten)}."

    @property
    def story(self) -> str:
        from workbench.draw.sheet import coordinates, spelled  # Grading tells no story, and draws nothing.

        at, launch = self.first, self.run.launch
        cell, right = _element(self.name, at, self.output.shape), number(self.expected.flat[at])
        if self.unwritten.flat[at]:
            return f"{cell} should be {right}."
        story = f"{cell} is {number(self.output.flat[at])}, and should be {right}."
        writes = _writes(self.run, self.traced_name)
        writes = writes[writes["element"] == at]
        if len(np.unique(writes[["block", "thread"]])) == 1:
            block, thread, line, _ = writes[-1].tolist()
            story += (
                f" Thread {spelled(coordinates(thread, launch.block), launch.block)}"
                f" of block {spelled(coordinates(block, launch.grid), launch.grid)} wrote it on line {line}."
            )
            if reads := _reads(self.run, block, thread):
                story += f" That thread read {', '.join(reads[:_MOST_READS])}"
                story += f" and {len(reads) - _MOST_READS:,} more." if len(reads) > _MOST_READS else "."
        if np.isnan(float(self.output.flat[at])):
            story += " NaN is not a number: an output starts full of it, so adding to one gives NaN, as does 0/0."
        return story


def number(value: Any) -> str:
    return str(value) if isinstance(value, np.integer) else f"{float(value):.7g}".replace("nan", "NaN")


def first_mistake(
    trial: Trial, arguments: Mapping[str, Any], run: Run, parameters: Sequence[str]
) -> Mistake | None:
    traced_names = dict(zip(arguments, parameters, strict=True))
    for name, expect in trial.outputs.items():
        wrong = expect.wrong_cells(arguments[name])
        if wrong.any():
            unwritten = wrong & is_whole(run)
            unwritten.flat[_writes(run, traced_names[name])["element"]] = False
            return Mistake(name, traced_names[name], arguments[name], expect.values, wrong, unwritten, run)
    return None


def _writes(run: Run, array: str) -> NDArray[np.void]:
    return np.concatenate([run.touched(array, "write"), run.touched(array, "atomic")])


def _reads(run: Run, block: int, thread: int) -> list[str]:
    """The elements that a thread read, each once, in order."""
    elements = []
    for access in run.trace:
        if access.kind == "read":
            info = run.arrays[access.array]
            offsets = access.offsets[(access.blocks == block) & (access.threads == thread)]
            elements += [_element(access.array, at // info.dtype.itemsize, info.shape) for at in offsets]
    return list(dict.fromkeys(elements))


def _element(array: str, flat: int, shape: tuple[int, ...]) -> str:
    return f"{array}[{', '.join(map(str, np.unravel_index(flat, shape or (1,))))}]"
