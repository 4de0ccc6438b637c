"""Multi-word arithmetic. The carry flag is a last operand and a last result."""

from workbench.emulator.forms.form import Form
from workbench.emulator.forms.integer import product
from workbench.emulator.forms.lanes import DTYPES, PRED, Lanes, unsigned
from workbench.emulator.forms.opcode import Builders, Opcode


def _add(a: Lanes, b: Lanes, carry: Lanes = False) -> tuple[Lanes, Lanes]:
    partial = unsigned(a) + unsigned(b)
    total = partial + carry
    return total, (partial < unsigned(a)) | (total < partial)


def _subtract(a: Lanes, b: Lanes, carry: Lanes = True) -> tuple[Lanes, Lanes]:
    """A set flag means no borrow: NVRTC's 128-bit division reads it with addc, and relies on that."""
    return _add(a, ~unsigned(b), carry)


def with_carry(op: Opcode) -> Form:
    dtype = DTYPES[op.type("u32", "s32", "u64", "s64")]
    operands = (dtype, dtype)
    carry_in = (PRED,) if op.mnemonic.endswith("c") else ()
    form = Form((dtype, PRED), operands + carry_in, _subtract if op.mnemonic.startswith("sub") else _add)
    if op.mnemonic.startswith("mad"):
        times = product(dtype, op.need("lo", "hi")).compute
        form = Form(form.results, (dtype, *form.operands), lambda a, b, *rest: _add(times(a, b), *rest))
    if op.flag("cc"):
        return form
    return Form((dtype,), form.operands, lambda *values: form.compute(*values)[0])


BUILDERS: Builders = {"addc": with_carry, "subc": with_carry, "madc": with_carry}
