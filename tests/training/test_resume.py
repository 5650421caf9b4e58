"""Every stop is compared with a run that was left alone."""

import os
import signal
import threading

import pytest

import tfengine
from tests.support import runs
from tfengine.core.errors import UsageError
from tfengine.evaluation.evaluator import Evaluator

pytestmark = pytest.mark.usefixtures("trusted_model")

# Dev targets that contradict the training data, so that scores soon get worse.
CONTRARY = [(source, "HEN HEN GNU") for source, _ in runs.pairs(6, seed=2)]


def overfitting(folder, **sections):
    options = runs.config(folder, optimizer={"learning_rate": 0.2}, **sections)
    options["data"]["dev"] = runs.write_pairs(folder, "contrary", CONTRARY)
    return options


def signal_at(update, number=signal.SIGTERM):
    calls = iter(range(1, 10_000))
    return lambda: next(calls) == update and os.kill(os.getpid(), number)


def test_a_transformer_stopped_at_17_reaches_the_same_bits_at_40(tmp_path):
    options = runs.config(tmp_path, model=runs.TRANSFORMER)
    options["train"] |= {"max_steps": 40, "update_every": 2}
    tfengine.train(tmp_path / "alone", options)
    with pytest.raises(KeyboardInterrupt):
        tfengine.train(tmp_path / "run", options, should_stop=signal_at(17))
    assert runs.steps(tmp_path / "run")[-1] == 17
    assert 17 in runs.scores(tmp_path / "run")
    assert not (tmp_path / "run/finished.json").exists()
    tfengine.train(tmp_path / "run", options)
    runs.assert_same_run(tmp_path / "run", tmp_path / "alone")


def test_crashes_in_warm_up_and_before_the_first_save_change_nothing(finished_run, tmp_path):
    runs.train_with_crashes(tmp_path / "run", runs.config(tmp_path), [3, 7, 6])
    runs.assert_same_run(tmp_path / "run", finished_run)


@pytest.mark.parametrize(
    "schedule",
    [
        {"patience": 2, "max_decays": 1},
        {"patience": 1, "max_decays": 2, "reload_best": True},
        {"patience": 1, "max_decays": 2, "reload_best": True, "optimizer_state": "reset"},
    ],
    ids=["lagging", "reloading", "resetting"],
)
def test_decays_reloads_and_the_early_stop_carry_over(tmp_path, schedule):
    train = {"max_steps": 200, "log_every": 1, "keep": 1}
    options = overfitting(tmp_path, schedule={"type": "plateau", **schedule}, train=train)
    alone = tfengine.train(tmp_path / "alone", options)
    rates = {each["learning_rate"] for each in runs.log(tmp_path / "alone")}
    assert alone.reason == "early_stopping" and len(rates) == schedule["max_decays"] + 1
    # The starts die just after a decision, or before one, up to the one that stops the run.
    runs.train_with_crashes(tmp_path / "run", options, [alone.step - 11, 7, 5])
    runs.assert_same_run(tmp_path / "run", tmp_path / "alone")


def test_a_reload_restores_weights_and_optimizer_but_not_the_step(tmp_path):
    schedule = {"type": "plateau", "patience": 1, "reload_best": True, "factor": 1e-30}
    options = overfitting(tmp_path, schedule=schedule, train={"max_steps": 24, "keep": 99})
    tfengine.train(tmp_path / "run", options)
    best = runs.record(tmp_path / "run/best.json")["step"]
    at_best, at_end = (runs.variables(tmp_path / f"run/checkpoints/{s}") for s in (best, 24))
    weights = [name for name in at_best if name.startswith("model/")]
    runs.assert_close({n: at_best[n] for n in weights}, {n: at_end[n] for n in weights}, 1e-20)
    assert best < 16 and set(at_end["optimizer/updates"]) == {best + 4}
    assert runs.log(tmp_path / "run")[-1]["epoch"] == 4


def test_a_slow_scorer_changes_nothing(tmp_path, monkeypatch):
    options = overfitting(tmp_path, schedule={"type": "plateau", "patience": 1})
    options["train"]["max_steps"] = 24
    tfengine.train(tmp_path / "alone", options)
    updates, score = threading.Semaphore(0), Evaluator.__call__

    def late(evaluator, step, *rest):
        for _ in range(4 if step > 4 else 8) if step < 24 else ():
            updates.acquire()  # Not until the trainer is at the next evaluation point.
        return score(evaluator, step, *rest)

    monkeypatch.setattr(Evaluator, "__call__", late)
    tfengine.train(tmp_path / "run", options, should_stop=updates.release)
    runs.assert_same_run(tmp_path / "run", tmp_path / "alone")


def test_an_extended_run_decides_as_one_that_never_stopped(tmp_path):
    options = overfitting(tmp_path, schedule={"type": "plateau", "patience": 1})
    tfengine.train(tmp_path / "alone", options, {"train.max_steps": 28})
    for limit in (10, 16, 28):
        tfengine.train(tmp_path / "run", options, {"train.max_steps": limit})
        assert runs.log(tmp_path / "run")[-1]["step"] == limit == max(runs.scores(tmp_path / "run"))
    runs.assert_close(
        runs.last_variables(tmp_path / "run"), runs.last_variables(tmp_path / "alone")
    )
    assert runs.log(tmp_path / "run") == runs.log(tmp_path / "alone")


