"""Each fault gets a message with the cause and the way out, and harms nothing stored."""

import errno
import itertools
import json
import os
import re
import shutil
import threading
from pathlib import Path

import pytest

import tfengine
from tests.support import runs
from tfengine import RunError, UsageError
from tfengine.storage import tensors
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.checkpointer import Checkpointer

pytestmark = pytest.mark.usefixtures("trusted_model")

EXTENDED = {"train.max_steps": 16}
FILE_OPERATIONS = [
    (os, "fsync"),
    (Path, "mkdir"),
    (Path, "replace"),
    (Path, "write_text"),
    (tensors, "write_tensors"),
]


def refused(run, cause, overrides=EXTENDED, **options):
    before = runs.contents(run)
    with pytest.raises(UsageError, match=cause):
        tfengine.train(run, None, overrides, **options)
    assert runs.contents(run) == before


@pytest.mark.parametrize("failure", ["full disk", "kill"])
def test_a_failure_at_each_file_operation_of_a_commit(finished_run, tmp_path, failure):
    """Each start resumes from the failure before, and fails one operation later."""
    run, options, failed = tmp_path / "run", runs.config(tmp_path), []
    with pytest.raises(runs.Crash):
        tfengine.train(run, options, should_stop=runs.crash_after(5))
    first = runs.contents(run / "checkpoints/4")
    for position in itertools.count():
        with pytest.MonkeyPatch.context() as patch:
            failed += [fail_in_commit(patch, position, failure)]
            try:
                tfengine.train(run, options)
                break
            except RunError as error:
                assert re.search(f"{run}.*No space left.*Free some space", str(error))
            except runs.Crash:
                pass
        assert runs.contents(run / "checkpoints/4") == first
    runs.assert_same_run(run, finished_run)
    assert not list(run.rglob("*.incomplete"))
    assert {name for names in failed for name in names} == {name for _, name in FILE_OPERATIONS}


def fail_in_commit(patch, position, failure):
    """Fails that file operation of the next commit. A kill also prevents all tidying up."""
    calls, failed, commit = itertools.count(), [], Checkpointer.save

    def failing(name, operation):
        def fail_or_do(*arguments, **options):
            if threading.current_thread() is threading.main_thread() and next(calls) == position:
                failed.append(name)
                if failure == "kill":
                    patch.setattr("tfengine.storage.atomic._discard", lambda path: None)
                    raise runs.Crash
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return operation(*arguments, **options)

        return fail_or_do

    def first_commit(*arguments):
        patch.setattr(Checkpointer, "save", commit)
        with pytest.MonkeyPatch.context() as during:
            for owner, name in FILE_OPERATIONS:
                during.setattr(owner, name, failing(name, getattr(owner, name)))
            commit(*arguments)

    patch.setattr(Checkpointer, "save", first_commit)
    return failed


