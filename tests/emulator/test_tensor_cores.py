"""The wgmma and TMA forms that Triton's PTX does not use."""

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.emulator.launching import emulate, equal, ints, poisoned

# Tiles arrive as 8-row, 16-byte core matrices, the two of each band of rows side by side.
PRODUCT = """__global__ void product(const uint4* a, const uint4* b, unsigned* d) {{
    __shared__ uint4 tiles[128 + 16];
    int t = threadIdx.x;
    tiles[t] = a[t];
    if (t < 16) tiles[128 + t] = b[t];
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    unsigned long long tile = __cvta_generic_to_shared(tiles) / 16 | 8ull << 16 | 16ull << 32;
    unsigned r[4] = {{}};
    for (int turn = 0; turn < 2; turn++)
        asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.{form} {{{registers}}}, %4, %5, 1{options};"
                     "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                     : "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "+r"(r[3]) : "l"(tile), "l"(tile + 128) : "memory");
    for (int i = 0; i < 4; i++) d[4 * t + i] = r[i];
}}"""  # noqa: E501


@pytest.mark.parametrize(
    ("form", "options", "element", "result", "sign"),
    [
        ("m64n8k16.f32.bf16.bf16", ", 1, -1, 0, 0", ml_dtypes.bfloat16, np.float32, -1),
        ("m64n8k16.f16.f16.f16", ", 1, 1, 0, 0", np.float16, np.float16, 1),
        ("m64n8k8.f32.tf32.tf32", ", 1, 1", np.float32, np.float32, 1),
        ("m64n8k32.f32.e4m3.e4m3", ", -1, -1", ml_dtypes.float8_e4m3fn, np.float32, 1),
        ("m64n8k32.s32.s8.s8", "", np.int8, np.int32, 1),
    ],
)
def test_wgmma_types_without_a_swizzle(form, options, element, result, sign):
    depth = 32 // np.dtype(element).itemsize
    a, b = ints(64, depth, low=-7, high=8), ints(8, depth, low=-7, high=8)
    registers = ", ".join(f"%{i}" for i in range(np.dtype(result).itemsize))
    kernel = wb.Kernel(PRODUCT.format(form=form, options=options, registers=registers))
    assert kernel.cubin("sm_90a")
    tiles = [each.reshape(-1, 8, 2, depth // 2).swapaxes(1, 2).astype(element, "C") for each in (a, b)]
    kernel.profile(1, 128, (*(each.view(np.uint32) for each in tiles), d := poisoned((128, 4), np.uint32)))
    thread, value = np.ogrid[:128, :4]
    row, column = thread // 32 * 16 + thread % 32 // 4 + value // 2 * 8, thread % 4 * 2 + value % 2
    equal(d.view(result)[:, :4], (2 * sign * a @ b.T)[row, column])


BOXES = """#include <cuda.h>
__global__ void move(const __grid_constant__ CUtensorMap from, const __grid_constant__ CUtensorMap to,
                     int x, int y, int* staged) {
    __shared__ __align__(1024) int box[8 * 32];
    __shared__ unsigned long long full;
    unsigned at = __cvta_generic_to_shared(box), bar = __cvta_generic_to_shared(&full);
    asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %5;"
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2, {%3, %4}], [%0];"
        "{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again;}"
        :: "r"(bar), "r"(at), "l"(&from), "r"(x), "r"(y), "n"(32 * WIDTH) : "memory");
    for (int i = 0; i < 8 * WIDTH; i++) staged[i] = box[i];
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {4, 5}], [%1];"
        "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" :: "l"(&to), "r"(at) : "memory");
}"""  # noqa: E501


@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_a_box_that_hangs_over_the_edges_loads_zeros_and_stores_nothing(swizzle):
    width = swizzle // 4 or 12
    source, target, staged = ints(5, 8), ints(9, 12, seed=1), poisoned(8 * width, np.int32)
    maps = [wb.TensorMap(array, (8, width), swizzle) for array in (source, target)]
    emulate(f"#define WIDTH {width}\n{BOXES}", 1, 1, *maps, -4, -1, staged)
    box = np.pad(source, ((1, 2), (4, 32)))[:, :width]
    expected = ints(9, 12, seed=1)
    expected[5:, 4:] = box[:4, :8]
    equal(target, expected)
    chunk = np.arange(2 * width)
    equal(staged.reshape(-1, 4)[chunk ^ chunk // 8 % max(1, swizzle // 16)], box.reshape(-1, 4))
