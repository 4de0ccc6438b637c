import math
from itertools import product
from statistics import median

import numpy as np
import pytest

import workbench as wb
from workbench.tuning import Search


def grid(**values):
    return [dict(zip(values, point, strict=True)) for point in product(*values.values())]


KERNELS = grid(
    threads=range(32, 513, 32),
    rows=(1, 2, 3, 4, 6, 8),
    unroll=(1, 2, 4, 8),
    order=("rows", "columns", "zigzag"),
    pad=(False, True),
    unused=(0, 1),
)


def kernel_ms(config):
    """Fastest at 192 threads and 3 rows, which are not powers of two. A fifth of the space fails."""
    if config["threads"] * config["rows"] > 1800:
        return None
    sizes = {"threads": 192, "rows": 3, "unroll": 4}
    distance = sum(abs(math.log(config[name] / best)) for name, best in sizes.items())
    return (1 + distance) * {"rows": 1.5, "columns": 1, "zigzag": 2}[config["order"]] * (1.3 - config["pad"])


def run(search, measure, trials, in_flight=1):
    """The configurations asked for, in order. Each batch is told in reverse."""
    asked = []
    while len(asked) < trials and (batch := [c for _ in range(in_flight) if (c := search.ask()) is not None]):
        asked += batch
        for config in reversed(batch):
            search.tell(config, measure(config))
    return asked


def test_it_is_exported():
    assert wb.tuning.Search is Search


@pytest.mark.parametrize("in_flight", [1, 4])
def test_it_finds_the_best_far_sooner_than_chance(in_flight):
    best = min(filter(None, map(kernel_ms, KERNELS)))

    def trials_needed(seed):
        search = Search(KERNELS, seed)
        for trials in range(in_flight, 200, in_flight):
            run(search, kernel_ms, in_flight, in_flight)
            if search.best and search.best[1] == best:
                return trials
        return math.inf

    # Two of the 4,608 are best, so chance needs 1,350 trials.
    assert median(map(trials_needed, range(5))) < 90


@pytest.mark.parametrize("in_flight", [1, 7, 100])
@pytest.mark.parametrize(
    "measure",
    [
        lambda config: None,
        lambda config: 1.0,
        lambda config: 0,
        lambda config: 2.0 if config["a"] == 3 else None,
        lambda config: 10.0 ** (100 * config["a"] - 300) * (config["a"] != 2),
    ],
    ids=["all fail", "all equal", "all zero", "most fail", "extremes"],
)
def test_each_configuration_is_asked_once(measure, in_flight):
    configs = grid(a=range(6), b=("x", "y", None), c=(False, True), fixed=(7,))
    search = Search(configs)
    assert sorted(map(repr, run(search, measure, 99, in_flight))) == sorted(map(repr, configs))
    assert search.ask() is None


@pytest.mark.parametrize(
    "values",
    [
        (True, 1, False, 0, None, "1", "True", ""),
        (-8, -1, 0, 0.5, 1e300),
        (-1e308, 1e308, 1),
        (2**64, 2**64 + 1, 2**64 + 2),
        (1, 2, 10**400, math.inf),
        (None, 64, 128, 256, "auto"),
        ((8, 8), (16, 4), (4, 16)),
        tuple(f"name{n}" for n in range(40)),
    ],
)
def test_values_come_back_as_given(values):
    configs = grid(value=values, other=(1, 2, 3, 4, 5)[: 2 if len(values) > 9 else 5])
    rng = np.random.default_rng(0)
    asked = run(Search(configs), lambda config: rng.random(), 999)
    assert sorted(map(repr, asked)) == sorted(map(repr, configs))


def test_true_is_not_one():
    search = Search([{"a": 1}, {"a": True}])
    search.tell({"a": np.True_}, 1.0)
    assert repr(search.ask()) == "{'a': 1}"
    assert {"a": True} not in Search([{"a": 1}, {"a": 2}])
    assert {"a": 1} not in Search([{"a": True}, {"a": False}])


def test_duplicates_count_once_whatever_the_key_order():
    search = Search(iter([{"a": 1, "b": 2}, {"b": 1, "a": 2}, {"b": 2, "a": np.int64(1)}]))
    assert len(search) == len(run(search, lambda config: 1, 9)) == 2