def test_a_write_that_the_system_refuses_leaves_a_run_to_resume(run):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    before = runs.contents(run / "checkpoints")
    arguments = ["--model_dir", run, "--set", "train.max_steps=16"]
    process = runs.start("train", *arguments, preexec_fn=lambda: exec(limit))
    errors = process.communicate()[1]
    assert process.returncode == 1 and "Traceback" not in errors
    assert f"{run}/checkpoints/16: File too large" in errors
    assert runs.contents(run / "checkpoints") == before
    assert tfengine.train(run).step == 16


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("file", ["state.json", "variables.index", "variables.data-*"])
@pytest.mark.parametrize("damage", [flip_a_bit, Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_damaged_checkpoint_is_named_with_the_way_back(run, file, damage):
    damage(*(run / "checkpoints/12").glob(file))
    refused(run, r"(?s)checkpoints/12.* is damaged.*--resume_from 8")


def test_a_finished_run_and_its_readers_notice_damage_too(run):
    next((run / "checkpoints/12").glob("variables.data-*")).write_bytes(b"")
    refused(run, "--resume_from 8", overrides={})
    with pytest.raises(UsageError, match="--checkpoint among 4, 8, 12"):
        tfengine.predict(run, ["ant"], checkpoint=12)
    assert "error" in tfengine.watch(run)[-1]
    tfengine.train(run, resume_from=8)
    assert ["metrics" in record for record in tfengine.watch(run)] == [True] * 3


def test_the_way_back_from_a_damaged_checkpoint_works(run, finished_run):
    flip_a_bit(run / "checkpoints/12/state.json")
    tfengine.train(run, resume_from=8)
    runs.assert_same_run(run, finished_run)


def test_a_second_trainer_is_refused(run):
    with RunDirectory(run).owning():
        refused(run, "Another trainer")


@pytest.mark.parametrize("split", ["train", "dev"])
def test_changed_data_is_refused_and_moved_data_is_not(run, tmp_path, split):
    rows = runs.pairs(40) if split == "train" else runs.pairs(10, seed=1)
    swapped = runs.write_pairs(tmp_path, "swapped", [rows[1], rows[0], *rows[2:]])
    refused(run, f"data.{split} .*swapped.* has changed", EXTENDED | {f"data.{split}": swapped})
    moved = {f"data.{split}": runs.write_pairs(tmp_path, "moved", rows)}
    assert tfengine.train(run, None, EXTENDED | moved).step == 16


def test_two_swapped_vocabulary_entries_are_refused(run, tmp_path):
    path = run / "vocabulary/shared.txt"
    first, second, *rest = path.read_text().splitlines()
    (tmp_path / "own.txt").write_text("\n".join([second, first, *rest]))
    refused(run, "own.txt is not the one", {"data.tokenizer.vocabulary": tmp_path / "own.txt"})
    shutil.copy(tmp_path / "own.txt", path)
    refused(run, "vocabulary/shared.txt is not the one")
    with pytest.raises(UsageError, match=r"vocabulary/shared\.txt"):
        tfengine.predict(run, ["ant"])


@pytest.mark.parametrize("file", ["metadata.json", "checkpoints/12/state.json"])
def test_a_newer_format_is_refused_by_every_command(run, tmp_path, file):
    (run / file).write_text(json.dumps(runs.record(run / file) | {"format_version": 99}))
    refused(run, "format version 99.*Upgrade")
    for verb, arguments in [("evaluate", []), ("predict", [["a"]]), ("export", [tmp_path / "e"])]:
        with pytest.raises(UsageError, match="format version 99"):
            getattr(tfengine, verb)(run, *arguments, checkpoint=12)


def test_a_stored_config_may_lack_an_option_but_not_have_an_unknown_one(run):
    metadata = runs.record(run / "metadata.json")
    del metadata["config"]["train"]["xla_shapes"]
    (run / "metadata.json").write_text(json.dumps(metadata))
    before = runs.contents(run)
    assert tfengine.train(run).step == 12
    assert runs.contents(run) == before
    metadata["config"]["train"]["yet_to_come"] = 1
    (run / "metadata.json").write_text(json.dumps(metadata))
    refused(run, r"train\.yet_to_come\. Upgrade")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("seed", 2),
        ("model.options.width", 4),
        ("optimizer.type", "adamw"),
        ("data.tokenizer.type", "characters"),
        ("data.first", 5),
        ("eval.ties_win", True),
        ("init_from", "elsewhere"),
        ("eval.metrics", ["bleu", "loss"]),
    ],
)
def test_a_change_of_meaning_is_refused_by_its_key(run, key, value):
    refused(run, f"^{key} is ", {key: value})


def test_a_run_without_its_checkpoints_never_starts_again_from_nothing(run):
    shutil.rmtree(run / "checkpoints")
    refused(run, "has been trained, but")


def test_going_back_to_a_missing_step_lists_the_others(run):
    refused(run, "It has 4, 8, 12", resume_from=5)


def test_other_peoples_files_and_object_stores_are_refused(tmp_path):
    path = runs.config_file(tmp_path)
    with pytest.raises(UsageError, match="not a tfengine run"):
        tfengine.train(tmp_path, path)
    with pytest.raises(UsageError, match="object store"):
        tfengine.train("gs://bucket/run", path)


def test_a_run_can_be_moved_to_an_awkward_path(run, tmp_path):
    moved = run.rename(tmp_path / "it's [a] run*")
    assert tfengine.train(moved, None, EXTENDED).step == 16
    exported = tfengine.export(moved, moved / "export [1]")
    # TensorFlow's own loader takes such a path for a glob.
    runs.assert_export_answers_alike(moved, exported.rename(tmp_path / "plain"))
