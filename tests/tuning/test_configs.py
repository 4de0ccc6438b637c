import numpy as np
import pytest

from workbench.tuning.configs import Formula, expand, restrict


def test_spaces_as_people_write_them():
    assert expand({"A": np.arange(1, 3), "T": "float", "B": {True}}) == [
        {"A": 1, "T": "float", "B": True},
        {"A": 2, "T": "float", "B": True},
    ]
    assert expand(each for each in [{"A": 1}, {"B": 2}]) == [{"A": 1, "B": None}, {"A": None, "B": 2}]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "empty"),
        ([], "empty"),
        ({"A": []}, "A has no values"),
        ({"my tile": [1]}, "like a macro"),
        ({"A": [float("nan")]}, "finite"),
        ({"A": [(1, 2)]}, "must be a number"),
        ([16, 32], "list of dicts"),
        (dict.fromkeys("ABCDEFGHIJ", range(100)), "above the limit"),
    ],
)
def test_bad_spaces(space, message):
    with pytest.raises((ValueError, TypeError), match=message):
        expand(space)


@pytest.mark.parametrize(
    "given",
    [
        lambda c: c["A"] * c["B"],
        lambda c: c.A * c.get("B") * c.get("C", 1),
        lambda B, A: A * B,
        lambda A, *, B, scale=1: A * B * scale,
        lambda **c: c["A"] * c["B"],
        " A * B",
    ],
)
def test_formulas_in_every_form_note_what_they_read(given):
    used = set()
    assert Formula("grid", (given, 5), ["A", "B"], used)({"A": 2, "B": 3}) == (6, 5)
    assert used == {"A", "B"}


@pytest.mark.parametrize("given", [lambda c: c["TILE"], lambda c: c.TILE, lambda TILE: TILE, "TILE + 1"])
def test_a_formula_names_the_unknown_parameter(given):
    with pytest.raises(ValueError, match="grid uses the unknown parameter 'TILE'; the space has A"):
        Formula("grid", given, ["A"])({"A": 1})


def test_restrictions():
    space = expand({"A": range(4), "B": range(4)})
    assert restrict(space, ["A + B == 3", lambda A: A > 1]) == [{"A": 2, "B": 1}, {"A": 3, "B": 0}]
    with pytest.raises(ValueError, match="passes the restrictions"):
        restrict(space, "A > 9")
