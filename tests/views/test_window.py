import numpy as np
import pytest

import workbench as wb
from tests.draw.reading import Reading
from workbench.draw import palette

SOURCE = np.arange(1, 49).reshape(6, 8)


def said_to_be_read(view):
    """The number that ends each result cell's hover text."""
    reading = Reading(view.picture)
    rows, columns = map(range, reading.region("result").shape)
    return [[int(reading.text("result", row, column).split()[-1]) for column in columns] for row in rows]


def test_the_result_drawn_is_numpys_padding_and_the_kernels_output():
    view = wb.views.WindowClipping(origin="-2, 4")
    expected = np.pad(np.pad(SOURCE, ((0, 0), (0, 2)), "edge"), ((2, 0), (0, 0)))[:5, 4:]
    np.testing.assert_array_equal(said_to_be_read(view), expected)
    np.testing.assert_array_equal(*view.launch().outputs.values(), expected)


def test_a_clamped_cell_lights_the_edge_cell_and_the_edge_cell_all_its_readers():
    reading = Reading(wb.views.WindowClipping().picture)
    margin = 3
    assert reading.lit("result", 2, 5, "source") == {(margin, margin + 9), (margin, margin + 7)}
    assert reading.lit("source", margin, margin + 7, "result") == {(2, 3), (2, 4), (2, 5)}
    assert "reads source[0, 7], which holds 8" in reading.text("result", 2, 5)
    assert [reading.colour("result", *cell) for cell in [(2, 0), (2, 5)]] == [palette.BLUE, palette.ORANGE]


def test_an_unsigned_origin_clamps_to_the_last_row():
    view = wb.views.WindowClipping(origin=(-1, 0), rows="clamp", unsigned=True)
    np.testing.assert_array_equal(said_to_be_read(view), SOURCE[[5, 0, 1, 2, 3], :6])
    assert view.launch().ok


def test_a_sub_window_clips_to_the_source_and_not_to_its_parent():
    view = wb.views.WindowClipping(origin=0 * np.ones(2, int), extent=3, split=True, edge=2, index=1)
    np.testing.assert_array_equal(said_to_be_read(view), SOURCE[2:4, 2:4])


def test_a_fault_is_drawn_and_its_launch_refused():
    view = wb.views.WindowClipping(guard="proved")
    assert "would fault" in view.picture.rows[-1][0].text
    with pytest.raises(ValueError, match="unchecked"):
        view.launch()
    assert "unchecked" in view.panel.status.value
    view.origin = (1, 1)
    assert view.launch().ok


def test_a_drag_counts_from_its_press_and_stops_at_the_sliders_end():
    view = wb.views.WindowClipping()
    for rows, columns in [(1, 0), (3, -2)]:
        view.canvas.gesture = {"id": 1, "kind": "drag", "pane": "source", "row": rows, "column": columns}
    assert view.origin == (1, 2)
    view.canvas.gesture = {"id": 2, "kind": "drag", "pane": "source", "row": 99, "column": 0}
    assert (view.error, view.top) == (None, view.inputs["top"].max)


def test_an_output_lights_its_taps_and_a_source_cell_its_outputs():
    view = wb.views.WindowClipping(scene="sliding", stride=2, dilation=2, padding=1, output=(1, 2))
    reading = Reading(view.picture)
    taps = {(1 * 2 + down * 2, 2 * 2 + across * 2) for down, across in np.ndindex(3, 3)}
    assert reading.lit("output", 1, 2, "source") == taps
    assert {reading.colour("source", *cell) for cell in taps} == {palette.BRIGHT}
    assert reading.lit("source", 2, 0, "output") == {(0, 0), (1, 0)}
    assert reading.region("stage").shape == (6, 6)
    assert view.panel.op_name == "correlate"


@pytest.mark.parametrize("boundary", ["zero", "clamp"])
def test_the_photograph_is_filtered_under_both_boundaries(boundary):
    view = wb.views.WindowClipping(source="photograph", scene="sliding", boundary=boundary)
    result = view.launch()
    assert result.ok
    assert [output.shape for output in result.outputs.values()] == [(1, 1, 150, 128)]


@pytest.mark.parametrize("settings", [{"bound": 10**6}, {"extent": 10**6}, {"split": True, "index": 10**12}])
def test_too_large_a_picture_is_refused(settings):
    with pytest.raises(ValueError, match="at most 262,144"):
        wb.views.WindowClipping(**settings)
