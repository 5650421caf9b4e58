import concurrent.futures
import gc
import os
import shutil
import threading
from pathlib import Path

import pytest

import tfengine
from tests.support import runs
from tfengine import RunError, UsageError
from tfengine.storage.run_directory import RunDirectory

pytestmark = pytest.mark.usefixtures("trusted_model")


def outputs(ledger):
    return {each["step"]: each.get("skipped", "metrics" in each) for each in ledger}


def test_a_late_watcher_scores_everything_in_order_as_the_supervisor_did(run):
    ledger = tfengine.watch(run)
    assert [each["step"] for each in ledger] == [4, 8, 12]
    assert {each["step"]: each["metrics"] for each in ledger} == {
        step: each["metrics"] for step, each in runs.scores(run).items()
    }
    best = run / "checkpoints" / str(runs.record(run / "best.json")["step"])
    runs.assert_close(runs.variables(run / "watchers/dev/best"), runs.variables(best))


def test_a_slow_watcher_that_started_first_misses_nothing(tmp_path):
    run, trained = tmp_path / "run", threading.Event()
    options = runs.config(tmp_path, train={"max_steps": 12, "save_every": 1, "keep": 1})
    with concurrent.futures.ThreadPoolExecutor() as pool:
        watching = pool.submit(
            tfengine.watch, run, timeout_seconds=120, report_loss=lambda *_: trained.wait()
        )
        while not RunDirectory(run).live_watchers():
            assert not concurrent.futures.wait([watching], 0.01).done
        try:
            tfengine.train(run, options)
        finally:
            trained.set()
        assert outputs(watching.result()) == dict.fromkeys(range(1, 13), True)


def test_a_restart_repeats_nothing_and_records_what_was_pruned_meanwhile(run):
    tfengine.watch(run, once=True)
    with (run / "watchers/dev/ledger.jsonl").open("a") as file:
        file.write('{"step": 16, "met')
    tfengine.train(run, None, {"train.max_steps": 24, "train.keep": 1})
    ledger = tfengine.watch(run, once=True)
    assert [each["step"] for each in ledger] == [4, 8, 12, 16, 20, 24]
    assert outputs(ledger)[16] == "missed" and outputs(ledger)[24] is True


def test_polls_that_see_0_5_5_and_9_score_only_5_and_9(tmp_path):
    source, run = tmp_path / "source", tmp_path / "run"
    overrides = {"train.max_steps": 9, "train.save_every": 5, "eval": {"at_start": True}}
    tfengine.train(source, runs.config(tmp_path), overrides | {"eval.metrics": "loss"})
    shutil.copytree(source, run, ignore=shutil.ignore_patterns("[59]", "finished.json"))
    scored = []
    for step in (0, 5, 5, 9):
        shutil.copytree(
            source / f"checkpoints/{step}", run / f"checkpoints/{step}", dirs_exist_ok=True
        )
        tfengine.watch(run, once=True, latest_only=True, report_loss=lambda s, _: scored.append(s))
    assert scored == [5, 9]


def test_latest_only_records_what_it_passes_over(run):
    ledger = tfengine.watch(run, latest_only=True)
    assert outputs(ledger) == {4: "latest_only", 8: "latest_only", 12: True}
    assert outputs(tfengine.watch(run, once=True)) == {4: True, 8: True, 12: True}


def test_a_marker_does_not_count_while_a_trainer_may_be_extending_the_run(run):
    with RunDirectory(run).owning(), pytest.raises(RunError, match="Timed out"):
        tfengine.watch(run, timeout_seconds=0)


def test_a_watcher_says_what_it_waits_for_and_times_out(run, tmp_path, messages):
    (run / "finished.json").unlink()
    for folder, awaited in [(tmp_path / "nothing", "first"), (run, "next")]:
        with pytest.raises(RunError, match=f"waiting for the {awaited} checkpoint.*--timeout_secs"):
            tfengine.watch(folder, timeout_seconds=0.2)
        assert messages[-1].startswith(f"Waiting for the {awaited} checkpoint in {folder}")


def test_a_watcher_told_to_stop_polls_once_more(run):
    (run / "finished.json").unlink()
    done = []
    ledger = tfengine.watch(run, should_stop=lambda: True, report_done=lambda: done.append(1))
    assert len(ledger) == 3 and done == [1]


def test_each_name_keeps_its_own_data_and_best(run, tmp_path):
    other = {"data.dev": runs.write_pairs(tmp_path, "other", [("ant", "HEN HEN HEN GNU")] * 3)}
    tfengine.watch(run)
    for change, key in [(other, "data.dev"), ({"decode.beam_size": 2}, "decode.beam_size")]:
        with pytest.raises(UsageError, match=f"another {key}.*--name"):
            tfengine.watch(run, change)
    ledger = tfengine.watch(run, other, name="other")
    best = min(ledger, key=lambda each: each["metrics"]["loss"])
    assert best["examples"] == 3
    assert tfengine.evaluate(run, checkpoint=run / "watchers/other/best")["step"] == best["step"]


def test_one_name_has_one_live_watcher(run):
    with RunDirectory(run).watcher("dev").owning(), pytest.raises(UsageError, match="already"):
        tfengine.watch(run)


def test_a_damaged_checkpoint_gets_an_error_line_and_the_rest_are_scored(run):
    (run / "checkpoints/8/variables.index").write_bytes(b"")
    ledger = tfengine.watch(run)
    assert outputs(ledger) == {4: True, 8: False, 12: True} and "damaged" in ledger[1]["error"]


def test_a_watcher_follows_a_run_that_went_back(run):
    tfengine.watch(run)
    tfengine.train(run, None, {"optimizer.learning_rate": 1e-4}, resume_from=4)
    assert [each["metrics"] for each in tfengine.watch(run)] == [
        runs.scores(run)[step]["metrics"] for step in (4, 8, 12)
    ]
    assert [each["step"] for each in runs.lines(run / "watchers/dev/set_aside/1/ledger.jsonl")] == [
        8,
        12,
    ]


def test_scoring_one_checkpoint_stores_nothing(run, finished_run):
    assert tfengine.evaluate(run, checkpoint=8) == runs.scores(run)[8]
    assert runs.contents(run) == runs.contents(finished_run)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="reads Linux's process table")
@pytest.mark.slow
def test_two_hundred_evaluations_hold_no_more_memory_threads_or_files(tmp_path):
    options = runs.config(tmp_path, train={"max_steps": 200, "keep": 200}, schedule="linear")
    options["eval"] = {"every": 1, "metrics": ["bleu", "loss"]}
    for verb in (lambda **o: tfengine.train(config=options, **o), tfengine.watch):
        usage = {}

        def measure(step, loss, usage=usage):
            if step in (50, 199):
                gc.collect()
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                counts = [len(list(Path(f"/proc/self/{n}").iterdir())) for n in ("task", "fd")]
                usage[step] = (pages * os.sysconf("SC_PAGESIZE") / 2**20, *counts)

        verb(model_dir=tmp_path / "run", report_loss=measure)
        megabytes, threads, files = (
            late - early for early, late in zip(*usage.values(), strict=True)
        )
        # The trainer may be in the middle of a save, with a file or two open.
        assert megabytes < 20 and threads <= 0 and files <= 3
