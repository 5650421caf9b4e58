from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import tfengine
from tests.support import runs
from tests.support.steps import batch_of, prepared, tensors_of
from tfengine import UsageError
from tfengine.builders.train_step import build_train_step
from tfengine.runtime.devices import strategy_for
from tfengine.training.regimens import Alternating, SameBatch

pytestmark = pytest.mark.usefixtures("trusted_model")


def two_tasks(folder, regimen, **second):
    """Translation, and telling long sentences from short with a head on the same encoder."""
    options = runs.config(folder, regimen=regimen)
    first = {section: options.pop(section) for section in ("data", "batching")}
    rows = [(text, "long" if len(text) > 12 else "short") for text, _ in runs.pairs(30, seed=4)]
    files = runs.write_pairs(folder, "sizes", rows)
    split = {"text": files["source"], "label": files["target"]}
    head = {"head": runs.own_model("Pooled"), "data": {"train": split, "dev": split}}
    return options | {"tasks": {"shout": first, "size": head | {"batching": {"size": 4}} | second}}


def test_rounds_multiply_each_tasks_batches():
    assert SameBatch({"a": 1, "b": 3}, rounds=2).draw(1, 0) == {"a": 2, "b": 6}


def test_draws_follow_the_weights_within_and_across_rounds():
    regimen, drawn = Alternating({"a": 1, "b": 2}, {"a": 3, "b": 1}, rounds=2), Counter()
    for step in range(2000):
        draw = regimen.draw(1, step)
        assert draw.get("a", 0) + draw.get("b", 0) // 2 == 2
        drawn.update(draw)
    assert {task: drawn[task] / 2000 for task in "ab"} == pytest.approx(
        {"a": 1.5, "b": 1}, rel=0.06
    )


@pytest.mark.parametrize(
    "regimen", ["same_batch", {"type": "alternating", "weights": [2, 1]}, "serial"]
)
def test_crashes_change_nothing_under_any_regimen(tmp_path, regimen):
    options = two_tasks(tmp_path, regimen)
    options["train"]["max_steps"] = 16
    tfengine.train(tmp_path / "alone", options)
    runs.train_with_crashes(tmp_path / "run", options, [9, 6])
    runs.assert_same_run(tmp_path / "run", tmp_path / "alone")
    assert {task for each in runs.log(tmp_path / "run") for task in each["tasks"]} == {
        "shout",
        "size",
    }


def test_tasks_are_divided_by_their_own_counts_and_then_weighed(tmp_path):
    ready = prepared(tmp_path, two_tasks(tmp_path, "same_batch", weight=0.25))
    train_step = build_train_step(ready.builder, strategy_for("/CPU:0"))
    work = {task: [batch_of(each.train, range(5))] for task, each in ready.datasets.items()}
    both, first, second = (
        train_step.trial({task: work[task] for task in tasks}, 1)
        for tasks in (work, ["shout"], ["size"])
    )
    np.testing.assert_allclose(
        both.gradient.flat, first.gradient.flat + second.gradient.flat, atol=1e-7
    )
    assert second.loss == pytest.approx(0.25 * second.metrics["size"].means()["objective"])
    reached = [accumulator.reached for accumulator in train_step.accumulators.values()]
    assert reached[0] & reached[1] == {"model/encoder/_weights/0"}


def test_a_backward_pass_for_each_task_equals_one_for_their_sum(tmp_path):
    options = two_tasks(tmp_path, "same_batch") | {"model": runs.own_model("Bigram", dropout=0.0)}
    ready = prepared(tmp_path, options)
    train_step = build_train_step(ready.builder, strategy_for("/CPU:0"))
    work = {task: [batch_of(each.train, range(5))] for task, each in ready.datasets.items()}
    with tf.GradientTape() as tape:
        totals = [
            train_step.tasks[task]
            .objective(train_step.network.models[task], tensors_of(given), True)
            .loss
            for task, (given,) in work.items()
        ]
        loss = sum(total.sum / total.count for total in totals)
    joint = {
        n: tf.convert_to_tensor(g)
        for n, g in tape.gradient(loss, train_step.optimizer.weights).items()
    }
    runs.assert_close(
        train_step.optimizer.packing.by_weight(train_step.trial(work, 1).gradient), joint, 1e-6
    )


