import threading

import numpy as np
import pytest

from tfengine import UsageError
from tfengine.storage import locks, records
from tfengine.storage.retention import Retention
from tfengine.storage.run_directory import RunDirectory


@pytest.fixture
def stored(tmp_path):
    run, lineage = RunDirectory(tmp_path), {}
    for step in range(1, 7):
        lineage = run.checkpoints.commit(step, {"model/w": np.float32(step)}, {}, lineage).lineage
    return run


def prune(run, pinned=()):
    Retention(run, keep=1).prune(run.checkpoints.lineage(), set(pinned))
    return run.checkpoints.steps()


def test_a_checkpoint_stays_while_it_is_read(stored):
    with stored.checkpoints.reading(2) as checkpoint:
        assert prune(stored, pinned=[4]) == [2, 4, 6]
        assert checkpoint.read() == {"model/w": 2}
    assert prune(stored) == [6]


def test_only_a_live_watcher_pins_what_it_has_yet_to_score(stored, messages):
    watcher = stored.watcher("slow")
    with watcher.owning():
        watcher.record({"step": 2, "checkpoint": stored.checkpoints.lineage()[2]})
        assert prune(stored) == [1, 3, 4, 5, 6]
    assert "'slow' is 5 checkpoints behind" in messages[0]
    assert prune(stored) == [6]


def test_a_watcher_of_a_newer_format_pins_everything(stored):
    watcher = stored.watcher("newer")
    with watcher.owning():
        records.write_record(watcher.settings_file, {"format_version": 99})
        watcher.record({"of another shape": 2})
        assert prune(stored) == [1, 2, 3, 4, 5, 6]
        with pytest.raises(UsageError, match="format version 99"):
            watcher.ledger()


def test_a_starting_watcher_outwaits_a_probe(stored):
    watcher = stored.watcher("dev")
    with watcher.owning():
        pass
    probe = locks.shared(watcher.path / "watcher.lock")
    probe.__enter__()
    threading.Timer(0.1, probe.__exit__, [None, None, None]).start()
    with watcher.owning():
        assert watcher.is_live()


def test_a_torn_last_line_is_ignored_and_cut_and_other_damage_is_an_error(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text('{"step": 1}\n{"st')
    assert records.read_log(path) == [{"step": 1}]
    records.LogWriter(path).append({"step": 2, "loss": float("nan")})
    assert records.read_log(path) == [{"step": 1}, {"step": 2, "loss": None}]
    path.write_text('{"st\n{"step": 2}\n')
    with pytest.raises(UsageError, match=r"log\.jsonl:1 is damaged"):
        records.read_log(path)
