import pytest

from workbench.ops.staging.banks import LanePattern, conflicts, padded_for
from workbench.ops.staging.image import Dim, Image


@pytest.mark.parametrize(
    ("word_bytes", "step", "expected"),
    [
        (4, 1, False),
        (4, 33, False),
        (4, 2, True),
        (4, 0, False),
        (2, 2, False),
        (2, 33, True),
        (16, 3, False),
        (16, 2, True),
    ],
)
def test_conflicts_of_evenly_spaced_lanes(word_bytes, step, expected):
    assert conflicts([lane * step for lane in range(32)], word_bytes) is expected


def test_padding_keeps_rows_on_chunks_and_spreads_them_over_banks():
    image = Image.of([Dim(64, 1, 32), Dim(64, 64, 32)], (0, 1), 4)
    assert image.pitches == (1, 32)
    assert padded_for(LanePattern((4, 8), (1, 1)), image).pitches == (1, 36)
    assert padded_for(LanePattern((1, 32), (1, 1)), image) is None
