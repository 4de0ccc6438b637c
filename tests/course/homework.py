"""A teacher's master, made from the examples in docs/teaching.md."""

import re

from tests.course.generated import ROOT
from workbench.course.notebook import Cell

_PAGE = (ROOT / "docs/teaching.md").read_text("utf-8")
DEFINITION, ANSWER = (re.search(rf"```{kind}\n(.*?)\n```", _PAGE, re.S)[1] for kind in ("python", "cuda"))
MASTER = [Cell("markdown", "# Homework"), Cell("code", DEFINITION), Cell("code", ANSWER)]


def answer(lines: str) -> Cell:
    return Cell("code", re.sub(r"(?s)// BEGIN.*END SOLUTION", lambda _: lines, ANSWER))
