import math

import numpy as np
import pytest

from workbench.geometry.fields import Field

FLOAT_LAYOUTS = {"E2M1": (2, 1), "E4M3": (4, 3), "E5M2": (5, 2), "F16": (5, 10), "BF16": (8, 7)}


def value_by_definition(field, raw):
    if field.name.startswith("Q"):
        return raw - (raw >> (field.bits - 1) << field.bits)
    if field is Field.UE8M0:
        return math.nan if raw == 255 else 2.0 ** (raw - 127)
    exponent_bits, mantissa_bits = FLOAT_LAYOUTS[field.name]
    sign = -1.0 if raw >> (field.bits - 1) else 1.0
    exponent, mantissa = divmod(raw % 2 ** (field.bits - 1), 2**mantissa_bits)
    if field is Field.E4M3 and (exponent, mantissa) == (15, 7):
        return math.nan
    if exponent_bits >= 5 and exponent == 2**exponent_bits - 1:
        return math.nan if mantissa else sign * math.inf
    bias = 2 ** (exponent_bits - 1) - 1
    return sign * ((exponent > 0) + mantissa / 2**mantissa_bits) * 2.0 ** (max(exponent, 1) - bias)


@pytest.mark.parametrize("field", [field for field in Field if field is not Field.F32], ids=str)
def test_every_raw_slot_decodes_by_the_definition(field):
    expected = np.array([value_by_definition(field, raw) for raw in range(2**field.bits)], np.float32)
    values = field.decode(np.arange(2**field.bits))
    np.testing.assert_array_equal(values, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(values[numbers]), np.signbit(expected[numbers]))


def test_slots_fill_from_the_lowest_bits():
    assert Field.Q8F.unpack([0x80FF017F]).tolist() == [127, 1, -1, -128]
    assert Field.Q2S.unpack([0xE4])[:4].tolist() == [0, 1, -2, -1]
    assert Field.E2M1.unpack([0x76543210]).tolist() == [0, 0.5, 1, 1.5, 2, 3, 4, 6]
    assert Field.F32.unpack([0x3FC00000]).tolist() == [1.5]


@pytest.mark.parametrize("field", Field, ids=str)
def test_packing_undoes_unpacking(field):
    values = np.clip(field.unpack(field.sample((3, 5), seed=1)), *field.range)
    assert np.isfinite(values).all()
    assert len(np.unique(values)) > 2
    np.testing.assert_array_equal(field.unpack(field.pack(values)), values)


def test_s_fields_only_narrow_the_quantiser():
    assert (Field.Q4F.decode(8), Field.Q4S.decode(8)) == (-8, -8)
    assert (Field.Q4F.encode(-100), Field.Q4S.encode(-100)) == (8, 9)


def test_encoding_saturates_and_a_short_word_is_padded():
    assert Field.E4M3.unpack(Field.E4M3.pack([1e9, -1e9, 1.06])).tolist() == [448, -448, 1, 0]
    assert Field.Q4S.pack(np.empty((2, 0))).shape == (2, 0)


def test_one_slot_gives_python_numbers():
    assert type(Field.E2M1.decode(np.uint8(7))) is float
    assert type(Field.E2M1.encode(6)) is int


def test_names_are_found_as_typed():
    assert Field[" e4m3 "] is Field("E4M3") is Field.parse(Field.E4M3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Field["Q3S"], ValueError, "'Q3S'.*Q8F"),
        (lambda: Field.Q4S.decode([16]), ValueError, "0 … 15.*16"),
        (lambda: Field.Q4S.unpack([-1]), ValueError, "-1"),
        (lambda: Field.Q4S.unpack([1.5]), TypeError, "float64"),
        (lambda: Field.E2M1.encode(math.nan), ValueError, "no NaN"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
