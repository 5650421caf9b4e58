import subprocess
import sys

import pytest
import tensorflow as tf

import tfengine
from tests.support import runs
from tfengine import RunError, UsageError

WRITER = """
import pathlib, sys, time
epoch = int(sys.argv[sys.argv.index("--epoch") + 1])
if epoch and "fail" in sys.argv:
    sys.exit(3)
if epoch and "hang" in sys.argv:
    time.sleep(600)
for field in ("source", "target"):
    pathlib.Path(f"train.{field}").write_text("ant bee\\n" * (12 + epoch))
"""


def regenerating(folder, *words, wait=True):
    (folder / "write.py").write_text(WRITER)
    options = runs.config(folder, train={"max_epochs": 3, "log_every": 1, "save_every": 1})
    command = [sys.executable, "write.py", *words]
    options["data"]["regenerate"] = {"command": command, "folder": folder, "wait": wait}
    return options


def examples_by_epoch(run):
    log = runs.log(run)
    return [sum(each["examples"] for each in log if each["epoch"] == epoch) for epoch in (1, 2, 3)]


@pytest.mark.slow
def test_each_epoch_reads_what_the_command_wrote_even_across_crashes(tmp_path):
    options = regenerating(tmp_path)
    tfengine.train(tmp_path / "alone", options)
    assert examples_by_epoch(tmp_path / "alone") == [12, 13, 14]
    runs.train_with_crashes(tmp_path / "run", options, [3, 2])
    runs.assert_same_run(tmp_path / "run", tmp_path / "alone")


def test_a_slow_command_leaves_the_old_data_in_use(tmp_path, messages):
    tfengine.train(tmp_path / "run", regenerating(tmp_path, "hang", wait=False))
    assert examples_by_epoch(tmp_path / "run") == [12, 12, 12]
    assert sum("still running" in message for message in messages) == 2


def test_a_failing_command_stops_the_run(tmp_path):
    with pytest.raises(RunError, match=r"data\.regenerate.*--epoch 1` ended with status 3"):
        tfengine.train(tmp_path / "run", regenerating(tmp_path, "fail"))


TRAINER = """
import sys
from tfengine.data.readers.regeneration import RegenerateOptions, Regenerator
regenerator = Regenerator(RegenerateOptions(command=sys.argv[1:]), "data.regenerate")
regenerator.start(1)
print("begun", file=sys.stderr)
sys.stdin.readline()
regenerator.close()
"""


@pytest.mark.parametrize("is_killed", [True, False], ids=["killed", "finished"])
@pytest.mark.parametrize("launcher", [[], ["timeout", "100"]], ids=["plain", "in its own group"])
def test_a_command_and_its_children_end_with_the_trainer(is_killed, launcher):
    command = [*launcher, "sh", "-c", "(trap '' TERM; echo begun; sleep 100) & wait"]
    pipes = dict.fromkeys(["stdin", "stderr"], subprocess.PIPE)
    words = [sys.executable, "-c", TRAINER, *command]
    with subprocess.Popen(words, cwd=runs.ROOT, text=True, **pipes) as trainer:
        assert trainer.stderr.readline().startswith("begun") and trainer.stderr.readline()
        if is_killed:
            trainer.kill()
        # The pipe ends only when every process that has inherited it is gone.
        assert trainer.communicate(timeout=30)[1] == ""


def test_files_that_changed_in_mid_epoch_start_that_epoch_again(tmp_path, messages):
    run, options = tmp_path / "run", runs.config(tmp_path, train={"max_steps": 2, "log_every": 1})
    tfengine.train(run, options, {"data.regenerate": True})
    runs.write_pairs(tmp_path, "train", runs.pairs(5))
    tfengine.train(run, None, {"train.max_steps": 3})
    assert (runs.log(run)[-1]["epoch"], runs.log(run)[-1]["examples"]) == (1, 5)
    assert any("starts again" in message for message in messages)


def counting(batches=-1):
    def example(number):
        ids = tf.range(1, 2 + number % 4)
        return {"source": ids, "target": tf.strings.as_string(ids[::-1] + number % 3)}

    return tf.data.Dataset.counter().map(example).padded_batch(5).take(batches)


def test_a_stream_is_cut_into_epochs_and_resumes_where_it_was(tmp_path):
    options = runs.config(tmp_path, train={"max_epochs": 3, "log_every": 1, "save_every": 1})
    options["data"]["train"] = {"stream": counting(), "batches_per_epoch": 4}
    tfengine.train(tmp_path / "alone", options)
    log = runs.log(tmp_path / "alone")
    assert [each["epoch"] for each in log] == [1] * 4 + [2] * 4 + [3] * 4
    lengths = [2 + number % 4 for number in range(60)]
    assert [each["target_tokens"] for each in log] == [
        sum(lengths[n : n + 5]) for n in range(0, 60, 5)
    ]
    runs.train_with_crashes(tmp_path / "run", options, [7])
    runs.assert_same_run(tmp_path / "run", tmp_path / "alone")


def test_zero_is_padding_among_ids_and_a_class_among_tags(tmp_path):
    batch = {"text": [[17, 5, 9], [5, 0, 0]], "tags": [[1, 0, 0], [0, 0, 0]]}
    stream = {"stream": tf.data.Dataset.from_tensors(batch).repeat(), "batches_per_epoch": 1}
    model = runs.TRANSFORMER | {"type": "tagger"}
    tfengine.train(tmp_path, {"model": model, "data": {"train": stream}}, ["train.max_steps=1"])
    assert runs.log(tmp_path)[0]["target_tokens"] == 4
    assert runs.record(tmp_path / "vocabulary/tags.json") == ["0", "1"]


def test_a_stream_that_ends_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"must be endless: add \.repeat\(\)"):
        tfengine.train(tmp_path / "run", runs.config(tmp_path), {"data.train": counting(3)})
