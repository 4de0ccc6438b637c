"""The profile of an op that launches several kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.emulator.run import Counters, Launched, Run


@dataclass(eq=False)
class Runs(Run):
    """Counters are summed, and the trace and arrays hold every launch. `parts` are the launches' own Runs.

    `launch`, and whatever counts in PTX lines, is that of the first part.
    """

    parts: tuple[Run, ...] = ()


def combine(parts: Sequence[Run], name: str, source: str) -> Run:
    if len(parts) == 1:
        return parts[0]
    nothing = Launched(name, source, "", (0, 0, 0), (0, 0, 0), 0, ())
    whole = Runs(parts[0].launch if parts else nothing, parts=tuple(parts))
    for part in parts:
        whole.counters += part.counters
        _add(whole.by_line, part.by_line)
        if part.launch.ptx == whole.launch.ptx:
            _add(whole.by_ptx_line, part.by_ptx_line)
            whole.source_lines |= part.source_lines
        whole.arrays = whole.arrays | part.arrays | whole.arrays
        whole.trace += part.trace
        whole.shuffles += part.shuffles
        whole.truncated |= part.truncated
        whole.output += part.output
    return whole


def _add(totals: dict[int, Counters], more: dict[int, Counters]) -> None:
    for line, counters in more.items():
        totals[line] = totals.get(line, Counters()) + counters
