from itertools import product

import numpy as np
import pytest

from workbench.geometry.window import Cell, SourceWindow, Window

SOURCE = np.array([1, 2, 3, 4, 5])


def overhang(boundary, **options):
    return Window((-2,), (9,), (5,), (boundary,), **options)


def test_zero_and_clamp_reads():
    assert overhang("zero").read(SOURCE).tolist() == [0, 0, 1, 2, 3, 4, 5, 0, 0]
    assert overhang(" Clamp ").read(SOURCE).tolist() == [1, 1, 1, 2, 3, 4, 5, 5, 5]


@pytest.mark.parametrize(
    ("boundary", "positions", "inside", "outside"),
    [
        (None, [0, 0, 0, 1, 2, 3, 4, 5, 6], [True] * 9, Cell.OUT_OF_BOUNDS),
        ("zero", [0, 0, 0, 1, 2, 3, 4, 5, 6], [False] * 2 + [True] * 5 + [False] * 2, Cell.ZEROED),
        ("clamp", [0, 0, 0, 1, 2, 3, 4, 4, 4], [True] * 9, Cell.CLAMPED),
    ],
)
def test_each_boundary(boundary, positions, inside, outside):
    window = overhang(boundary)
    assert window.shape == (9,)
    for pos in range(9):
        (index,), in_bounds = window.to_source_pos_checked((np.uint8(pos),))
        assert type(index) is int
        assert index == positions[pos]
        assert in_bounds is inside[pos]
    (indices,), mask = window.to_source_pos_checked((np.arange(9, dtype=np.uint8),))
    assert (indices.tolist(), mask.tolist()) == (positions, inside)
    assert window.cells().tolist() == [outside] * 2 + [Cell.READ] * 5 + [outside] * 2
    assert window.classify((0,)) is outside


def test_mixed_axes_match_numpy_padding():
    source = np.arange(1, 31).reshape(5, 6)
    window = Window((-2, 4), (9, 4), (5, 6), ("zero", "clamp"))
    expected = np.pad(np.pad(source, ((0, 0), (0, 2)), "edge"), ((2, 2), (0, 0)))[:, 4:]
    np.testing.assert_array_equal(window.read(source), expected)
    assert window.classify((0, 3)) is Cell.ZEROED


def test_checks_on_chosen_axes():
    window = Window((-1, -1), (3, 3), (4, 4), "zero")
    assert [window.is_in_bounds((0, 1), axes) for axes in (None, [0], [1], [])] == [False, False, True, True]


def test_an_unsigned_origin_wraps():
    assert overhang("zero").signed
    assert not Window((0,), (9,), (5,), ("zero",)).signed
    assert overhang("zero", signed=False).to_source_pos((0,)) == (2**32 - 2,)
    assert overhang("zero", signed=False).read(SOURCE).tolist() == [0, 0, 1, 2, 3, 4, 5, 0, 0]
    assert overhang("clamp", signed=False).read(SOURCE).tolist() == [5, 5, 1, 2, 3, 4, 5, 5, 5]


def test_a_proved_guard_drops_boundaries_and_sign():
    window = overhang("zero", guard="Proved")
    assert (window.boundaries, window.signed) == (("none",), False)
    assert window.to_source_pos_checked((0,)) == ((2**32 - 2,), True)
    with pytest.raises(ValueError, match=r"cells -2 to 6 leave a source of 5.*checked guard"):
        window.read(SOURCE)
    assert Window((1,), (3,), (5,), guard="proved").read(SOURCE).tolist() == [2, 3, 4]


def test_a_sub_window_clips_to_the_source_and_not_to_its_parent():
    child = Window((-1,), (4,), (5,), ("zero",)).at((1,), (4,))
    assert (child.origin, child.extent, child.bound, child.signed) == ((3,), (4,), (5,), True)
    assert child.read(SOURCE).tolist() == [4, 5, 0, 0]


def test_writes():
    target = np.zeros(5, int)
    overhang("zero").write(target, np.arange(9))
    assert target.tolist() == [2, 3, 4, 5, 6]
    for boundary, message in (("clamp", "cannot be written"), (None, "unchecked")):
        with pytest.raises(ValueError, match=message):
            overhang(boundary).write(target, 9)
    assert target.tolist() == [2, 3, 4, 5, 6]


def test_an_empty_source():
    assert Window((3,), (2,), (0,), "clamp").to_source_pos_checked((1,)) == ((0,), True)
    assert "no edge cell" in Window((3,), (2,), (0,), "clamp").fault
    assert Window((3,), (2,), (0,), "zero").read(np.empty(0)).tolist() == [0, 0]
    assert Window((3,), (0,), (0,)).read(np.empty(0)).shape == (0,)


def test_source_window():
    window = SourceWindow(origin=(-1,), bound=(8,), steps=(2,), boundaries=("zero",))
    for stage_origin, pos in product(range(3), range(6)):
        assert window.is_in_bounds((stage_origin,), (pos,)) is (1 <= stage_origin + pos <= 4)
    assert window.at((1,), (2,)) == window
    mixed = SourceWindow((-1, -1), (8, 8), (2,), ("clamp", "zero"))
    assert mixed.steps == (2, 1)
    assert [mixed.is_in_bounds((0, 0), pos) for pos in ((0, 0), (0, 1), (9, 8))] == [False, True, True]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Window((0, 0), (1,), (1, 1)), ValueError, "extent"),
        (lambda: Window((0,), (1,), (1, 1)), ValueError, "bound"),
        (lambda: Window((0,), (1,), (1,), ("zero", "zero")), ValueError, "boundaries"),
        (lambda: Window((0,), (1,), (1,), ("wrap",)), ValueError, "'wrap'.*none, zero, clamp"),
        (lambda: Window((0,), (-1,), (1,)), ValueError, "at least 0"),
        (lambda: Window((0.5,), (1,), (1,)), TypeError, "integer"),
        (lambda: Window((0,), (1,), (1,), signed="no"), TypeError, "signed"),
        (lambda: overhang("zero").is_in_bounds((0,), axes=[1]), ValueError, "rank 1"),
        (lambda: overhang("zero").read(np.zeros(4)), ValueError, "bound is"),
        (lambda: SourceWindow((0,), (1,), (0,)), ValueError, "steps"),
        (lambda: SourceWindow((0,), (1,), (2**61,)).absolute((0,), (np.arange(9),)), ValueError, "too large"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
