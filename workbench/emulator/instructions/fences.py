"""Ordering through memory: a fence, then a strong write, which another thread's strong read sees.

A strong read acquires with no fence of its own, as the usual "last block adds up" kernel assumes.
"""

import numpy as np

from workbench.emulator.decoder import SHARED, Decoder
from workbench.emulator.hazards.ordering import NOTHING, Knowledge, Order
from workbench.emulator.machine.batch import Batch
from workbench.emulator.machine.flow import Action
from workbench.emulator.machine.groups import Group
from workbench.emulator.machine.memory import Span
from workbench.emulator.machine.threads import Threads, partition, spread
from workbench.emulator.ptx.syntax import Array

SCOPES = ("cta", "cluster", "gpu", "gl", "sys")
_EVERY_BLOCK = -1


class Fences:
    """Each thread's last fence: one of any scope, which serves its block, and one that serves all blocks."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.moments: list[tuple[Order, int]] = []
        self.last = {local: np.full(batch.slots, -1) for local in (True, False)}
        self.has_block_fences = False
        self.proxy_time = np.zeros(batch.blocks, np.int64)  # of each block's last fence.proxy.async

    def add(self, threads: Threads, scope: str | None) -> None:
        self.last[True][threads.ids] = len(self.moments)
        if scope not in ("cta", "cluster"):
            self.last[False][threads.ids] = len(self.moments)
        else:
            self.has_block_fences = True
        self.moments.append((self.batch.ordering.order, self.batch.launch.history.tick()))

    def all_fenced(self, threads: Threads) -> bool:
        return bool((self.last[True][threads.ids] >= 0).all())

    def publish(self, span: Span, unit: int) -> None:
        """Leave what each writer knew at its last fence with the place that it writes."""
        launch, ids = self.batch.launch, span.threads.ids
        places, blocks = _places(span, unit), span.threads.blocks + self.batch.first_block
        for local, last in self.last.items():
            moments = last[ids]
            # What serves all blocks need not be left again for one.
            wanted = np.flatnonzero(moments > (self.last[False][ids] if local else -1))
            for moment, same_moment in partition(moments[wanted]):
                order, time = self.moments[moment]
                for block, rows in _by_block(blocks, wanted[same_moment], local):
                    for place, writers in partition(places[rows]):
                        before = launch.published.get((place, block), NOTHING)
                        knowledge = Knowledge((before,), released=(order, ids[rows[writers]], time))
                        launch.published[place, block] = launch.history.add(knowledge)

    def acquire(self, span: Span, unit: int) -> None:
        published = self.batch.launch.published
        if not published:
            return
        places, ids = _places(span, unit), span.threads.ids
        distinct, inverse = np.unique(places, return_inverse=True)
        found = np.array([published.get((place, _EVERY_BLOCK), NOTHING) for place in distinct.tolist()])
        self.batch.ordering.acquire(ids, found[inverse])
        if self.has_block_fences:
            keys = zip(places.tolist(), (span.threads.blocks + self.batch.first_block).tolist(), strict=True)
            self.batch.ordering.acquire(ids, np.array([published.get(key, NOTHING) for key in keys]))


def _places(span: Span, unit: int) -> Array:
    # Shared memory has a copy for each block of the batch, which may reach past the next region's base.
    offsets: Array = (spread(span.index, span.threads.count) + span.delta) * unit
    return (
        offsets + span.region.base
        if span.region.space == "global"
        else -(offsets << 20 | span.region.base >> 10 & 0xFFFFF)
    )


def _by_block(blocks: Array, rows: Array, local: bool) -> list[tuple[int, Array]]:
    return (
        [(block, rows[part]) for block, part in partition(blocks[rows])] if local else [(_EVERY_BLOCK, rows)]
    )


def synchronise(batch: Batch, span: Span, unit: int, reads: bool, writes: bool) -> None:
    """The ordering effects of a strong access."""
    if batch.launch.finds_races and batch.launch.program.has_fences:
        fences = batch.state(Fences)
        if writes:
            fences.publish(span, unit)
        if reads:
            fences.acquire(span, unit)


def release(group: Group, scope: str | None) -> None:
    if group.batch.launch.finds_races:
        group.batch.state(Fences).add(group.threads, scope)


def fence(decoder: Decoder) -> Action | None:
    scope = decoder.take(*SCOPES)
    semantics = decoder.take("sc", "acq_rel", "acquire", "release")
    if decoder.take("proxy"):
        if decoder.take("tensormap::generic"):
            decoder.operands(0, 2)
            return None
        decoder.require("async")
        space = decoder.take_space("global", *SHARED)
        decoder.operands(0)
        return None if space == "global" else _fence_async_proxy
    decoder.operands(0)
    if scope is None:
        raise decoder.unsupported()
    if decoder.take("mbarrier_init") or semantics == "acquire":
        return None
    decoder.program.has_fences = True
    return lambda group: release(group, scope)


def _fence_async_proxy(group: Group) -> None:
    batch = group.batch
    if batch.launch.finds_races:
        batch.state(Fences).proxy_time[group.threads.blocks] = batch.launch.history.tick()
