import gzip
import math
from itertools import permutations
from pathlib import Path
from statistics import median_low

import pytest
from typer.testing import CliRunner

from workbench.bench import search as bench
from workbench.cli import app


def timed(times: list[float | None]) -> bench.TimedSpace:
    return bench.TimedSpace("space", [{"at": at} for at in range(len(times))], times)


class InOrder:
    def __init__(self, configs, seed):
        self.ask = iter([*configs, None]).__next__

    def tell(self, config, ms):
        pass


@pytest.mark.parametrize(
    ("times", "needed"),
    [
        ([1.0, 2.0], 1),
        ([None, 1.06, None, 1.04, 1.0], 4),
        ([2.0] * 399 + [1.0], 400),
        ([2.0] * 400 + [1.0], math.inf),
    ],
)
def test_trials_are_counted_with_failures_up_to_the_limit(monkeypatch, times, needed):
    monkeypatch.setattr(bench, "Search", InOrder)
    assert bench.trials_needed(timed(times), seed=0) == needed


@pytest.mark.parametrize("good", [1, 2, 3, 7])
def test_the_random_median_matches_trying_every_order(good):
    times = [1.0] * good + [None] * (7 - good)
    assert bench.random_median(timed(times)) == median_low(o.index(1.0) + 1 for o in permutations(times))


def test_a_table_is_read_as_people_save_it(tmp_path):
    path = tmp_path / "my.space.CSV"
    text = "\ufefftile, order ,time_ms,failed\r\n16, rows, 2.5,0\r\n\r\n32,nan,,\r\n8,rows,9,True\r\n"
    path.write_bytes(text.encode())
    configs = [{"tile": 16, "order": "rows"}, {"tile": 32, "order": "nan"}, {"tile": 8, "order": "rows"}]
    assert bench.read_space(path) == bench.TimedSpace("my.space", configs, [2.5, None, None])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "a,time_ms\n1,2", "not a folder with .csv"),
        ("a.csv.gz", "a,time_ms\n1,2", "cannot be read as CSV"),
        ("a.csv", "", "no time_ms column"),
        ("a.csv", "a,time_ms\n1,2\n3", "line 3 has 1 values"),
        ("a.csv", "a,time_ms\n1,fast", "line 2: time_ms is 'fast'"),
        ("a.csv", "a,time_ms,failed\n1,2,maybe", "failed is 'maybe'"),
        ("a.csv", "a,time_ms,failed\n1,2,1", "no best time"),
        ("a.csv", "a,time_ms\n1,2\n1,3", "twice"),
    ],
)
def test_bad_files_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        bench.replay_folder(tmp_path)


def test_the_table_has_medians_misses_and_geometric_means(capsys):
    bench.print_replays([bench.Replay("[b]a", 5000, (2, 4, math.inf), 10), bench.Replay("c", 9, (9,), 1000)])
    rows = [line.replace("│", " ").split() for line in capsys.readouterr().out.splitlines()]
    assert ["[b]a", "5,000", "10", "4", "1", "of", "3"] in rows
    assert ["geometric", "mean", "100", "6"] in rows


def test_a_missed_median_is_not_averaged_away(capsys):
    bench.print_replays([bench.Replay("a", 9, (math.inf,), 4), bench.Replay("b", 9, (1,), 4)])
    assert "geometric mean 4 miss" in " ".join(capsys.readouterr().out.replace("│", " ").split())


def test_the_command_replays_a_folder(tmp_path: Path):
    lines = [f"{x},{y},{1 + abs(x - 5) + abs(y - 2)}" for x in range(1, 9) for y in range(1, 5)]
    (tmp_path / "bowl.csv.gz").write_bytes(gzip.compress("\n".join(["x,y,time_ms", *lines]).encode()))
    result = CliRunner().invoke(app, ["bench", "search", str(tmp_path), "--seeds", "3"])
    assert result.exit_code == 0, result.output
    assert "bowl" in result.output and "0 of 3" in result.output


def test_the_command_explains_a_missing_folder(tmp_path: Path):
    result = CliRunner().invoke(app, ["bench", "search", str(tmp_path / "absent")])
    assert result.exit_code == 2
    assert "Invalid value" in result.output
