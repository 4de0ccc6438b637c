import numpy as np
import pytest

import workbench as wb
from tests.draw.reading import Reading
from tests.draw.transposes import RACY, profile
from tests.emulator.test_cuda_cases import FAULTY, prepare
from workbench.draw import palette
from workbench.draw.hazard import hazard_picture


def test_a_race_has_an_arrow_from_each_thread_to_the_element():
    with pytest.raises(wb.HazardError) as raised:
        profile(RACY)
    picture, witnesses = hazard_picture(raised.value), raised.value.witnesses
    assert Reading(picture).colour("array tile", *witnesses[0].index) == palette.BRIGHT
    for arrow, seen in zip(picture.connections, witnesses, strict=True):
        assert arrow.starts == (seen.thread[1], seen.thread[0])
        assert np.abs(np.subtract(arrow.ends, seen.index)).max() <= 0.5


@pytest.mark.parametrize("index", [-1, 1000, 900_000])
def test_an_access_outside_is_drawn_outside(index):
    kernel = wb.Kernel("__global__ void k(float* x, int i) { x[i] = 1; }")
    with pytest.raises(wb.HazardError) as raised:
        kernel.profile(1, 1, (np.zeros(1000, np.float32), index))
    grid = hazard_picture(raised.value).rows[0][1].panes[0]
    ((row, column),) = np.argwhere((grid.fill == palette.BLUE).all(axis=2))
    assert grid.rows[row] + grid.columns[column] == index
    assert grid.hatched[row, column] and not grid.hatched.all()


@pytest.mark.parametrize(
    "case", {case["kind"]: case for case in FAULTY}.values(), ids=lambda case: case["kind"]
)
def test_every_kind_has_a_pane_for_each_thread_and_array(case):
    kernel, launch, _ = prepare(case, "sm_90a")
    with pytest.raises(wb.HazardError) as raised:
        kernel.profile(*launch, max_steps=20_000)
    frame = hazard_picture(raised.value).render()
    assert len(frame.regions) == len(raised.value.witnesses) + len(raised.value.arrays)
    assert frame.size[0] == 840
