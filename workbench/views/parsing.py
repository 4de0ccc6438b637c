"""Values as people type them: `32x32`, `32, 32`, `(32 × 32)`, ` q4_k `."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from workbench.geometry.integers import as_int, as_ints

_SEPARATORS = re.compile(r"[\s,;x×*]+", re.IGNORECASE)
_INTEGER = re.compile(r"[-+]?\d{1,30}(_\d{3})*")


def parse_integers(value: Any, name: str, minimum: int | None = None) -> tuple[int, ...]:
    """Integers from text, from one number or from a sequence."""
    if isinstance(value, str):
        words = [word for word in _SEPARATORS.split(value.replace("−", "-").strip(" \t()[]")) if word]
        if not all(map(_INTEGER.fullmatch, words)):
            raise ValueError(f"{name} must be whole numbers, as in 32x32 or 4, 8, not {value!r}")
        value = [int(word) for word in words]
    return as_ints(value if isinstance(value, Iterable) else [value], name, minimum)


def parse_integer(value: Any, name: str) -> int:
    if not isinstance(value, str):
        return as_int(value, name)
    digits = re.sub(r"(?<=\d)[, ](?=\d{3}\b)", "", value.strip().replace("−", "-"))
    if not _INTEGER.fullmatch(digits):
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    return int(digits)


def parse_choice(value: Any, name: str, options: Sequence[str]) -> str:
    """The option that `value` names, whatever its case, spaces, hyphens and underscores."""
    if value in options:
        return options[options.index(value)]
    for option in options:
        if _squeezed(option) == _squeezed(str(value)):
            return option
    raise ValueError(f"{name} must be one of {', '.join(options)}, not {value!r}")


def _squeezed(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).lower()
