"""Float arithmetic, comparisons and conversions for one thread, from bits to bits through fractions."""

import math
from fractions import Fraction

from tests.emulator.forms import exact_floats as exact
from tests.emulator.forms.exact_floats import LAYOUTS
from tests.emulator.forms.integer_oracle import LOGIC, RELATIONS, clamp, pack, read

_TO_WHOLE = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}


def _types(words: list[str]) -> list[str]:
    return [word for word in words[1:] if word[-1].isdigit()]


def _mode(words: list[str]) -> str:
    return next((word for word in words if word in ("rz", "rm", "rp", "rna")), "rn")


def _width(name: str) -> int:
    return {"e2m1": 4, "bf16": 16}.get(name) or (8 if "m" in name else int(name[1:]))


def _value(words: list[str], name: str, bits: int) -> float | int:
    if name == "ue8m0":
        return math.nan if bits % 256 == 255 else 2.0 ** (bits % 256 - 127)
    if name not in LAYOUTS:
        return read(bits, name[0], _width(name))
    flushes = "ftz" in words and (name == "f32" or words[0] != "cvt")
    return LAYOUTS[name].decode(LAYOUTS[name].flush(bits) if flushes else bits)


def _bits(words: list[str], name: str, value: exact.Number) -> int:
    if "sat" in words:
        value = min(value, 1.0) if value > 0 else 0.0
    if "relu" in words and value <= 0:
        value = 0.0
    bits = LAYOUTS[name].encode(value, _mode(words), "satfinite" in words)
    return LAYOUTS[name].flush(bits) if "ftz" in words and (name == "f32" or words[0] != "cvt") else bits


def _extreme(words: list[str], values: list[float]) -> float:
    numbers = [abs(x) if "abs" in words else x for x in values if not math.isnan(x)]
    if not numbers or ("NaN" in words and len(numbers) < len(values)):
        return math.nan
    return (min if words[0] == "min" else max)(numbers, key=lambda x: (x, math.copysign(1, x)))


def arithmetic(words: list[str], *operands: int) -> int:
    name, *short = _types(words)
    if name.endswith("x2"):
        single, width = [*words[:-1], name[:-2]], _width(name[:-2])
        return pack([arithmetic(single, *(x >> shift for x in operands)) for shift in (0, width)], width)
    names = [*(short or [name]) * (len(operands) - 1), name]
    values = [_value(words, *pair) for pair in zip(names, operands, strict=True)]
    mode, sign = _mode(words), LAYOUTS[name].sign
    if words[0] == "copysign":
        return operands[0] & sign | operands[1] % sign
    if words[0] in ("min", "max"):
        flip = (operands[0] ^ operands[1]) & sign if "xorsign" in words else 0
        return _bits(words, name, _extreme(words, values)) | flip
    rules = {
        "add": lambda a, b: exact.add(a, b, mode),
        "sub": lambda a, b: exact.add(a, -b, mode),
        "fma": lambda a, b, c: exact.add(exact.multiply(a, b), c, mode),
        "mul": exact.multiply,
        "div": exact.divide,
        "rcp": lambda a: exact.divide(1.0, a),
        "sqrt": exact.square_root,
        "abs": abs,
        "neg": lambda a: -a,
    }
    return _bits(words, name, rules[words[0].replace("mad", "fma")](*values))


def _holds(test: str, a: float, b: float) -> bool:
    if a != a or b != b:
        return test == "nan" or test.endswith("u")
    test = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.get(test, test)
    return test == "num" if test in ("num", "nan") else RELATIONS[test[:2]](a, b)


def compare(words: list[str], a: int, b: int = 0, c: int = 0) -> int | list[bool]:
    names = _types(words)
    source = names[-1].removesuffix("x2")
    if words[0] == "selp":
        return a if c else b
    if words[0] == "slct":
        return a if _value(words, source, c) >= 0 else b
    if words[0] == "testp":
        x, tiny = _value(words, source, a), LAYOUTS[source].flush(a) != a
        kinds = {"finite": math.isfinite(x), "infinite": math.isinf(x), "number": x == x, "subnormal": tiny}
        return (kinds | {"notanumber": x != x, "normal": math.isfinite(x) and not tiny})[words[1]]
    truths = [_holds(words[1], _value(words, source, a >> i), _value(words, source, b >> i)) for i in (0, 16)]
    if source == names[-1]:
        truths[1] = not truths[0]
    if words[2] in LOGIC:
        truths = [LOGIC[words[2]](truth, c) for truth in truths]
    if words[0] == "setp":
        return truths
    result = LAYOUTS.get(names[0].removesuffix("x2"))
    parts = [truth * (result.encode(1.0) if result else -1) for truth in truths]
    return parts[0] if source == names[-1] else pack(parts, 16)


def _convert_one(words: list[str], target: str, source: str, bits: int) -> int:
    value = _value(words, source, bits)
    if target == "ue8m0":
        if not math.isfinite(value):
            return 254 if "satfinite" in words and math.isinf(value) else 255
        powers = [code for code in range(255) if 2.0 ** (code - 127) <= abs(value)] or [0]
        code = powers[-1] + ("rp" in words and 2.0 ** (powers[-1] - 127) < abs(value))
        return min(code, 254) if "satfinite" in words else code
    if words[1] in _TO_WHOLE and math.isfinite(value):
        value = math.copysign(_TO_WHOLE[words[1]](Fraction(value)), value)
    if target in LAYOUTS:
        return _bits(words, target, value) << (13 if target == "tf32" else 0)
    width = _width(target)
    if value != value:
        return 1 << width - 1 if source == "f64" or width == 64 else 0
    return int(clamp(value, target[0], width)) if source in LAYOUTS or "sat" in words else value


def convert(words: list[str], *operands: int) -> int:
    target, source = (name.removesuffix("x2") for name in _types(words)[:2])
    if "pack" in words:
        low_first = [clamp(read(x, "s", 32), target[0], _width(target)) for x in operands[1::-1]]
        return pack(low_first, _width(target)) + sum(c << 2 * _width(target) for c in operands[2:])
    if not words[-2].endswith("x2"):
        return _convert_one(words, target, source, *operands)
    low_first = operands[::-1] if len(operands) == 2 else (operands[0], operands[0] >> _width(source))
    return pack([_convert_one(words, target, source, x) for x in low_first], _width(target))
