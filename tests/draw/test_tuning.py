from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.draw.reading import Reading
from tests.draw.tuned import SOURCE, task
from workbench._formatters import _png
from workbench.draw import Note, Stack, palette
from workbench.draw.history import History
from workbench.draw.tuning import FAILURES, HEAT_MAP, HISTORY, Plane, result_picture, trial_at, tuning_picture
from workbench.runtime.devices import Gpu
from workbench.tuning import Trial
from workbench.tuning.machine import Hardware

FIGURES = [
    (40, 2, "wrong"),
    (8, 2, 0.008),
    (32, 2, 0.002),
    (8, 4, 0.004),
    (40, 4, "wrong"),
    (16, 4, "timeout"),
]


@pytest.fixture(scope="module")
def empty():
    space = {"WIDTH": [8, 32, 16, 40], "HEIGHT": [2, 4]}
    return wb.tuning.Tuner(SOURCE, space, restrictions="WIDTH * HEIGHT != 128", **task()).result


@pytest.fixture
def result(empty):
    trials = tuple(
        Trial({"WIDTH": width, "HEIGHT": height}, figure, cause="{because}")
        if isinstance(figure, str)
        else Trial({"WIDTH": width, "HEIGHT": height}, "ok", figure, estimate=True)
        for width, height, figure in FIGURES
    )
    return replace(empty, trials=trials, best=trials[2], default=trials[1])


def history_of(picture):
    return next(pane for row in picture.rows for pane in row if isinstance(pane, History))


def words_of(picture):
    panes = [
        each
        for row in picture.rows
        for pane in row
        for each in (pane.panes if isinstance(pane, Stack) else [pane])
    ]
    notes = [f"{pane.title} {pane.text}" for pane in panes if isinstance(pane, Note)]
    history = history_of(picture)
    return " | ".join([picture.caption, *notes, history.title, history.best_label])


def test_the_staircase_falls_past_the_default_and_failures_set_no_record(result):
    picture = result_picture(result)
    history, reading = history_of(picture), Reading(picture)
    np.testing.assert_array_equal(history.best_so_far, [np.nan, 0.008, 0.002, 0.002, 0.002, 0.002])
    assert [level.ms for level in history.levels] == [0.008, result.bound_ms]

    def depth(trial):
        strip = reading.cell(HISTORY, 0, trial)[:, -12:-8]
        return np.flatnonzero((strip == palette.ACCENT).all(axis=2).any(axis=1)).mean()

    assert depth(1) + 20 < depth(2) == depth(4)
    assert (reading.cell(HISTORY, 0, 0) != palette.ACCENT).any(axis=2).all()
    assert reading.text(HISTORY, 0, 0) == "trial 1: WIDTH=40 HEIGHT=2\nwrong answer: {because}"


def test_the_heat_map_tells_timed_failed_untried_and_excluded_cells_apart(result):
    plane = Plane.of(result.subject.configs, "HEIGHT", "WIDTH")
    assert (plane.rows, plane.columns) == (["2", "4"], ["8", "16", "32", "40"])
    reading = Reading(tuning_picture(result, plane))
    assert reading.text(HEAT_MAP, 1, 0) == "trial 4: WIDTH=8 HEIGHT=4\n4 µs (estimate)"
    assert [reading.text(HEAT_MAP, *cell) for cell in [(0, 1), (1, 2)]] == ["not tried", "not in the space"]
    assert reading.colour(HEAT_MAP, 0, 3) == palette.CORAL
    fastest, middling, slowest = (sum(reading.colour(HEAT_MAP, *cell)) for cell in [(0, 2), (1, 0), (0, 0)])
    assert fastest < middling < slowest


def test_a_click_finds_the_trial_that_a_dot_cell_or_bar_stands_for(result):
    plane = Plane.of(result.subject.configs, None, "HEIGHT")
    assert [trial_at(result, plane, HEAT_MAP, 0, column) for column in (0, 1)] == [2, 3]
    assert [trial_at(result, plane, FAILURES, row, 0) for row in (0, 1)] == [0, 5]
    assert [trial_at(result, plane, HISTORY, 0, column) for column in (4, 6)] == [4, None]
    reading = Reading(tuning_picture(result, plane))
    assert reading.lit(FAILURES, 0, 0, HISTORY) == {(0, 0), (0, 4)}
    assert reading.lit(HEAT_MAP, 0, 1, HISTORY) == {(0, 3), (0, 4), (0, 5)}


def test_axes_take_names_booleans_and_parameters_that_do_not_apply():
    configs = [
        {"fixed": 1, "TILE": None, "variant": "plain", "FAST": True},
        {"fixed": 1, "TILE": 128, "variant": "fancy", "FAST": False},
        {"fixed": 1, "TILE": 16, "variant": "fancy", "FAST": True},
    ]
    likely = Plane.likely(configs)
    assert (likely.rows, likely.columns) == (["plain", "fancy"], ["False", "True"])
    plane = Plane.of(configs, "variant", "TILE")
    assert plane.columns == ["unused", "16", "128"]
    assert (plane.cell({"variant": "plain"}), plane.cell({"variant": "fancy", "TILE": 7})) == ((0, 0), None)


def test_estimates_say_so_and_measurements_name_their_card(result):
    estimated = words_of(result_picture(result))
    assert "2 µs (estimate)" in estimated
    assert "Estimated to be 4× as fast" in estimated
    assert "easured" not in estimated
    trials = tuple(replace(t, estimate=False, q1_ms=t.ms, q3_ms=t.ms) for t in result.trials)
    hardware = Hardware.of(Gpu(0, "Test card", "sm_80", 4, 2**20))
    timed = replace(
        result, trials=trials, best=trials[2], default=trials[1], hardware=hardware, bound_ms=None
    )
    measured = words_of(result_picture(timed))
    assert "measured on the Test card" in measured
    assert "stimate" not in measured


def test_a_result_has_a_picture_with_no_trials_and_with_only_failures(empty, result):
    failed = replace(empty, trials=result.trials[:1])
    assert "No trials yet" in words_of(result_picture(empty))
    assert "No trial has passed" in words_of(result_picture(failed))
    for each in (empty, failed):
        assert _png("tuning:result_picture", each)[0].startswith(b"\x89PNG")
