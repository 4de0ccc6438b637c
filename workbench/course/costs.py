"""What a budget can limit, and how much of it each line of a kernel spends."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from workbench.emulator.run import Run


@dataclass(frozen=True)
class Cost:
    label: str
    by_line: Callable[[Run], Mapping[int, int]]  # line 0 holds what belongs to no line
    space: str | None = None  # the memory whose requests explain it


def _counter(name: str) -> Callable[[Run], Mapping[int, int]]:
    return lambda run: {line: getattr(counters, name) for line, counters in run.by_line.items()}


def _atomics(*spaces: str) -> Callable[[Run], Mapping[int, int]]:
    """Counted by the thread, since those on one address take turns."""

    def by_line(run: Run) -> Mapping[int, int]:
        lines: Counter[int] = Counter()
        for access in run.trace:
            if access.kind == "atomic" and access.space in spaces:
                lines[access.line] += len(access.threads)
        return lines

    return by_line


COSTS = {
    "sectors": Cost("sectors", _counter("global_sectors"), "global"),
    "requests": Cost("requests to global memory", _counter("global_requests")),
    "bank_conflicts": Cost("bank conflicts", _counter("bank_conflicts"), "shared"),
    "shared_requests": Cost("requests to shared memory", _counter("shared_requests")),
    "shared_bytes": Cost("bytes of shared memory", lambda run: {0: run.launch.shared_bytes}),
    "instructions": Cost("instructions", _counter("instructions")),
    "shuffles": Cost("shuffles", _counter("shuffles")),
    "atomics": Cost("atomics", _atomics("global", "shared")),
    "global_atomics": Cost("atomics on global memory", _atomics("global")),
}


@dataclass(frozen=True)
class Spending:
    cost: Cost
    by_line: Mapping[int, int]
    limit: int

    @property
    def total(self) -> int:
        return sum(self.by_line.values())

    @property
    def worst_line(self) -> int:
        return max(self.by_line, key=lambda line: self.by_line[line])

    @property
    def is_over(self) -> bool:
        return self.total > self.limit

    def __str__(self) -> str:
        return f"{self.cost.label}: {self.total:,}, with {self.limit:,} allowed"


def spending(run: Run, budget: Mapping[str, int]) -> tuple[Spending, ...]:
    return tuple(Spending(COSTS[name], COSTS[name].by_line(run), limit) for name, limit in budget.items())
