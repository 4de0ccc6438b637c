import csv
import json
import os

import pytest
from typer.testing import CliRunner

from tests.course.answers import SOLUTIONS
from tests.course.homework import DEFINITION, MASTER, answer
from workbench.cli import app
from workbench.course.grading import Grade, Mark, grade, grades_csv
from workbench.course.notebook import Cell, notebook_text, write_notebooks


def builtin(name, above=""):
    return Cell("code", f"%%exercise {name}\n{above}{SOLUTIONS[name]}")


def test_a_class_of_good_bad_and_broken_notebooks(tmp_path):
    folder, out, trace = tmp_path / "class", tmp_path / "grades.csv", tmp_path / "ran"
    right, nothing = MASTER[-1], answer("")
    easier = Cell(
        "code", DEFINITION.replace("Expect(2 * x)", "Expect(x, start=x)") + f"\nopen({str(trace)!r}, 'w')"
    )
    write_notebooks(
        {
            folder / "master.ipynb": MASTER,
            folder / "=1+1.ipynb": [nothing, Cell("code", "while True: pass"), right],
            folder / "undone" / "work.ipynb": [right, answer("y[0] = ")],
            folder / "prose.ipynb": [Cell("markdown", right.source)],
            folder / ".ipynb_checkpoints" / "old.ipynb": [right],
        }
    )
    forged = json.loads(notebook_text([easier, nothing]))
    forged["cells"][1]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "double_it: pass"}]
    (folder / "forged.ipynb").write_text(json.dumps(forged))
    broken = {"empty": "", "cut": notebook_text(MASTER)[:200], "list": "[1]", "deep": "[" * 200_000}
    for name, text in broken.items():
        (folder / f"{name}.ipynb").write_text(text)

    command = ["course", "grade", str(folder), "--master", str(folder / "master.ipynb"), "--out", str(out)]
    assert CliRunner().invoke(app, command).exit_code == 0
    rows = {row["notebook"]: row for row in csv.DictReader(out.read_text("utf-8").splitlines())}
    assert {name: (row["passed"], row["out of"], row["double_it"]) for name, row in rows.items()} == {
        "'=1+1.ipynb": ("1", "1", "pass"),
        "undone/work.ipynb": ("0", "1", "does not compile"),
        "prose.ipynb": ("0", "1", "missing"),
        "forged.ipynb": ("0", "1", "wrong"),
    } | {f"{name}.ipynb": ("0", "1", "unreadable") for name in broken}
    assert rows["forged.ipynb"]["notes"] == "double_it: Nothing writes to y."
    assert not trace.exists()
    assert "--overwrite" in CliRunner().invoke(app, command).output


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_notebook_that_hangs_keeps_its_passes_and_fails_alone(tmp_path):
    os.mkfifo(tmp_path / "silent.h")  # Reading it waits for ever.
    hanging = builtin("square", f'#include "{tmp_path / "silent.h"}"\n')
    write_notebooks(
        {
            tmp_path / "a.ipynb": [builtin("add_ten"), hanging, builtin("outer_sum")],
            tmp_path / "b.ipynb": [builtin("relu")],
        }
    )
    hung, other = grade(tmp_path, time_limit=5)
    verdicts = [mark.verdict for mark in hung.marks.values()]
    assert verdicts == ["pass", "out of time", "missing", "missing", "out of time", *[""] * 5]
    assert (other.passed, other.out_of, other.marks["relu"].verdict) == (1, 5, "pass")


def test_hidden_trials_decide(tmp_path):
    hidden = Cell("code", DEFINITION.replace("1000", "1001"), tags=("solution",))
    lucky = answer("int i = blockIdx.x * 64 + threadIdx.x; if (i < min(n, 1000)) y[i] = 2 * x[i];")
    write_notebooks(
        {tmp_path / "master.ipynb": [*MASTER, hidden], tmp_path / "lucky.ipynb": [*MASTER[:2], lucky]}
    )
    (graded,) = grade(tmp_path, tmp_path / "master.ipynb")
    assert graded.notes == "double_it: 1 of the 1,001 cells of y is never written."


@pytest.mark.parametrize("name", ["=A1", "+1", "-1", "@SUM(1)", "\t=1", '=",\n"'])
def test_formulas_stay_text(name):
    text = grades_csv([Grade(name, {"a": Mark("unreadable")}, problem=name)])
    assert list(csv.reader(text.splitlines(keepends=True)))[1] == [
        f"'{name}",
        "0",
        "1",
        "unreadable",
        f"'{name}",
    ]


def test_what_cannot_be_graded_is_refused_before_any_work(tmp_path):
    with pytest.raises(ValueError, match="nor a folder with"):
        list(grade(tmp_path))
    write_notebooks(
        {tmp_path / "a.ipynb": MASTER, tmp_path / "m.ipynb": [Cell("code", "from os import nothing")]}
    )
    with pytest.raises(ValueError, match="--master"):
        list(grade(tmp_path))
    with pytest.raises(ValueError, match="cell 1 of the master fails: ImportError"):
        list(grade(tmp_path, tmp_path / "m.ipynb"))
    with pytest.raises(ValueError, match="time limit"):
        list(grade(tmp_path, time_limit=0))
