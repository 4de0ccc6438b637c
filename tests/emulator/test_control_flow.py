"""Random divergent programs, each run by the emulator and thread by thread in Python."""

import random

import numpy as np
import pytest

from tests.emulator.launching import emulate, equal, ints, poisoned

VARIABLES = "abc"


def random_block(rng, depth, in_loop):
    """The same statements in C++ and in Python."""
    cuda, python = [], []

    def nest(opening, python_opening, inner):
        cuda.extend([f"{opening} {{", *inner[0], "}"])
        python.extend([f"{python_opening}:", *(f"    {line}" for line in inner[1])])

    for _ in range(rng.randint(2, 3)):
        x, y = rng.sample(VARIABLES, 2)
        test, choice = f"({x} >> {rng.randint(0, 6)}) % {rng.randint(2, 5)} == 0", rng.random()
        if depth and choice < 0.3:
            nest(f"if ({test})", f"if {test}", random_block(rng, depth - 1, in_loop))
            nest("else", "else", random_block(rng, depth - 1, in_loop))
        elif depth and choice < 0.55:
            opening = f"for (unsigned n = {x} % 4; n; n--)"
            nest(opening, f"for _ in range({x} % 4)", random_block(rng, depth - 1, True))
        elif choice < 0.7 and depth < 4:
            leave = rng.choice(["break", "continue", "break", "return"] if in_loop else ["return"])
            nest(f"if ({test})", f"if {test}", ([f"{leave};"], [leave]))
        update = f"{x} = ({x} * {rng.randint(3, 99)} + {y} + 1) % 65521"
        cuda.append(f"{update}; out[i] = {x};")
        python.append(f"{update}; out[i] = {x}")
    return cuda, python


@pytest.mark.parametrize("seed", range(12))
def test_threads_that_part_and_meet_keep_their_own_values(seed):
    cuda, python = random_block(random.Random(seed), 4, False)
    source = f"""__global__ void wander(const uint3* in, volatile unsigned* out) {{
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x, a = in[i].x, b = in[i].y, c = in[i].z;
        {" ".join(cuda)}
    }}"""
    starts = ints(210, 3, low=0, high=65521, dtype=np.uint32, seed=seed)
    emulate(source, 3, 70, starts, out := poisoned(210, np.uint32))

    expected = poisoned(210, np.uint32)
    namespace = {"out": expected}
    exec("\n    ".join(["def thread(i, a, b, c):", *python]), namespace)
    for i, start in enumerate(starts.tolist()):
        namespace["thread"](i, *start)
    equal(out, expected)


def test_lanes_meet_again_after_a_cold_block():
    source = """__global__ void cold(int* data, unsigned* active) {
        int v = data[threadIdx.x];
        if (__builtin_expect(v % 5 == 0, 0))
            for (int k = 0; k < v % 7; k++) data[32 + threadIdx.x] += v / (k + 1);
        active[threadIdx.x] = __activemask();
        data[threadIdx.x] = __shfl_xor_sync(~0u, v, 1);
    }"""
    emulate(source, 1, 32, data := ints(64, low=0), active := poisoned(32, np.uint32))
    equal(active, 0xFFFFFFFF)
    equal(data[:32], ints(64, low=0)[np.arange(32) ^ 1])
