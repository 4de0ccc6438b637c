import numpy as np
import pytest

from tests.emulator.forms.catalog import MMA
from tests.emulator.forms.fragments import random_product
from workbench.emulator.errors import UnsupportedInstruction
from workbench.emulator.forms import lookup_mma


@pytest.mark.parametrize("opcode", MMA)
def test_mma_multiplies_the_matrices_that_the_fragments_hold(opcode):
    form, product = lookup_mma(opcode), random_product(opcode, warps=3)
    fragments = product.d, product.a, product.b, product.c
    assert form.counts == tuple(map(len, fragments))
    assert form.dtypes == tuple(registers[0].dtype for registers in fragments)
    assert form.flops == product.flops
    np.testing.assert_array_equal(form.compute(product.a, product.b, product.c), product.d, strict=True)


def test_tf32_ignores_the_last_13_bits():
    opcode = "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
    product = random_product(opcode, warps=1)
    noisy = [register | 0x1FFF for register in product.a]
    np.testing.assert_array_equal(lookup_mma(opcode).compute(noisy, product.b, product.c), product.d)


@pytest.mark.parametrize(
    "tail",
    [
        "m8n8k4.row.col.f32.f16.f16.f32",
        "m16n8k16.col.row.f32.f16.f16.f32",
        "m16n8k16.row.col.f32.f16.bf16.f32",
        "m16n8k16.row.col.f16.bf16.bf16.f16",
        "m8n8k4.row.col.rz.f64.f64.f64.f64",
        "m8n8k128.row.col.s32.b1.b1.s32.xor.popc",
    ],
)
def test_other_products_are_refused(tail):
    with pytest.raises(UnsupportedInstruction, match=tail):
        lookup_mma(f"mma.sync.aligned.{tail}")