def test_a_kernel_without_parameters_is_tried_once():
    assert run(Search([{}, {}]), lambda config: 1, 9) == [{}]


def test_the_seed_decides_the_order():
    first, again, other = (run(Search(KERNELS, seed), kernel_ms, 25) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("logged", [40, 1500])
def test_it_resumes_from_trials_that_it_never_asked_for(logged):
    log = [KERNELS[at] for at in np.random.default_rng(0).permutation(len(KERNELS))[:logged]]
    search = Search(KERNELS)
    for config in log:
        search.tell(dict(reversed(config.items())), kernel_ms(config))
    asked = run(search, kernel_ms, 9)
    assert not any(config in log for config in asked)
    lower_quartile = np.quantile([ms for config in KERNELS if (ms := kernel_ms(config))], 0.25)
    assert median(kernel_ms(config) or math.inf for config in asked) < lower_quartile


def test_a_later_time_replaces_an_earlier_one():
    search = Search(grid(a=(1, 2)))
    assert search.best is None
    search.tell({"a": 1}, np.float32(1))
    search.tell({"a": 2}, 3)
    assert search.best == ({"a": 1}, 1)
    search.tell({"a": 1}, None)
    assert search.best == ({"a": 2}, 3)


def test_changing_a_dict_does_not_change_the_space():
    configs = [{"a": 1}]
    search = Search(configs)
    configs[0]["a"] = 2
    search.ask()["a"] = 3
    search.tell({"a": 1}, 1)
    assert search.best == ({"a": 1}, 1)


def test_a_parameter_may_have_more_values_than_fit_in_16_bits():
    search = Search(grid(size=range(1, 70_001)))
    run(search, lambda config: 1 + abs(math.log(config["size"] / 68_000)), 40)
    assert 65_536 < search.best[0]["size"] <= 70_000


@pytest.mark.parametrize(
    ("configs", "seed", "error", "message"),
    [
        ([], 0, ValueError, "empty"),
        ({"a": [1, 2]}, 0, TypeError, "a dict for each configuration"),
        (None, 0, TypeError, "not a NoneType"),
        ([{"a": 1}, 5], 0, TypeError, "Configuration 1 is 5"),
        ([{"a": 1}, {"b": 1}], 0, ValueError, r"Configuration 1 has the parameters \['b'\]"),
        ([{"a": [1, 2]}], 0, TypeError, "value of a cannot be used"),
        ([{"a": math.nan}], 0, ValueError, "a is NaN"),
        ([{"a": 1}], -1, ValueError, "seed"),
        ([{"a": 1}], 0.5, TypeError, "seed"),
    ],
)
def test_a_bad_space_is_refused(configs, seed, error, message):
    with pytest.raises(error, match=message):
        Search(configs, seed)


@pytest.mark.parametrize(
    ("config", "ms", "error", "message"),
    [
        ({"a": 3, "b": 1}, 1, ValueError, "No configuration has a=3"),
        ({"a": [1], "b": 1}, 1, ValueError, r"No configuration has a=\[1\]"),
        ({"a": 1, "b": 2}, 1, ValueError, "combination"),
        ({"a": 1}, 1, ValueError, "exactly the space's parameters"),
        (None, 1, TypeError, "not None"),
        ({"a": 1, "b": 1}, math.nan, ValueError, "None for a failure"),
        ({"a": 1, "b": 1}, math.inf, ValueError, "None for a failure"),
        ({"a": 1, "b": 1}, -1, ValueError, "not negative"),
        ({"a": 1, "b": 1}, "1.5", TypeError, "milliseconds"),
        ({"a": 1, "b": 1}, True, TypeError, "milliseconds"),
    ],
)
def test_a_bad_tell_is_refused_and_changes_nothing(config, ms, error, message):
    search = Search([{"a": 1, "b": 1}, {"a": 2, "b": 2}])
    with pytest.raises(error, match=message):
        search.tell(config, ms)
    assert search.best is None
    assert len(run(search, lambda config: 1, 9)) == 2
