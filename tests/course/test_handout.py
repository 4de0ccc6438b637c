import json

import pytest
from typer.testing import CliRunner

from tests.course.generated import ROOT
from tests.course.homework import ANSWER, MASTER
from workbench.cli import app
from workbench.course.handout import export, without_solutions
from workbench.course.notebook import Cell, notebook_text, read_notebook, write_notebooks

nbformat = pytest.importorskip("nbformat")


def run(*arguments):
    return CliRunner().invoke(app, ["course", *map(str, arguments)])


@pytest.mark.parametrize(
    ("kind", "source", "expected"),
    [
        ("code", "a\n  // BEGIN SOLUTION\n  b\n  // END SOLUTION\nc", "a\n  // Your code here\nc"),
        ("code", "### begin solution\r\nb\r\n###  End Solution \r\nc", "...  # Your code here\nc"),
        ("code", "/* BEGIN_SOLUTION */\nb\n// STARTER\n  // {\n  //   d\n// END SOLUTION", "  {\n    d"),
        ("markdown", "Why?\n<!-- BEGIN SOLUTION -->\nb\n<!-- END SOLUTION -->", "Why?\n*Your answer here*"),
        ("markdown", "# Starter\nsoup", "# Starter\nsoup"),
    ],
)
def test_markers_as_people_type_them(kind, source, expected):
    assert without_solutions(Cell(kind, source)).source == expected


@pytest.mark.parametrize(
    "source",
    [
        "// BEGIN SOLUTION\nb",
        "b\n// END SOLUTION",
        "// BEGIN SOLUTION\n// BEGIN SOLUTION\n// END SOLUTION",
        "b; // BEGIN SOLUTION\nc; // END SOLUTION",
        "# START SOLUTION\nb\n# END OF SOLUTION",
        "%%exercise double_it\nb",
    ],
)
def test_doubtful_markers_are_refused(source):
    with pytest.raises(ValueError, match="SOLUTION"):
        without_solutions(Cell("code", source))


def test_no_solution_survives_anywhere_in_a_copy(tmp_path):
    new = nbformat.v4
    pictures = {"shown one.png": {"image/png": "kept"}, "answer.png": {"image/png": "SECRET"}}
    cells = [
        new.new_code_cell(
            ANSWER.replace("int i =", "int SECRET ="),
            id="SECRET",
            metadata={"history": "SECRET", "tags": ["SECRET"]},
            outputs=[new.new_output("stream", text="SECRET")],
        ),
        new.new_code_cell("SECRET", metadata={"tags": ["Solution"]}),
        new.new_markdown_cell(
            "![](attachment:shown%20one.png)\nBEGIN SOLUTION\n![](attachment:answer.png)\nEND SOLUTION",
            attachments=pictures,
        ),
        new.new_raw_cell("# BEGIN SOLUTION\nSECRET\n# END SOLUTION"),
    ]
    master = tmp_path / "homework.ipynb"
    master.write_text(json.dumps(new.new_notebook(cells=cells, metadata={"widgets": {"state": "SECRET"}})))
    (copy,) = export(master, tmp_path / "handout")
    assert "SECRET" not in copy.read_text()
    nbformat.validate(nbformat.read(copy, 4))
    answer, prose, _ = read_notebook(copy)
    assert "\n    y[threadIdx.x] = 2 * x[threadIdx.x];\n}" in answer.source
    assert list(prose.attachments) == ["shown one.png"]


def test_export_loses_nothing_and_writes_all_or_none(tmp_path):
    masters, handout = tmp_path / "masters", tmp_path / "handout"
    write_notebooks(
        {masters / "a.ipynb": MASTER, masters / "b.ipynb": [*MASTER, Cell("code", "# END SOLUTION")]}
    )
    assert "b.ipynb, cell 4: line 1" in run("export", masters, handout).output
    assert not handout.exists()
    assert "would replace it" in run("export", masters / "a.ipynb", masters, "--overwrite").output
    assert (masters / "a.ipynb").read_text("utf-8") == notebook_text(MASTER)

    write_notebooks({handout / "a.ipynb": [Cell("code", "my work")]})
    assert run("export", masters / "a.ipynb", handout).exit_code == 2
    assert "my work" in (handout / "a.ipynb").read_text()
    assert run("export", masters / "a.ipynb", handout, "--overwrite").exit_code == 0
    assert len(read_notebook(handout / "a.ipynb")) == len(MASTER)


def test_the_courses_masters_export_to_the_shipped_notebooks(tmp_path):
    assert run("solutions", tmp_path / "masters").exit_code == 0
    copies = export(tmp_path / "masters", tmp_path / "handout")
    assert len(copies) == 10
    assert all(copy.read_bytes() == (ROOT / "notebooks" / copy.name).read_bytes() for copy in copies)


def test_check_finds_a_starter_that_already_passes(tmp_path):
    given_away = Cell(
        "code", ANSWER.replace("// BEGIN SOLUTION", "").replace("// STARTER", "// BEGIN SOLUTION")
    )
    write_notebooks({tmp_path / "sound.ipynb": MASTER, tmp_path / "easy.ipynb": [*MASTER[:2], given_away]})
    sound, easy = run("check", tmp_path / "sound.ipynb"), run("check", tmp_path / "easy.ipynb")
    assert (sound.exit_code, easy.exit_code) == (0, 1)
    assert "sectors: 250, with 400 allowed" in sound.output
    assert "its starter: pass" in easy.output
