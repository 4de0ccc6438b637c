import numpy as np
import pytest

import workbench as wb
from tests.draw.reading import Reading
from workbench.views.tiling import parse_tiles, write_tiles


@pytest.mark.parametrize(
    ("typed", "tiles"),
    [
        ("4x8", ((4,), (8,))),
        ("(4, 8)", ((4,), (8,))),
        ((4, 8), ((4,), (8,))),
        ("2 * 4 X 8", ((2, 4), (8,))),
        ("(2, 4), (8)", ((2, 4), (8,))),
        ("((2, 4), (8,))", ((2, 4), (8,))),
        ("4, -", ((4,), ())),
        ("", ()),
    ],
)
def test_tiles_are_read_as_typed_and_written_back(typed, tiles):
    assert parse_tiles(typed) == tiles == parse_tiles(write_tiles(tiles))


@pytest.mark.parametrize(
    ("order", "axes"),
    [
        ("row-major", (0, 2, 1, 3)),
        ("column-major", (2, 0, 3, 1)),
        ("tiles by column", (2, 0, 1, 3)),
        ("cells by column", (0, 2, 3, 1)),
    ],
)
def test_the_buffer_drawn_is_numpys_transpose_and_the_kernels_output(order, axes):
    view = wb.views.FragmentOrder(shape="6x8", tiles="3x2", order=order)
    expected = np.arange(48).reshape(2, 3, 4, 2).transpose(axes).reshape(6, 8)
    np.testing.assert_array_equal(view.picture.rows[0][1].labels, expected)
    np.testing.assert_array_equal(view.launch().outputs["y"].reshape(6, 8), expected)
    reading = Reading(view.picture)
    for row, column in np.ndindex(6, 8):
        cell = divmod(expected[row, column], 8)
        assert reading.lit("buffer", row, column, "tensor") == {cell}
        assert reading.colour("buffer", row, column) == reading.colour("tensor", *cell)


def test_hover_spells_out_the_address():
    reading = Reading(wb.views.FragmentOrder(shape="64x96", tiles="32x32").picture)
    assert reading.text("tensor", 37, 70).startswith(
        "a[37, 70] → digits (1, 2, 5, 6) → offset 1·3072 + 2·1024 + 5·32 + 6·1 = 5286"
    )


def test_a_click_on_the_buffer_selects_the_cell_and_its_slice():
    view = wb.views.FragmentOrder(shape="3x8x6", tiles="4x2")
    view.canvas.gesture = {"id": 1, "kind": "click", "pane": "buffer", "row": 131 // 16, "column": 131 % 16}
    assert view.slice == 2
    assert view.picture.rows[2][0].panes[0].title == "Where a[2, 5, 3] is stored"


def test_sectors_of_a_row_a_column_and_a_tile_beside_row_major():
    assert wb.views.FragmentOrder(shape="32x32", tiles="4x8").picture.rows[2][1].values == [
        4,
        4,
        32,
        32,
        4,
        4,
    ]
    assert wb.views.FragmentOrder().picture.rows[2][1].values == [4, 2, 8, 16, 2, 4]


@pytest.mark.parametrize(
    "settings",
    [
        {"shape": 1, "tiles": ""},
        {"shape": 37, "tiles": 5, "pad": True},
        {"shape": "7x10", "pad": True, "dtype": "uint8"},
        {"shape": "2x3x4x4", "tiles": "2 x - x 2 x 2", "slice": 5, "warp": "tile", "dtype": "float16"},
        {"shape": "4x4", "tiles": "2x2", "order": "typed", "permutation": "3 0 2 1", "dtype": "float64"},
    ],
)
def test_odd_layouts_draw_and_launch(settings):
    view = wb.views.FragmentOrder(**settings)
    assert view.launch("tile").ok
    assert view.launch("untile").ok
