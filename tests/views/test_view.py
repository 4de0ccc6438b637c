"""What all views share, tried on FragmentOrder."""

import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from workbench.views.parsing import parse_integer, parse_integers


@pytest.mark.parametrize(
    "typed", ["32x8", " 32 X 8 ", "32, 8", "32×8", "(32, 8)", "[32 8]", np.array([32, 8])]
)
def test_a_shape_is_read_as_people_type_it(typed):
    assert parse_integers(typed, "shape") == (32, 8)


@pytest.mark.parametrize(
    "typed", ["3.5", "eight", "8x-", "1e3", "9" * 5000, 2.0, None, [True]], ids=lambda v: str(v)[:8]
)
def test_other_shapes_are_refused_by_name(typed):
    with pytest.raises((ValueError, TypeError), match="shape"):
        parse_integers(typed, "shape")


def test_a_number_may_have_thousands_separators():
    assert parse_integer(" 1,024 ", "count") == 1024
    with pytest.raises(ValueError, match="count"):
        parse_integer("1,2", "count")


def test_keywords_attributes_and_widgets_are_one_setting():
    view = wb.views.FragmentOrder(shape="8 x 12", order=" Column Major")
    assert (view.shape, view.order, view.inputs["shape"].value) == ((8, 12), "column-major", "8x12")
    view.step = 5
    assert view.inputs["step"].value == 5
    view.inputs["step"].value = 7
    assert view.step == 7
    assert view.code == "wb.views.FragmentOrder(shape=(8, 12), order='column-major', step=7)"


def test_a_bad_edit_shows_in_place_keeps_the_picture_and_the_next_good_one_works():
    view = wb.views.FragmentOrder()
    frame = view.canvas.frame
    view.inputs["shape"].value = "<img src=x>"
    assert "<img src=x>" in view.error
    assert "&lt;img src=x&gt;" in view.children[1].value
    assert view.canvas.frame is frame
    assert view.shape == (16, 16)
    view.inputs["shape"].value = "8x8"
    assert (view.error, view.children[1].value, view.shape) == (None, "", (8, 8))
    assert view.canvas.frame["patches"] != frame["patches"]


def test_two_edits_that_are_right_only_together_both_apply():
    view = wb.views.FragmentOrder()
    view.inputs["shape"].value = "9x9"
    assert "do not divide" in view.error
    view.inputs["tiles"].value = "3x3"
    assert (view.error, view.model.fragments) == (None, ((3, 3), (3, 3)))


def test_a_bad_edit_does_not_block_the_other_controls():
    view = wb.views.FragmentOrder()
    view.inputs["shape"].value = "oops"
    view.inputs["step"].value = 3
    assert (view.error, view.step, view.inputs["shape"].value) == (None, 3, "16x16")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shape": "100000x100000"}, "at most 262,144"),
        ({"shape": (2**70, 4, 4)}, "at most 262,144"),
        ({"shape": "0x4"}, "at least 1"),
        ({"shape": ""}, "at least one number"),
        ({"step": 256}, "from 0 to 255"),
        ({"dtype": "int7"}, "one of uint8"),
        ({"pad": "no"}, "True or False"),
        ({"size": 3}, "no setting 'size'"),
    ],
)
def test_python_raises_on_a_bad_setting_and_nothing_changes(changes, message):
    view = wb.views.FragmentOrder()
    with pytest.raises((ValueError, TypeError), match=message):
        view.update(**{"warp": "row"} | changes)
    assert view.code == "wb.views.FragmentOrder()"


def test_a_slider_follows_its_bounds():
    view = wb.views.FragmentOrder(step=200)
    view.shape = "4x8"
    assert (view.step, view.inputs["step"].max) == (31, 31)


def test_the_picture_follows_the_screens_pixel_ratio():
    view = wb.views.FragmentOrder()
    view.canvas.ratio = 2
    width = view.canvas.frame["pixels"][0]
    view.canvas.ratio = 1
    assert width == 2 * view.canvas.frame["size"][0]


def test_models_show_as_pictures_however_they_were_imported():
    code = """
from IPython.core.interactiveshell import InteractiveShell
import sys
shell = InteractiveShell.instance()
from workbench.geometry.window import SourceWindow, Window
from workbench.geometry.tiling import TiledLayout, Tiling
assert "matplotlib" not in sys.modules
def kinds(model): return set(shell.display_formatter.format(model)[0])
for model in Tiling([1, 2]), TiledLayout([(2, 2)]), Window([-2], [9], [5]), SourceWindow([-1], [8], [2]):
    assert "image/png" in kinds(model), model
assert kinds(TiledLayout([(2**20, 32), (2**20, 32)])) == {"text/plain"}
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
