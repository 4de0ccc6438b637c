"""Resuming, and surviving hangs and crashes."""

import threading

import numpy as np
import pandas as pd
import psutil
import pytest

from tests.tuning.doubling import SOURCE, distinct, logged, tuner, until
from workbench import tune
from workbench.runtime import Emulator
from workbench.tuning import LogInUse, NoWinner

THREADS = (32, 64, 96, 128)


def test_the_budget_counts_the_log_and_a_spent_one_runs_nothing(log, warm):
    tuner(threads=THREADS, budget=2, log=log, **warm).run()
    seen = []
    first = tuner(threads=THREADS, budget=3, log=log, on_trial=seen.append, **warm).run()
    content = log.read_bytes()
    again = tuner(threads=THREADS, budget=3, log=log, on_trial=seen.append, **warm).run()
    assert seen == [first.trials[2]]
    assert (again.trials, repr(again), log.read_bytes()) == (first.trials, repr(first), content)
    table = pd.read_json(log, lines=True).dropna(subset="config")
    assert table.estimated_ms.min() == pytest.approx(first.ms)
    assert len(table) == distinct(logged(log)) == 3


def test_what_keeps_trials_and_what_does_not(log, warm):
    def kept(**changes):
        return len(tuner(**{"threads": THREADS[:2], "log": log} | changes).result.trials)

    tuner(threads=THREADS[:2], log=log, **warm).run()
    assert kept() == kept(threads=THREADS, modes=["slow", "right"]) == 2
    assert kept(source=SOURCE.replace("first + ", "0 + first + ")) == 0
    assert kept(options="--use_fast_math") == 0
    assert kept(device=Emulator("sm_80")) == 0
    assert kept(tolerance=1e-6) == 0
    assert kept(reference=lambda x: 3 * x) == 0
    assert kept(grid=10) == 1  # as it was for 32 threads
    narrowed = tuner(threads=[64], log=log).result
    assert len(narrowed.trials) == 2 and narrowed.config["THREADS"] == 64


def test_on_new_values_the_finalists_are_verified_again(log, warm):
    """Half of y is enough when the other half is zero, and in place."""

    def run(x):
        args, space = (x, np.zeros_like(x), x.size), {"MODE": ["right", "lazy"]}
        return tune(SOURCE, space, args, reference=2 * x, in_place="y", grid=2, block=32, log=log, **warm)

    x = np.arange(1, 65, dtype=np.float32)
    assert run(x * (x <= 32)).config == {"MODE": "lazy"}
    assert run(x).config == {"MODE": "right"}
    assert len(logged(log)) == 2


def test_a_hung_kernel_and_a_killed_worker_lose_no_trial(log):
    others = set(psutil.Process().children())

    def kill_the_worker(trial):
        if len(logged(log)) == 1:
            (worker,) = set(psutil.Process().children()) - others
            threading.Timer(0.3, worker.kill).start()  # during the hung trial

    run = tuner(["right", "hung"], log=log, workers=1, time_limit=1, on_trial=kill_the_worker)
    assert [trial.status for trial in run.run().trials] == ["ok", "timeout"]
    assert "did not finish in 1 s" in logged(log)[1]["cause"]
    assert set(psutil.Process().children()) <= others


def test_a_run_in_the_background_stops_during_a_hang_and_resumes(log):
    ended = []
    run = tuner(["right", "hung"], log=log, workers=1, on_finish=ended.append)
    run.start()
    with pytest.raises(LogInUse):
        tuner(log=log).run()
    until(lambda: run.result.trials)
    run.stop()
    assert not run.running and run.error is None and not ended[0].finished
    assert len(logged(log)) == len(ended[0].trials) == 1
    run.start(budget=1)
    assert run.wait(60).finished and run.result.config["MODE"] == "right"


def test_what_was_in_flight_at_a_stop_is_run_after_it(log, warm):
    run = tuner(threads=THREADS, log=log, **warm | {"workers": 3})
    run.on_trial = lambda trial: run.stop()
    assert not run.run().finished
    run.on_trial = None
    assert run.run().finished
    assert len(logged(log)) == distinct(logged(log)) == len(THREADS)


def test_an_interrupt_says_where_the_trials_are(warm, tmp_path, monkeypatch):
    def interrupt(trial):
        raise KeyboardInterrupt

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    run = tuner(threads=THREADS, on_trial=interrupt, **warm)
    with pytest.raises(KeyboardInterrupt) as caught:
        run.run()
    assert str(run.result.log) in caught.value.__notes__[0]
    assert len(logged(run.result.log)) == 1


@pytest.mark.gpu
def test_on_a_real_gpu(log):
    result = tuner(["right", "stray", "lazy", "hung"], device="gpu", log=log, time_limit=10).run()
    assert result.config["MODE"] == "right" and not result.estimate
    assert {trial.config["MODE"] for trial in result.trials if not trial.ok} == {"stray", "lazy", "hung"}


def test_a_mended_reference_gets_new_trials(log, warm):
    def run(seed, factor, blank):
        x = np.random.default_rng(seed).random(64, np.float32)
        call = {"space": {"MODE": ["right"]}, "args": (x, np.full_like(x, blank), 64), "grid": 2, "block": 32}
        return tune(kernel=SOURCE, reference=factor * x, log=log, **call, **warm)

    with pytest.raises(NoWinner):
        run(seed=0, factor=3, blank=0)
    assert run(seed=1, factor=2, blank=0).best.ok  # though the inputs are new too
    with pytest.raises(NoWinner):
        run(seed=1, factor=4, blank=7)  # what the output held before is no input
    assert [record["status"] for record in logged(log)] == ["wrong", "ok", "wrong"]
