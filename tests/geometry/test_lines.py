import itertools

import numpy as np
import pytest

from workbench.geometry.lines import Field, Lines, ReadMode

EXAMPLE = Lines(box=(2, 4, 8, 16), field="Q4S", broadcast=(1,))


def test_the_worked_example():
    assert (EXAMPLE.strides, EXAMPLE.lines, EXAMPLE.words) == ((8, 0, 1, 0), 16, 2)
    place = EXAMPLE.locate(np.array([1, 3, 5, 11], np.uint8))
    assert place == (13, 1, 3)
    assert {type(number) for number in place} == {int}


@pytest.mark.parametrize("broadcast", [(), (0,), (1, 2), (0, 1, 2)])
def test_lanes_count_off_the_addressed_axes_in_row_major_order(broadcast):
    lines = Lines((2, 3, 5, 12), "E4M3", broadcast)
    lanes, words, slots = lines.locate(lines.coords())
    seen = {}
    for coord in itertools.product(*map(range, lines.box)):
        addressed = tuple(index for axis, index in enumerate(coord[:-1]) if axis not in broadcast)
        expected = (seen.setdefault(addressed, len(seen)), *divmod(coord[-1], 4))
        assert (lanes[coord], words[coord], slots[coord]) == lines.locate(coord) == expected
    assert lines.lines == len(seen)


def test_at_moves_only_the_origin():
    moved = EXAMPLE.at((1, 0, 1, 1), edge=(1, 1, 4, 8)).at((0, 1, 0, 1))
    assert moved == Lines((2, 4, 8, 16), "Q4S", (1,), origin=(1, 1, 4, 9))
    assert moved.locate((0, 2, 1, 2)) == EXAMPLE.locate((1, 3, 5, 11))
    assert moved.coords().shape == (1, 3, 4, 7, 4)


def test_reading_picks_the_slot_and_words_outside_the_operand_are_zero():
    lines = Lines((3, 8), "Q8F")
    operand = [[0x04030201], [0x80FF017F]]
    assert lines.read(operand, lines.coords()).tolist() == [
        [1, 2, 3, 4, 0, 0, 0, 0],
        [127, 1, -1, -128, 0, 0, 0, 0],
        [0] * 8,
    ]
    assert (lines.raw(operand, (1, 2)), lines.read(operand, (1, 2))) == (255, -1.0)
    assert lines.load(operand, first_line=1).tolist() == [[0x80FF017F, 0], [0, 0], [0, 0]]


def test_the_costs_of_each_read_mode():
    shuffled, shared = (Lines((32, 16), "E4M3", mode=mode) for mode in ("Shuffle", "plane_shared"))
    assert (shuffled.shuffles_per_read, shuffled.shared_bytes(4)) == (4, 0)
    assert (shared.mode, shared.shuffles_per_read, shared.shared_bytes(4)) == (ReadMode.PLANE_SHARED, 0, 2048)
    assert shared.shared_word((13, 9), plane=2) == 2 * 32 * 4 + 13 * 4 + 2
    assert shared.wavefronts(shared.coords()[:, 0]) == 4
    assert shared.wavefronts(shared.coords()[:2]) == 1


def test_explain_goes_from_the_coordinate_to_the_value():
    words = np.zeros((16, 2), np.uint32)
    words[13, 1] = 0xD000
    text = "\n".join(EXAMPLE.explain((1, 3, 5, 11), words))
    assert "1·8 + 3·0 + 5·1 = 13" in text
    assert "bits 12–15" in text
    assert text.endswith("1101 as Q4S = -3")


def test_equal_lines_hash_alike():
    assert len({EXAMPLE, Lines(np.array([2, 4, 8, 16]), Field.Q4S, [-3, 1])}) == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Lines((33, 8), "Q4S"), ValueError, "33 lines.*32 lanes"),
        (lambda: Lines(np.array([16, 16, 8], np.uint8), "Q4S"), ValueError, "256 lines"),
        (lambda: Lines((4, 12), "Q4S"), ValueError, "12 values.*multiple of 8"),
        (lambda: Lines((4, 8), "Q4S", (1,)), ValueError, "must be addressed"),
        (lambda: Lines((4, 8), "Q4S", (2,)), ValueError, "no axis 2"),
        (lambda: Lines((4, 8), "Q4S", (True, False)), TypeError, "broadcast"),
        (lambda: Lines((), "F32"), ValueError, "at least one axis"),
        (lambda: Lines((0, 8), "F32"), ValueError, "at least 1"),
        (lambda: Lines((4, 8), "F32", origin=(4, 0)), ValueError, "inside the box"),
        (lambda: Lines((4, 8), "F32", mode="global"), ValueError, "plane-shared"),
        (lambda: EXAMPLE.at((1, 0)), ValueError, "4 entries"),
        (lambda: EXAMPLE.locate((0, 4, 0, 0)), ValueError, "outside the box"),
        (lambda: EXAMPLE.locate((0, 0, 0, -1)), ValueError, "outside the box"),
        (lambda: EXAMPLE.locate((0, 0, 0, 2**64)), ValueError, "outside the box"),
        (lambda: EXAMPLE.locate(np.full((2, 4), 2**64 - 1, np.uint64)), ValueError, "outside the box"),
        (lambda: EXAMPLE.at((1, 0, 0, 0)).locate((1, 0, 0, 0)), ValueError, "outside the box"),
        (lambda: EXAMPLE.locate((0, 0, 0)), ValueError, "4 entries"),
        (lambda: EXAMPLE.locate(np.zeros((2, 4))), TypeError, "integers"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