def test_an_early_best_outlives_rotation_and_restarts(tmp_path):
    run, options = tmp_path / "run", overfitting(tmp_path, train={"max_steps": 24, "keep": 1})
    best = tfengine.train(run, options).best
    before = runs.contents(run / "checkpoints" / str(best["step"]))
    assert tfengine.train(run, options, {"train.max_steps": 36}).best == best
    assert runs.contents(run / "checkpoints" / str(best["step"])) == before
    assert runs.steps(run) == [best["step"], 36] and best["step"] < 20
    assert tfengine.evaluate(run)["metrics"]["loss"] == pytest.approx(best["value"])
    assert tfengine.evaluate(run, checkpoint="latest")["step"] == 36


def test_lost_scores_and_pointer_are_rebuilt(run, finished_run):
    for name in ("finished.json", "best.json", "scores/8.json", "scores/12.json"):
        (run / name).unlink()
    with (run / "train.jsonl").open("a") as file:
        file.write('{"step": 15}\n{"step": 1')
    (run / "checkpoints/.16.abc.incomplete").mkdir()
    tfengine.train(run)
    runs.assert_same_run(run, finished_run)
    assert len(list((run / "checkpoints").iterdir())) == 3


def test_a_finished_run_is_left_as_it_is(run, finished_run):
    assert (
        tfengine.train(run).step == tfengine.train(run, finished_run / "../config.yaml").step == 12
    )
    assert runs.contents(run) == runs.contents(finished_run)


def test_extending_removes_the_marker_first(run):
    seen = []
    extended = {"train.max_steps": 41}
    tfengine.train(run, None, extended, should_stop=lambda: seen.append(os.listdir(run)))  # noqa: PTH208
    assert len(seen) == 29 and not any("finished.json" in names for names in seen)


def test_the_decay_ends_with_the_last_epoch(tmp_path):
    options = runs.config(tmp_path, schedule={"warmup_steps": 0}, train={"max_epochs": 2})
    assert tfengine.train(tmp_path / "run", options)[:2] == (14, "max_epochs")
    assert runs.log(tmp_path / "run")[-1]["examples"] == 80
    assert "decay_steps: 14" in (tmp_path / "run/config.yaml").read_text()
    tfengine.train(tmp_path / "run", options, {"train.max_epochs": 3})
    assert "decay_steps: 21" in (tmp_path / "run/config.yaml").read_text()


def test_going_back_sets_later_work_aside_and_repeats_it(run, finished_run):
    tfengine.train(run, resume_from=4)
    runs.assert_same_run(run, finished_run)
    assert runs.steps(run / "set_aside/1") == [8, 12] == sorted(runs.scores(run / "set_aside/1"))


def test_the_time_limit_saves_and_pauses(finished_run, tmp_path, cli):
    arguments = ["--model_dir", tmp_path / "run", "--config", runs.config_file(tmp_path)]
    assert cli("train", *arguments, "--set", "train.max_minutes=1e-6") == 75
    assert runs.steps(tmp_path / "run") == [1] and not (tmp_path / "run/finished.json").exists()
    assert cli("train", *arguments) == 0
    runs.assert_same_run(tmp_path / "run", finished_run)


def test_saves_by_time_and_for_good(tmp_path):
    train = {"max_steps": 12, "save_every_minutes": 1e-9, "keep": 2, "keep_every": 5}
    options = runs.config(tmp_path, train=train)
    del options["data"]["dev"]
    tfengine.train(tmp_path / "run", options)
    assert runs.steps(tmp_path / "run") == [5, 10, 11, 12]
    tfengine.train(tmp_path / "run", None, {"train": {"max_steps": 12, "keep": 1}})
    assert runs.steps(tmp_path / "run") == [5, 10, 12]
    before = runs.contents(tmp_path / "run")
    tfengine.train(tmp_path / "run")
    assert runs.contents(tmp_path / "run") == before


def test_a_lower_length_limit_in_the_last_epoch_starts_that_epoch_again(run):
    overrides = {"data.max_length": 3, "train": {"max_epochs": 2, "log_every": 99}}
    assert tfengine.train(run, None, overrides).reason == "max_epochs"
    short = sum(len(source.split()) <= 3 for source, _ in runs.pairs(40))
    assert (runs.log(run)[-1]["epoch"], runs.log(run)[-1]["examples"]) == (2, short)


def test_changed_batching_starts_a_new_epoch(run, messages):
    tfengine.train(run, None, {"batching.size": 40, "train.max_steps": 13})
    last = runs.log(run)[-1]
    assert (last["epoch"], last["examples"]) == (3, 40)
    assert any("new epoch" in message for message in messages)


def test_a_failing_scorer_stops_the_run_with_its_own_traceback(tmp_path, monkeypatch):
    def broken(*arguments):
        raise ZeroDivisionError

    monkeypatch.setattr(Evaluator, "__call__", broken)
    with pytest.raises(ZeroDivisionError) as caught:
        tfengine.train(tmp_path / "run", runs.config(tmp_path))
    assert caught.traceback[-1].name == "broken"
    assert not (tmp_path / "run/finished.json").exists()


def test_a_config_that_is_cut_at_a_lines_end_changes_nothing(run, tmp_path):
    whole = (run / "config.yaml").read_text()
    (run / "config.yaml").write_text(whole[: whole.index("\ntrain:") + 1])
    before = runs.contents(run)
    with pytest.raises(UsageError, match=r"cut short.*train.max_steps, train.log_every"):
        tfengine.train(run)
    assert runs.contents(run) == before
    (tmp_path / "first.yaml").write_text(whole)
    assert tfengine.train(run, tmp_path / "first.yaml").step == 12
    assert (run / "config.yaml").read_text() == whole
