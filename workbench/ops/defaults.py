"""The order in which variants are tried when the caller names none."""

import functools
import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from workbench.ops.plan import Choice
from workbench.ops.problem import Problem
from workbench.ops.variant import Variant
from workbench.runtime.devices import Gpu
from workbench.runtime.files import digest
from workbench.runtime.nvrtc import toolkit
from workbench.runtime.store import Store, Winner, card_slug

RECORDED = Path(__file__).parents[1] / "bench" / "recorded"  # <card_slug>.json, written by the benchmark


def winner_key(op: str, problem: Problem) -> str:
    return digest(op, repr(problem), toolkit().version)


def for_emulator(variants: Sequence[Variant[Any]], quickest: str | None) -> Iterator[Choice]:
    """The emulator's speed has nothing to do with a GPU's: the simplest rung, unless the op names another."""
    return map(Choice, sorted(variants, key=lambda variant: variant.name != quickest))


def for_gpu(op: str, variants: Sequence[Variant[Any]], problem: Problem, device: Gpu) -> Iterator[Choice]:
    """The tuner's winner, then the fastest in this card's recorded timings, then the highest rung."""
    winner = Store(device.name).winner(winner_key(op, problem))
    for variant in variants:
        if winner and variant.name == winner.variant and _still_stands(winner, variant):
            yield Choice(variant, tuple(sorted(winner.config.items())))
    slowdowns = _slowdowns(op, variants, repr(problem), RECORDED / f"{card_slug(device.name)}.json")
    highest_first = variants[::-1]  # the sort keeps this order among those with no record
    yield from map(Choice, sorted(highest_first, key=lambda variant: slowdowns.get(variant.name, math.inf)))


def _still_stands(winner: Winner, variant: Variant[Any]) -> bool:
    in_space = all(value in variant.space.get(name, ()) for name, value in winner.config.items())
    return in_space and variant.source_hash == winner.source_hash


def _slowdowns(op: str, variants: Sequence[Variant[Any]], problem: str, path: Path) -> dict[str, float]:
    """Each variant's time over the best: on this very problem if it is recorded, else on average."""
    rows = [row for row in _recorded_rows(path) if row["op"] == op and row["ms"]]
    current = {(variant.name, variant.source_hash) for variant in variants} if rows else set()
    rows = [row for row in rows if (row["variant"], row["source_hash"]) in current]
    rows = [row for row in rows if row.get("problem") == problem] or rows
    best: dict[str, float] = defaultdict(lambda: math.inf)
    for row in rows:
        best[row["case"]] = min(best[row["case"]], row["ms"])
    ratios = defaultdict(list)
    for row in rows:
        ratios[row["variant"]].append(row["ms"] / best[row["case"]])
    return {name: statistics.geometric_mean(values) for name, values in ratios.items()}


@functools.cache
def _recorded_rows(path: Path) -> list[dict[str, Any]]:
    return list(json.loads(path.read_bytes())["rows"]) if path.exists() else []
