"""Which line of the user's text each instruction comes from."""

from pathlib import PurePath

from workbench.emulator.ptx.syntax import Function, Module


def _user_file(module: Module, entry: Function, source_name: str | None) -> int | None:
    for number, path in module.files.items():
        if source_name and PurePath(path).name == PurePath(source_name).name:
            return number
    location = next((each.location for each in entry.instructions if each.location), None)
    while location and location.inlined_at:
        location = location.inlined_at
    return location.file if location else None


class SourceMap:
    def __init__(
        self, module: Module, entry: Function, ptx: str, source: str | None, name: str | None
    ) -> None:
        self._file = _user_file(module, entry, name)
        self.text = ptx if self._file is None else source or ""

    def text_of(self, line: int) -> str:
        lines = self.text.split("\n")
        return lines[line - 1].strip() if 0 < line <= len(lines) else ""

    def assign_lines(self, function: Function, line: int) -> None:
        """Code from a header takes the line that it was inlined at, else the line before, else `line`."""
        for instruction in function.instructions:
            location = instruction.location
            while location and (location.file != self._file or not location.line):
                location = location.inlined_at
            line = location.line if location else line
            instruction.line = instruction.ptx_line if self._file is None else line or 1
