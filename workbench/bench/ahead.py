"""Work that needs no quiet card, done first on every core: data, references and compilation.

It only fills caches. What fails or is left undone here is done, or reported, when its case is raced.
"""

import contextlib
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from importlib.util import find_spec

from workbench.bench.entrants import ready_torch_peer
from workbench.bench.peers import peers_of
from workbench.bench.recipes import Recipe
from workbench.bench.shelf import Shelf
from workbench.ops import Case
from workbench.runtime import Device
from workbench.runtime.compiler import Source, compile_source
from workbench.runtime.worker import Worker
from workbench.tuning.machine import usable_cores

Job = Callable[[], None]

_MOST_HELPERS = 16  # each may hold several gigabytes


def cores() -> int:
    """How many processes to run side by side."""
    return min(usable_cores(), _MOST_HELPERS)


def jobs_for(shelves: Sequence[Shelf], device: Device) -> list[Job]:
    """The longest kinds first, so that the cores finish together."""
    blanks = {shelf: shelf.recipe.blank() for shelf in shelves}
    largest_first = sorted(shelves, key=lambda shelf: -_work(blanks[shelf]))
    jobs: list[Job] = [partial(_stock, shelf, device) for shelf in largest_first]
    if device.is_gpu and find_spec("torch"):
        for shelf, blank in blanks.items():
            compiled = (name for name, peer in peers_of(blank, device.target).items() if peer.compiled)
            jobs += [partial(_compile_peer, shelf.recipe, name, device) for name in compiled]
    seen: set[Source] = set()
    for blank in blanks.values():
        for name in blank.op.variants:
            sources = [] if blank.refusal(name, device) else blank.sources(blank.op.choice(name), device)
            jobs += [partial(_compile_kernel, source, device) for source in sources if source not in seen]
            seen.update(sources)
    return jobs


def work_through(jobs: Sequence[Job], seconds: float) -> Iterator[None]:
    """Yields as each job ends. No job runs past `seconds`."""
    deadline = time.monotonic() + seconds
    helpers = [Worker() for _ in range(cores())]
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for helper in helpers:
        idle.put(helper)

    def attempt(job: Job) -> None:
        helper = idle.get()
        if (left := deadline - time.monotonic()) > 0:
            with contextlib.suppress(Exception):
                helper.run(job, time_limit=left)
        idle.put(helper)

    pool = ThreadPoolExecutor(len(helpers))
    try:
        for _ in as_completed([pool.submit(attempt, job) for job in jobs]):
            yield
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for helper in helpers:
            helper.close()


def _work(case: Case) -> int:
    return case.problem.bytes_moved() + case.problem.flops()


def _stock(shelf: Shelf, device: Device) -> None:
    inputs = shelf.inputs()
    shelf.reference(inputs)
    if find_spec("torch"):
        for peer in peers_of(shelf.recipe.blank(), device.target).values():
            shelf.operands(peer, inputs)


def _compile_kernel(source: Source, device: Device) -> None:
    compile_source(source, device.arch, cubin=device.is_gpu)


def _compile_peer(recipe: Recipe, name: str, device: Device) -> None:
    blank = recipe.blank()
    call, tensors = ready_torch_peer(peers_of(blank, device.target)[name], blank.inputs, device)
    call(**tensors)
