"""Worker processes on loopback, against one process on the same batches."""

import contextlib
import json
import os
import socket

import pytest

import tfengine
from tests.support import runs

TOLERANCE = 1e-5


def run_workers(run, config, *arguments, each=({}, {})):
    """Returns each one's exit status and messages."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in each]
        addresses = [f"127.0.0.1:{one.getsockname()[1]}" for one in sockets]
    workers = []
    for index, variables in enumerate(each):
        cluster = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        environment = os.environ | variables | {"TF_CONFIG": json.dumps(cluster)}
        words = "--model_dir", run, "--config", config, "--device", "cpu", *arguments
        workers.append(runs.start("train", *words, env=environment))
    try:
        messages = [worker.communicate(timeout=300)[1] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    return [worker.returncode for worker in workers], messages


def uneven_config(folder):
    """Seven batches an epoch, one of a single example. Every score but the first is a miss."""
    train = runs.write_pairs(folder, "uneven", runs.pairs(37))
    dev = runs.write_pairs(folder, "never", [("ant", "ant bee cat dog eel fox gnu hen")])
    options = runs.config(
        folder,
        model=runs.own_model("Mortal"),
        schedule={"type": "plateau", "patience": 1, "reload_best": True, "max_decays": 9},
        train={"max_steps": 16, "save_every": 4, "log_every": 3, "read_every": 2},
        eval={"every": 4, "metrics": ["loss"], "traces": 0},
        data={"train": train, "dev": dev, "tokenizer": "words"},
    )
    path = folder / "uneven.yaml"
    path.write_text(json.dumps(options))
    return path


def assert_like_one_process(run, config, overrides=()):
    alone = run.with_name("alone")
    tfengine.train(alone, config, overrides)
    runs.assert_close(runs.last_variables(run), runs.last_variables(alone), TOLERANCE)
    assert runs.log(run) == [pytest.approx(each, rel=1e-4) for each in runs.log(alone)]
    assert runs.scores(run).keys() == runs.scores(alone).keys()


def test_a_killed_worker_fails_the_other_and_a_restart_loses_nothing(tmp_path):
    run, config = tmp_path / "run", uneven_config(tmp_path)
    statuses, said = run_workers(run, config, each=[{}, {"SIGNAL": "SIGKILL", "SIGNAL_AT": "7"}])
    assert statuses == [1, -9], said
    assert "Another worker has failed" in said[0] and "Traceback" not in said[0]
    assert runs.steps(run) == [4]

    # Only the other worker is asked to stop, and the chief saves for both.
    statuses, said = run_workers(run, config, each=[{}, {"SIGNAL": "SIGTERM", "SIGNAL_AT": "10"}])
    assert statuses == [143, 143], said
    assert "reloaded the best weights" in said[0] and runs.steps(run)[-1] in (13, 14)

    assert tfengine.train(run, config).step == 16
    assert_like_one_process(run, config)


@pytest.mark.slow
def test_three_workers_take_over_from_one_with_carried_state(tmp_path):
    text = runs.write_pairs(tmp_path, "text", runs.pairs(60))["source"]
    config = tmp_path / "config.yaml"
    options = {
        "model": {"type": "language_model", "width": 8, "dropout": 0},
        "data": {"train": {"text": text}, "tokenizer": "words", "window": 5},
        "batching": {"size": 4},
        "optimizer": {"type": "sgd", "learning_rate": 0.5},
        "schedule": "constant",
        "train": {"max_steps": 20, "log_every": 2},
    }
    config.write_text(json.dumps(options))
    run = tmp_path / "run"
    tfengine.train(run, config, {"train.max_steps": 4})
    for _ in ("training", "finished before"):
        statuses, said = run_workers(run, config, each=[{}] * 3)
        assert statuses == [0, 0, 0], said
    assert_like_one_process(run, config)


@pytest.mark.slow
def test_workers_that_differ_are_refused(tmp_path):
    config = runs.config_file(tmp_path)
    other = runs.write_pairs(tmp_path, "other", runs.pairs(40, seed=5))
    text = json.dumps(runs.config(tmp_path) | {"data": {"train": other, "tokenizer": "words"}})
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/config.yaml").write_text(text)
    each = [{"BUILD_WORKING_DIRECTORY": str(p)} for p in (tmp_path, tmp_path / "elsewhere")]
    statuses, said = run_workers(tmp_path / "run", config.name, each=each)
    assert statuses == [2, 2] and "differ in their config" in said[0]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"cluster": {"worker": ["a:1", "b:1"]}}',
        '{"cluster": {"worker": ["a:1", "b"]}, "task": {"type": "worker", "index": 0}}',
        '{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 2}}',
        '{"cluster": {"worker": ["a:1"], "ps": ["b:1"]}, "task": {"type": "worker", "index": 0}}',
    ],
)
def test_a_bad_cluster_is_refused(tmp_path, monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(tfengine.UsageError, match="TF_CONFIG must list"):
        tfengine.train(tmp_path / "run", runs.config(tmp_path))
