"""Probes of the instructions in which threads meet, with what a plain loop over the threads expects."""

import functools
import itertools
import operator
from collections.abc import Iterator

import ml_dtypes
import numpy as np

from tests.emulator.differential.probes import THREADS, Probe

_EVERYONE = range(THREADS)
_COMBINE = {"add": operator.add, "min": min, "max": max}
_COMBINE |= {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_DTYPES = {"b32": "u4", "u32": "u4", "s32": "i4", "b64": "u8", "u64": "u8", "s64": "i8"}
_DTYPES |= {"f32": "f4", "f64": "f8", "f16": "f2", "bf16": ml_dtypes.bfloat16}


def _words(values) -> np.ndarray:
    return np.array([int(value) % 2**32 for value in values], np.uint32)


def _random(rng: np.random.Generator, name: str) -> np.ndarray:
    """Floats are small whole numbers, whose sum is the same in any order."""
    dtype = np.dtype(_DTYPES[name.removesuffix("x2")])
    if "f" in name:
        return rng.integers(1, 9, THREADS * (1 + name.endswith("x2"))).astype(dtype)
    return np.frombuffer(rng.bytes(THREADS * dtype.itemsize), dtype)


def _teams() -> Iterator[tuple[np.ndarray, list[list[int]]]]:
    """Each thread's member mask and its team: whole warps, then warps split in two uneven sets of lanes."""
    for mask in (0xFFFFFFFF, 0x0F0F3351):
        masks = _words(mask if mask >> thread % 32 & 1 else ~mask for thread in _EVERYONE)
        yield masks, [[t // 32 * 32 + lane for lane in range(32) if masks[t] >> lane & 1] for t in _EVERYONE]


def _lanes(threads) -> int:
    return sum(1 << thread % 32 for thread in threads)


def _shuffles(rng: np.random.Generator) -> Iterator[Probe]:
    for mode, width in itertools.product(("up", "down", "bfly", "idx"), (32, 8)):
        values, amounts = _random(rng, "u32"), _words(rng.integers(0, 32, THREADS))
        control = (32 - width) << 8 | (0 if mode == "up" else 31)
        sources, in_range = [], []
        for thread, amount in enumerate(amounts.tolist()):
            start = thread // width * width
            moves = {"up": thread - amount, "down": thread + amount, "bfly": thread ^ amount}
            source = moves.get(mode, start + amount % width)
            in_range.append(source >= start if mode == "up" else source < start + width)
            sources.append(source if in_range[-1] else thread)
        code = f"shfl.sync.{mode}.b32 y0|y1, x0, x1, {control}, -1;"
        yield Probe(code, code, [values, amounts], [values[sources], np.array(in_range)])


def _votes(rng: np.random.Generator) -> Iterator[Probe]:
    votes = rng.random(THREADS) < np.repeat([0, 1, 0.5, 0.05], 32)
    for masks, teams in _teams():
        for mode, rule in {"all": all, "any": any, "uni": lambda ballot: len(set(ballot)) == 1}.items():
            code = f"vote.sync.{mode}.pred y0, !x0, x1;"
            yield Probe(code, code, [votes, masks], [np.array([rule(~votes[team]) for team in teams])])
        code = "vote.sync.ballot.b32 y0, x0, x1;"
        yield Probe(
            code, code, [votes, masks], [_words(_lanes(t for t in team if votes[t]) for team in teams)]
        )


def _matches(rng: np.random.Generator) -> Iterator[Probe]:
    for (masks, teams), name in itertools.product(_teams(), ("b32", "b64")):
        dtype = np.dtype(_DTYPES[name])
        keys = rng.integers(0, np.repeat([1, 2, 5, 16], 32)).astype(dtype) << (8 * dtype.itemsize - 4)
        peers = _words(_lanes(t for t in team if keys[t] == keys[me]) for me, team in enumerate(teams))
        code = f"match.any.sync.{name} y0, x0, x1;"
        yield Probe(code, code, [keys, masks], [peers])
        code = f"match.all.sync.{name} y0|y1, x0, x1;"
        yield Probe(code, code, [keys, masks], [masks * (peers == masks), peers == masks])


def _reductions(rng: np.random.Generator) -> Iterator[Probe]:
    forms = ["add.s32", "min.s32", "max.s32", "min.u32", "max.u32", "and.b32", "or.b32", "xor.b32"]
    for (masks, teams), form in itertools.product(_teams(), forms):
        operation, name = form.split(".")
        values = _random(rng, name)
        totals = _words(functools.reduce(_COMBINE[operation], values[team].tolist()) for team in teams)
        code = f"redux.sync.{form} y0, x0, x1;"
        yield Probe(code, code, [values, masks], [totals], 80)


def _on_cells(space: str, bits: int, sharing: int, statement: str) -> str:
    """Each thread fills its own cell with x0, runs `statement` on its group's cell, and reads its own."""
    size, base, scale = (32, "tile", "lo") if space == "shared" else (64, "scratch", "wide")
    return (
        f".reg .b{size} own, cell; mad.{scale}.u32 own, thread, 8, {base};"
        f"and.b32 flag, thread, {-sharing}; mad.{scale}.u32 cell, flag, 8, {base};"
        f"st.{space}.b{bits} [own], x0; bar.sync 0; {statement} bar.sync 0;"
        f"ld.{space}.b{bits} y0, [own]; bar.sync 0;"
    )


@np.errstate(over="ignore")
def _atomic(rng: np.random.Generator, space: str, form: str, sharing: int) -> Probe:
    operation, name = form.split(".")[0], form.split(".")[-1]
    start, first, second = (_random(rng, name).reshape(THREADS, -1) for _ in range(3))
    if operation in ("inc", "dec"):  # with one limit for all, or the order would matter
        start, first = start % 16, np.full_like(first, 9)
    elif operation == "cas":
        first = np.where(second % 2, start, first)
    rules = _COMBINE | {
        "inc": lambda old, limit: 0 if old >= limit else old + 1,
        "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
        "exch": lambda old, new: new,
    }
    cells = start.copy()
    for thread, element in np.ndindex(cells.shape):
        cell, operand = (thread // sharing * sharing, element), first[thread, element]
        if operation != "cas":
            cells[cell] = rules[operation](cells[cell], operand)
        elif cells[cell] == operand:
            cells[cell] = second[thread, element]

    size = start[0].nbytes
    *operands, final = (x.view(f"u{size}").ravel() for x in (start, first, second, cells))
    if sharing > 1:  # the value that each thread gets back depends on the order
        statement, expected = f"red.{space}.{form} [cell], x1;", [final]
    else:
        statement = f"atom.{space}.{form} y1, [cell], x1{', x2' if operation == 'cas' else ''};"
        expected = [final, operands[0]]
    code = _on_cells(space, 8 * size, sharing, statement)
    return Probe(statement, code, operands, expected, 90 if "bf16" in name else 75)


def _atomics(rng: np.random.Generator) -> Iterator[Probe]:
    commuting = ["add.u32", "add.u64", "add.f32", "add.f64", "inc.u32", "dec.u32", "and.b32", "or.b64"]
    commuting += ["xor.b32", "min.s32", "min.u64", "max.u32", "max.s64"]
    commuting += [f"add.noftz.{name}" for name in ("f16", "f16x2", "bf16", "bf16x2")]
    for space in ("global", "shared"):
        for form, sharing in itertools.product(commuting, (1, 16)):
            yield _atomic(rng, space, form, sharing)
        for form in ("exch.b32", "exch.b64", "cas.b32", "cas.b64"):
            yield _atomic(rng, space, form, 1)


def _matrix_moves(rng: np.random.Generator) -> Iterator[Probe]:
    """Each thread owns a row of 16 bytes, and names some row of its warp's."""
    for count, transposed in itertools.product((1, 2, 4), (False, True)):
        rows = np.concatenate([warp + rng.permutation(32) for warp in range(0, THREADS, 32)])
        memory = rng.permutation(8 * THREADS).astype(np.uint16).reshape(THREADS, 8)
        fragments = np.empty((count, THREADS, 2), np.uint16)
        for matrix, thread, half in np.ndindex(fragments.shape):
            row, column = thread % 32 // 4, thread % 4 * 2 + half
            row, column = (column, row) if transposed else (row, column)
            fragments[matrix, thread, half] = memory[rows[thread // 32 * 32 + 8 * matrix + row], column]
        stored = np.where(np.isin(_EVERYONE, rows[np.arange(THREADS) % 32 < 8 * count])[:, None], memory, 0)

        suffix = f"sync.aligned.m8n8.x{count}{'.trans' * transposed}.shared.b16"
        addresses = ".reg .b32 own, row; mad.lo.u32 own, thread, 16, tile; mad.lo.u32 row, x0, 16, tile;"
        registers = list(fragments.view(np.uint32)[..., 0])
        code = (
            f"{addresses} st.shared.v4.b32 [own], {{x1, x2, x3, x4}}; bar.sync 0;"
            f"ldmatrix.{suffix} {{{', '.join(f'y{i}' for i in range(count))}}}, [row]; bar.sync 0;"
        )
        yield Probe(f"ldmatrix.{suffix}", code, [_words(rows), *memory.view(np.uint32).T], registers)
        code = (
            f"{addresses} mov.b32 flag, 0; st.shared.v4.b32 [own], {{flag, flag, flag, flag}}; bar.sync 0;"
            f"stmatrix.{suffix} [row], {{{', '.join(f'x{i + 1}' for i in range(count))}}}; bar.sync 0;"
            "ld.shared.v4.b32 {y0, y1, y2, y3}, [own]; bar.sync 0;"
        )
        yield Probe(
            f"stmatrix.{suffix}", code, [_words(rows), *registers], list(stored.view(np.uint32).T), 90
        )


def probes() -> dict[str, list[Probe]]:
    families = {"shuffle": _shuffles, "vote": _votes, "match": _matches, "redux": _reductions}
    families |= {"atomic": _atomics, "matrix-move": _matrix_moves}
    return {name: list(family(np.random.default_rng(0))) for name, family in families.items()}
