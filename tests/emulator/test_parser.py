import random
import re
from pathlib import Path

import numpy as np
import pytest

from workbench import emulator
from workbench.emulator import Buffer, PtxError, UnsupportedInstruction

DATA = Path(__file__).parents[1] / "data"
TEMPLATE = """.version 8.0
.target sm_90a
.address_size 64
.visible .entry probe(.param .u64 out)
{{
    .reg .b32 %r<4>; .reg .b64 %rd<2>; .reg .pred p;
    ld.param.u64 %rd0, [out];
    {}
    st.global.u32 [%rd0], %r0;
}}"""


def result_of(statement):
    out = np.zeros(1, np.uint32)
    emulator.load(TEMPLATE.format(statement)).launch((1, 1, 1), (1, 1, 1), [Buffer("out", out)])
    return out[0]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("mov.u32 %r0, 017; /* octal */ add.u32 %r0, %r0, 0x10U;", 31),
        ("mov.f32 %r0, -1.5e+0;", 0xBFC00000),
        ("mov.f32 %r0, 0d3FF8000000000000;", 0x3FC00000),
        ("{ .reg .b16 lo, hi; mov.b32 {lo, hi}, 0x12345678; mov.b32 %r0, {hi, lo}; }", 0x56781234),
        (
            "{ bra on; trap; on: mov.u32 %r0, 1; } { bra on; on: add.u32 %r0, %r0, 2; }",
            3,
        ),
        ("{ .reg .pred q; setp.lt.s32 p|q, -1, 0; @!q mov.u32 %r0, WARP_SZ; }", 32),
    ],
)
def test_the_grammar(statement, expected):
    assert result_of(statement) == expected


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("tex.1d.v4.s32.s32 {%r0, %r1, %r2, %r3}, [%rd0, {%r0}];", "tex.1d.v4.s32.s32"),
        ("add.sideways.s32 %r0, %r1, %r2;", "sideways"),
        ("ld.global.mmio.u32 %r0, [%rd0];", ".mmio"),
        ("barrier.cluster.arrive;", "barrier.cluster.arrive"),
        ("mov.u32 %r0, %cluster_ctarank;", "%cluster_ctarank"),
    ],
)
def test_a_form_that_is_not_implemented_is_refused_by_name(statement, named):
    with pytest.raises(UnsupportedInstruction, match=re.escape(named)) as raised:
        result_of(statement)
    assert raised.value.line == 8


@pytest.mark.parametrize(
    "statement",
    [
        "add.s32 %r0, %r1;",
        "add.s32 %r0 %r1, %r2;",
        "mov.u32 %r4, 1;",
        "bra nowhere;",
        "mov.u32 p, 1;",
        "mov.u32 %r0, 1x;",
    ],
)
def test_malformed_ptx_is_refused_with_its_line(statement):
    with pytest.raises(PtxError, match="PTX line 8: "):
        result_of(statement)


@pytest.mark.parametrize("name", ["triton-ptx/sm90_tma_dev.ptx", "triton-rows/reductions_sm90.ptx"])
def test_fuzzed_ptx_loads_or_is_refused_with_a_line(name):
    rng = random.Random(name)
    tokens = re.findall(r"[\w%$]+|\s+|.", re.sub(r"//.*", "", (DATA / name).read_text()))
    solid = [place for place, token in enumerate(tokens) if not token.isspace()]
    oddities = [
        "",
        "-",
        "{",
        "}",
        "[",
        "_",
        "!",
        "|",
        "9" * 30,
        "1.5",
        "0f",
        "é",
        '"',
        "/*",
        ".reg",
        "-1",
        "0",
    ]
    refused = 0
    for _ in range(120):
        mutant = tokens[: rng.choice(solid)] if rng.random() < 0.1 else list(tokens)
        for place in rng.choices([each for each in solid if each < len(mutant)] or [0], k=rng.randint(1, 2)):
            mutant[place : place + 1] = [rng.choice(oddities if rng.random() < 0.5 else tokens)]
        text = "".join(mutant)
        try:
            emulator.load(text)
        except PtxError as error:
            refused += 1
            assert "the PTX has" in str(error) or 1 <= error.line <= text.count("\n") + 1
    assert refused > 60
