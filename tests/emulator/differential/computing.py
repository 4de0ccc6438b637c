"""Probes of the instructions that only compute, and of mma."""

import re

import numpy as np

from tests.emulator.differential.probes import THREADS, Probe
from tests.emulator.forms.catalog import FAMILIES, MMA, Case, operands_for
from tests.emulator.forms.fragments import random_product

# The first pattern that an opcode matches gives the oldest card that has it.
_INTRODUCED = {
    r"e2m|e3m|ue8m0": 101,
    r"f32x2|^(add|sub|fma).*f32\.b?f16|^m..\..*f32:1:3|^cvt\.r[nz]\..*satfinite\.tf32": 100,
    r"[us]16x2|s32\.relu|^cvt\.r[nz]\..*tf32|^mma.*m16.*f64": 90,
    r"^(?!mma|fma|min|max|abs|neg|cvt\.r.(\.relu)?(\.satfinite)?\.bf16(x2)?\.f32).*bf16": 90,
    r"e4m3|e5m2|xorsign": 89,
    r"bf16|tf32|NaN|relu|^m(in|ax)\..*f16|^cvt.*(satfinite|f16x2)|^mma.*(m16n8k(16|32|64)|f64)": 80,
}


def _oldest_card(name: str) -> int:
    return next((sm for pattern, sm in _INTRODUCED.items() if re.search(pattern, name)), 75)


def _code(case: Case, operands: list[np.ndarray]) -> str:
    sources = [f"x{i}" for i in range(case.n_operands)]
    results = "y0|y1" if case.n_results == 2 else "y0"
    before = after = ""
    if case.words[0] == "lop3":
        sources[3] = str(operands[3][0])
    if case.words[0] in ("addc", "subc", "madc"):
        before = f"selp.b32 flag, 1, 0, {sources.pop()}; add.cc.u32 flag, flag, -1;"
    if "cc" in case.words:
        results = "y0"
        after = "addc.u32 flag, 0, 0; setp.ne.u32 y1, flag, 0;"
    return f"{before} {case.opcode} {results}, {', '.join(sources)}; {after}"


@np.errstate(all="ignore")
def _form_probe(case: Case) -> Probe:
    operands = operands_for(case, THREADS)
    results = case.form.compute(*operands)
    results = results if case.n_results > 1 else (results,)
    expected = [
        np.resize(x, THREADS).view(dtype) for x, dtype in zip(results, case.form.results, strict=True)
    ]
    return Probe(str(case), _code(case, operands), operands, expected, _oldest_card(str(case)), case)


def _mma_probe(opcode: str) -> Probe:
    product = random_product(opcode, THREADS // 32)
    operands = [register.ravel() for register in (*product.a, *product.b, *product.c)]
    names = iter(f"x{i}" for i in range(len(operands)))
    groups = [[f"y{i}" for i in range(len(product.d))]]
    groups += [[next(names) for _ in registers] for registers in (product.a, product.b, product.c)]
    code = f"{opcode} " + ", ".join("{" + ", ".join(group) + "}" for group in groups) + ";"
    return Probe(opcode, code, operands, [register.ravel() for register in product.d], _oldest_card(opcode))


def probes() -> dict[str, list[Probe]]:
    forms = {family: list(map(_form_probe, cases)) for family, cases in FAMILIES.items()}
    return forms | {"mma": list(map(_mma_probe, MMA))}
