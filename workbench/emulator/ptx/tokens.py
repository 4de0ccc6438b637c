"""PTX text as a stream of tokens that know their lines."""

import re
from contextlib import suppress

from workbench.emulator.errors import PtxError
from workbench.emulator.ptx.syntax import Immediate

_COMMENT_OR_STRING = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_TOKEN = re.compile(r'"[^"]*"|\d+\.\d*[eE][-+]\d+|[\w$%.]+(?:::[\w.]+)*|\S', re.ASCII)
_INTEGER = re.compile(r"0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|(0[0-7]{1,22})|[1-9]\d{0,19}|0")
_FLOAT_BITS = re.compile(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}")
END = ""


def _blank_comment(match: re.Match[str]) -> str:
    return match[1] or " " + "\n" * match[0].count("\n")


class Tokens:
    def __init__(self, text: str) -> None:
        self._tokens: list[str] = []
        self._lines: list[int] = []
        for number, line in enumerate(_COMMENT_OR_STRING.sub(_blank_comment, text).split("\n"), 1):
            found = _TOKEN.findall(line)
            self._tokens += found
            self._lines += [number] * len(found)
        self._tokens.append(END)
        self._lines.append(self._lines[-1] if self._lines else 1)
        self._position = 0
        self.line = 1  # of the token taken last

    def peek(self) -> str:
        return self._tokens[self._position]

    def take(self) -> str:
        token = self._tokens[self._position]
        self.line = self._lines[self._position]
        if token == END:
            raise self.error("the text ends in the middle of a statement")
        self._position += 1
        return token

    def accept(self, token: str) -> bool:
        return self._tokens[self._position] == token and bool(self.take())

    def expect(self, token: str) -> None:
        if (found := self.take()) != token:
            raise self.error(f"expected {token!r}, found {found!r}")

    def rest_of_line(self) -> list[str]:
        start = self._position
        while self.peek() != END and self._lines[self._position] == self.line:
            self._position += 1
        return self._tokens[start : self._position]

    def skip_past(self, token: str) -> None:
        while self.take() != token:
            pass

    def name(self) -> str:
        token = self.take()
        if not (token[0].isalpha() or token[0] in "_$%"):
            raise self.error(f"expected a name, found {token!r}")
        return token

    def number(self) -> Immediate:
        sign = -1 if self.accept("-") else 1
        token = self.take()
        if match := _INTEGER.fullmatch(token.removesuffix("U")):
            return Immediate(sign * int(match[0], 8 if match[1] else 0))
        if _FLOAT_BITS.fullmatch(token):
            size = len(token) // 2 - 1
            return Immediate(int(token[2:], 16) ^ (sign < 0) << (8 * size - 1), size)
        if "." in token:
            with suppress(ValueError):
                return Immediate(sign * float(token))
        raise self.error(f"expected a number, found {token!r}")

    def integer(self) -> int:
        number = self.number()
        if isinstance(number.value, float) or number.float_size:
            raise self.error("expected an integer, found a floating-point number")
        return number.value

    def count(self) -> int:
        if (number := self.integer()) < 0:
            raise self.error(f"expected a count, found {number}")
        return number

    def error(self, message: str) -> PtxError:
        return PtxError(message, self.line)
