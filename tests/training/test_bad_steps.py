"""Steps that are not finite, and batches that do not fit."""

import types

import numpy as np
import pytest
import tensorflow as tf

import tfengine
from tests.support import runs
from tfengine.runtime.out_of_memory import BatchSplitter
from tfengine.training.accumulator import GradientAccumulator

POISON = (" ".join(["gnu"] * 9), "GNU")


def poisoned(folder, rows, **train):
    train = {"log_every": 1, "max_steps": 40} | train
    options = runs.config(folder, model=runs.own_model("Poisoned"), train=train)
    options["data"] = {"train": runs.write_pairs(folder, "bad", rows), "tokenizer": "words"}
    options["batching"] = {"size": 2, "shuffle": False}
    return options


def test_a_nan_changes_nothing_and_its_dump_reproduces_it(tmp_path, cli, capsys):
    run, rows = tmp_path / "run", [*runs.pairs(5), POISON, *runs.pairs(200, seed=3)]
    tfengine.train(run, poisoned(tmp_path, rows, max_steps=4, save_every=1))
    before, skipped, after = (runs.variables(run / f"checkpoints/{step}") for step in (2, 3, 4))
    runs.assert_close(before, skipped)
    runs.assert_close(before, runs.variables(run / "nonfinite/3"))
    assert all(np.isfinite(value).all() for value in after.values())
    assert [each["nonfinite_steps"] for each in runs.log(run)] == [0, 0, 1, 0]
    assert f"bad.source:6: source: {POISON[0]}" in (run / "nonfinite/3/batch.txt").read_text()

    (tmp_path / "bad.source").unlink()
    assert cli("train", "--model_dir", run, "--replay", 3) == 0
    report = capsys.readouterr().out
    assert "loss nan" in report and "bad.source:6" in report and "bad.source:5" not in report


def test_too_many_stop_the_run_and_the_dumps_are_capped(tmp_path):
    run, rows = tmp_path / "run", [*runs.pairs(4), *[POISON] * 40]
    with pytest.raises(tfengine.RunError, match=r"(?s)Stopped at step 6.*--replay 4"):
        tfengine.train(run, poisoned(tmp_path, rows, max_nonfinite=3, max_dumps=2, save_every=2))
    assert sorted(path.name for path in (run / "nonfinite").iterdir()) == ["3", "4"]
    assert runs.steps(run) == [2, 4] and not (run / "finished.json").exists()

    rows = [*runs.pairs(6), *[POISON] * 40]
    with pytest.raises(tfengine.RunError, match="--replay 4"):
        tfengine.train(tmp_path / "again", poisoned(tmp_path, rows, max_nonfinite=0))
    with pytest.raises(tfengine.RunError, match="--replay 1"):
        tfengine.train(tmp_path / "again", poisoned(tmp_path, rows[::-1], max_nonfinite=0))
    assert [path.name for path in (tmp_path / "again/nonfinite").iterdir()] == ["1"]


def test_weights_that_overflow_are_never_saved(tmp_path):
    optimizer = {"type": "adamw", "learning_rate": 1e30, "weight_decay": 1e30}
    options = runs.config(tmp_path, optimizer=optimizer, train={"save_every": 1, "max_steps": 9})
    with pytest.raises(tfengine.RunError, match="not finite, so nothing was saved"):
        tfengine.train(tmp_path / "run", options)
    assert runs.steps(tmp_path / "run") == []


def test_a_batch_that_does_not_fit_is_split_into_the_same_update(tmp_path):
    for name, rows in [("roomy", 99), ("tight", 2)]:
        options = runs.config(tmp_path, model=runs.own_model("Greedy", rows=rows), optimizer="sgd")
        tfengine.train(tmp_path / name, options, {"eval.metrics": ["loss", "chrf"]})
    roomy, tight = tmp_path / "roomy", tmp_path / "tight"
    runs.assert_close(runs.last_variables(tight), runs.last_variables(roomy), 1e-6)
    assert runs.log(tight) == [pytest.approx(each, rel=1e-5) for each in runs.log(roomy)]
    assert runs.scores(tight)[12]["examples"] == 10
    assert runs.scores(tight)[12]["metrics"] == pytest.approx(runs.scores(roomy)[12]["metrics"])


def test_an_example_that_fits_nowhere_is_named():
    def exhausted(indices):
        if 5 in indices:
            raise tf.errors.ResourceExhaustedError(None, None, "")

    corpus = types.SimpleNamespace(positions=len, place=lambda index: f"line {index}")
    with pytest.raises(tfengine.RunError, match=r"line 5 does not fit.*data\.max_length"):
        list(BatchSplitter()(exhausted, np.arange(8), corpus))


def test_a_skipped_update_is_computed_once(tmp_path, monkeypatch, trusted_model):
    seeds, accumulate = [], GradientAccumulator.accumulate

    def noting(self, batch, seed, loss_scale):
        seeds.append(seed)
        accumulate(self, batch, seed, loss_scale)

    monkeypatch.setattr(GradientAccumulator, "accumulate", noting)
    rows = [*runs.pairs(3), POISON, *runs.pairs(4)]
    tfengine.train(tmp_path / "run", poisoned(tmp_path, rows, max_steps=3))
    assert [each["nonfinite_steps"] for each in runs.log(tmp_path / "run")] == [0, 1, 0]
    assert len(seeds) == 3
