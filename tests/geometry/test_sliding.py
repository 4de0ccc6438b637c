from itertools import product

import pytest

from workbench.geometry.sliding import Sliding, stage_cells, stage_step


@pytest.mark.parametrize(
    ("sizes", "step", "cells"),
    [
        ((8, 3, 2, 1), 1, 17),
        ((8, 3, 2, 2), 2, 10),
        ((1, 3, 2, 3), 3, 3),
        ((4, 1, 2, 3), 2, 4),
        ((1, 1, 2, 2), 1, 1),
    ],
)
def test_stage_step_and_size(sizes, step, cells):
    assert (stage_step(*sizes), stage_cells(*sizes)) == (step, cells)


def test_stages_hold_what_their_outputs_read():
    for taps, stride, dilation, padding, tile in product((1, 3), (1, 2, 3), (1, 2), (0, 2), (1, 4)):
        sliding = Sliding((23,), taps, stride, dilation, padding)
        outputs = [o for o in range(99) if o * stride + (taps - 1) * dilation < 23 + 2 * padding]
        assert sliding.output_shape == (len(outputs),)
        assert sliding.absolute((2,), (taps - 1,)) == (2 * stride + (taps - 1) * dilation - padding,)
        for index, interior in enumerate(sliding.interior_tiles(tile)):
            outs = range(index * tile, (index + 1) * tile)
            read = {o * stride + t * dilation - padding for o in outs for t in range(taps)}
            stage = sliding.stage(tile, index)
            cells = stage.absolute()[0].tolist()
            assert read <= set(cells)
            assert (cells[0], cells[-1]) == (min(read), max(read))
            assert stage.in_bounds().tolist() == [0 <= cell < 23 for cell in cells]
            assert interior == stage.in_bounds().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"taps": 3, "dilation": 2}, r"spans \(5, 5\) cells"),
        ({"taps": 0}, "size"),
        ({"taps": 1, "stride": (1, 1, 1)}, "one for each of 2 axes"),
        ({"taps": 1, "padding": -1}, "padding"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        Sliding((4, 9), **options)