def test_serial_tasks_take_turns_and_an_idle_head_stays_still(tmp_path):
    run, options = tmp_path / "run", two_tasks(tmp_path, "serial", max_epochs=1)
    options["tasks"]["shout"]["max_steps"] = 6
    options["train"] = {"keep": 99}
    result = tfengine.train(run, options)
    assert [(each["step"], each["task"]) for each in runs.log(run)] == [(6, "shout"), (14, "size")]
    assert (result.reason, result.best["metric"]) == ("max_epochs", "accuracy")
    assert {each["data"] for step, each in runs.scores(run).items() if step > 6} == {"size"}
    assert tfengine.evaluate(run, task="shout")["step"] == 6
    start, handover, end = (runs.variables(run / f"checkpoints/{s}", "model/") for s in (4, 6, 14))
    for name in start:
        assert np.array_equal(start[name], handover[name]) == ("_heads/size" in name)
        assert np.array_equal(handover[name], end[name]) == (
            "_heads" not in name and "encoder" not in name
        )


def test_built_in_heads_share_the_encoder_and_every_command_takes_a_task(tmp_path):
    run, options = tmp_path / "run", two_tasks(tmp_path, "same_batch", head="classifier")
    tfengine.train(run, options | {"model": runs.TRANSFORMER}, {"train.max_steps": 4})
    heads = {name.split("/")[3] for name in runs.last_variables(run, "model/_heads/size")}
    assert heads == {"readout"}
    (watched,) = tfengine.watch(run, task="size")
    assert watched["metrics"] == runs.scores(run)[4]["others"]["size"]["metrics"]
    assert tfengine.predict(run, ["ant"], task="size")[0]["label"] in ("long", "short")
    runs.assert_export_answers_alike(
        run, tfengine.export(run, tmp_path / "e", task="size"), task="size"
    )
    with pytest.raises(UsageError, match="did you mean size"):
        tfengine.predict(run, ["ant"], task="sise")


def test_tasks_without_heads_share_the_model_and_a_vocabulary_of_all_their_data(tmp_path):
    split = runs.write_pairs(tmp_path, "other", [("yak", "YAK")] * 3)
    options = two_tasks(tmp_path, "same_batch", head=None, data={"train": split}, batches=2)
    tfengine.train(tmp_path / "run", options, {"train.max_steps": 3})
    assert {"ant", "yak"} <= set((tmp_path / "run/vocabulary/shared.txt").read_text().split())
    assert not runs.last_variables(tmp_path / "run", "model/_heads")
    (record,) = runs.log(tmp_path / "run")
    assert record["tasks"]["size"]["examples"] == 18
    assert record["examples"] == 18 + record["tasks"]["shout"]["examples"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"regimen.weights": [1]}, "one weight for each of shout, size"),
        ({"tasks": {}}, "tasks: .*at least 1"),
        ({"tasks.size.max_steps": 3}, "need regimen.type: serial"),
        ({"tasks.size.head": None}, "other fields than the first task"),
        ({"tasks.size.data.tokenizer": "characters"}, "share that vocabulary"),
        ({"batching.size": 3}, "belongs under each task"),
    ],
)
def test_tasks_that_do_not_fit_together_are_refused(tmp_path, overrides, message):
    with pytest.raises(UsageError, match=message):
        tfengine.train(tmp_path / "run", two_tasks(tmp_path, "alternating"), overrides)


def test_the_rate_falls_by_epoch_down_to_its_floor(tmp_path):
    schedule = {"type": "plateau", "every_epochs": 1, "first_epoch": 2, "min_learning_rate": 0.01}
    options = runs.config(tmp_path, schedule=schedule, train={"max_epochs": 5, "log_every": 7})
    tfengine.train(tmp_path / "run", options)
    rates = [each["learning_rate"] for each in runs.log(tmp_path / "run")]
    assert rates == [0.05, 0.05, 0.025, 0.0125, 0.01]
