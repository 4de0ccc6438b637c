"""What each PTX instruction that only computes means, as a function of NumPy arrays.

>>> import numpy as np
>>> form = lookup("mul.wide.s32", 1, 2)
>>> form.compute(np.array([-3, 2**30], np.int32), np.array([8], np.int32))
array([       -24, 8589934592])

Results are exact to the bit wherever the PTX ISA defines them. It leaves open the payload of a NaN, the
last bits of an approximate form, and the result of an integer division by zero.
"""

from functools import lru_cache

from workbench.emulator.forms import bits, carry, compare, convert, floats, integer, simd
from workbench.emulator.forms.form import Form
from workbench.emulator.forms.matrix import MatrixForm, lookup_mma
from workbench.emulator.forms.opcode import Opcode

__all__ = ["Form", "MatrixForm", "lookup", "lookup_mma"]

_BUILDERS = (
    floats.BUILDERS
    | integer.BUILDERS
    | carry.BUILDERS
    | bits.BUILDERS
    | simd.BUILDERS
    | compare.BUILDERS
    | convert.BUILDERS
)


@lru_cache(maxsize=4096)
def lookup(opcode: str, n_results: int, n_operands: int) -> Form | None:
    """The form of `opcode`, or None when its mnemonic is not one that only computes.

    The carry flag counts as a last operand of addc, subc and madc, and as a last result of `.cc`.
    Raises UnsupportedInstruction for a modifier, type or count that is not implemented.
    """
    op = Opcode(opcode, n_results, n_operands)
    if op.mnemonic not in _BUILDERS:
        return None
    if op.mnemonic in floats.BUILDERS and op.names_a_float():
        form = floats.BUILDERS[op.mnemonic](op)
    elif op.mnemonic in ("add", "sub", "mad") and "cc" in op.modifiers:
        form = carry.with_carry(op)
    else:
        form = _BUILDERS[op.mnemonic](op)
    op.finish()
    if (len(form.results), len(form.operands)) != (n_results, n_operands):
        op.refuse(
            f"it takes {len(form.results)} result(s) and {len(form.operands)} operand(s), "
            f"not {n_results} and {n_operands}"
        )
    return form
