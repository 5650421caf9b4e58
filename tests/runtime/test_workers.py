"""Worker processes on loopback, against one process on the same batches."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest

import tfengine
from tests.support import runs
from tests.support.published import TEXTS, publish
from tfengine.runtime.rendezvous import await_workers

TOLERANCE = 1e-5
PATIENCE = 70


@contextlib.contextmanager
def started_workers(run, config, *arguments, each=({}, {}), absent=0):
    """`each` has more environment for each one. The cluster lists `absent` more."""
    with contextlib.ExitStack() as stack:
        servers = (socket.create_server(("127.0.0.1", 0)) for _ in range(len(each) + absent + 1))
        *addresses, spare = [
            f"127.0.0.1:{stack.enter_context(s).getsockname()[1]}" for s in servers
        ]
    words = [sys.executable, "-m", "tests.support.worker", "--model_dir", run, "--config", config]
    words += ["--device", "cpu", *arguments]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with contextlib.ExitStack() as stack:
        workers = []
        for index, variables in enumerate(each):
            # As launchers write it: with an evaluator, and the index as a string.
            cluster = {"worker": addresses, "evaluator": [spare]}
            described = {"cluster": cluster, "task": {"type": "worker", "index": str(index)}}
            environment = os.environ | variables | {"TF_CONFIG": json.dumps(described)}
            worker = subprocess.Popen(words, cwd=runs.ROOT, env=environment, text=True, **pipes)
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        yield workers


def ends_of(*workers):
    """Returns each one's exit status and messages."""
    messages = [worker.communicate(timeout=PATIENCE)[1] for worker in workers]
    return [worker.returncode for worker in workers], messages


def run_workers(*arguments, **options):
    with started_workers(*arguments, **options) as workers:
        return ends_of(*workers)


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


@pytest.mark.parametrize(
    "mishaps",
    [
        ["fails in an update", ""],
        pytest.param(["fails at once", ""], marks=pytest.mark.slow),
        pytest.param(["", "fails at once"], marks=pytest.mark.slow),
        pytest.param(["", "fails in an update", ""], marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_an_error_in_a_program_that_lives_on_ends_the_other_workers(tmp_path, mishaps):
    each, rank = [{"MISHAP": name} for name in mishaps], mishaps.index(max(mishaps))
    with started_workers(tmp_path / "run", runs.config_file(tmp_path), each=each) as workers:
        failed = workers.pop(rank)
        statuses, said = ends_of(*workers)
        assert failed.poll() is None
    assert set(statuses) == {1}, said
    assert f"Worker {rank} has failed: ValueError: a fault of the user's" in "".join(said)
    assert "Traceback" not in "".join(said)


def await_a_checkpoint(run, workers):
    while not (run.exists() and runs.steps(run)):
        assert all(worker.poll() is None for worker in workers)
        time.sleep(0.02)


@pytest.mark.slow
def test_a_stall_of_either_worker_changes_nothing(tmp_path):
    run, config = tmp_path / "run", uneven_config(tmp_path)
    each = [{"MISHAP": "waits for the chief"}] * 2
    with started_workers(run, config, each=each) as workers:
        assert [worker.stdout.readline() for worker in workers] == ["stalled\n"] * 2
        for worker, seconds in zip(workers, [25, 60], strict=True):
            assert worker.poll() is None
            worker.send_signal(signal.SIGSTOP)
            time.sleep(seconds)
            worker.send_signal(signal.SIGCONT)
            await_a_checkpoint(run, workers)
        statuses, said = ends_of(*workers)
    assert statuses == [0, 0], said
    assert_like_one_process(run, config)


@pytest.mark.slow
@pytest.mark.parametrize("rank", [0, 1])
def test_a_worker_killed_before_an_exchange_ends_the_other_promptly(tmp_path, rank):
    """No tensor is under way, so TensorFlow alone would wait for the heartbeat's timeout."""
    each = [{"MISHAP": "waits for the chief"}] * 2
    each[rank] = {"MISHAP": "prepares for ever"}
    with started_workers(tmp_path / "run", runs.config_file(tmp_path), each=each) as workers:
        assert [worker.stdout.readline() for worker in workers] == ["stalled\n"] * 2
        workers.pop(rank).kill()
        killed = time.monotonic()
        statuses, said = ends_of(*workers)
    assert statuses == [1] and "Another worker has failed" in said[0], said
    assert time.monotonic() - killed < 20


def test_sigterm_ends_a_worker_that_waits_for_the_others_to_join(tmp_path):
    config = runs.config_file(tmp_path)
    with started_workers(tmp_path / "run", config, each=[{}], absent=1) as (worker,):
        next(line for line in worker.stderr if "Waiting for all 2 workers" in line)
        time.sleep(1)  # Long enough for TensorFlow to install its handler, if it were joining.
        worker.terminate()
        assert ends_of(worker) == ([143], [""])


@pytest.mark.slow
def test_sigterm_ends_a_worker_that_prepares_and_one_that_waits_for_it(tmp_path):
    each = [{"MISHAP": "prepares for ever"}, {"MISHAP": "waits for the chief"}]
    with started_workers(tmp_path / "run", runs.config_file(tmp_path), each=each) as workers:
        assert [worker.stdout.readline() for worker in workers] == ["stalled\n"] * 2
        for worker in reversed(workers):
            worker.terminate()
            statuses, said = ends_of(worker)
            assert statuses == [143] and "Traceback" not in said[0], said
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_sigterm_to_another_worker_reaches_the_chief_during_the_last_scoring(tmp_path):
    run, each = tmp_path / "run", [{"MISHAP": "scores until told of a signal"}, {}]
    limit = "--set", "train.max_steps=2"
    with started_workers(run, runs.config_file(tmp_path), *limit, each=each) as (chief, other):
        assert chief.stdout.readline() == "stalled\n"
        other.terminate()
        statuses, said = ends_of(chief, other)
    assert statuses == [143, 143], said
    assert runs.steps(run) == [2] and not (run / "finished.json").exists()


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
        '{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": "one"}}',
        '{"cluster": {"worker": ["a:1"], "ps": ["b:1"]}, "task": {"type": "worker", "index": 0}}',
    ],
)
def test_a_bad_cluster_is_refused(tmp_path, monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(tfengine.UsageError, match="TF_CONFIG must list"):
        tfengine.train(tmp_path / "run", runs.config(tmp_path))


@pytest.mark.parametrize("index", [0, "0"])
def test_a_lone_worker_trains_whatever_evaluator_is_listed(tmp_path, monkeypatch, index):
    cluster = {"worker": ["localhost:1"], "evaluator": ["localhost:2"]}
    task = {"type": "worker", "index": index}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
    assert tfengine.train(tmp_path / "run", runs.config(tmp_path), ["train.max_steps=0"]).step == 0


def test_a_program_that_has_run_an_op_is_refused_without_waiting(run, monkeypatch):
    cluster, task = {"worker": ["localhost:1", "localhost:2"]}, {"type": "worker", "index": 0}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
    with pytest.raises(tfengine.UsageError, match="must join before TensorFlow runs anything"):
        tfengine.train(run)


def test_a_port_that_is_taken_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(tfengine.UsageError, match="cannot listen on its port"):
            await_workers(address, [])


def test_an_evaluator_is_told_its_command_which_works(run, monkeypatch):
    cluster, task = {"worker": ["localhost:1", "localhost:2"]}, {"type": "evaluator", "index": 0}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
    with pytest.raises(tfengine.UsageError, match="run tfengine_eval with the same --model_dir"):
        tfengine.train(run)
    assert [record["step"] for record in tfengine.watch(run)] == [4, 8, 12]


@pytest.mark.slow
@pytest.mark.parametrize("lora", [False, True])
def test_two_workers_fine_tune_as_one_process_does(lora, tmp_path):
    publish(tmp_path / "published", "bert", "base", vocab_size=9000)
    model = {"type": "classifier", "pretrained": "published", "lora": lora, "dropout": 0}
    (tmp_path / "text").write_text("\n".join(TEXTS), "utf-8")
    (tmp_path / "label").write_text("a\nb\n" * 3)
    options = {"model": model, "data": {"train": {"text": "text", "label": "label"}}}
    # Adam would blow up the rounding in a gradient that should be 0.
    options |= {"optimizer": {"epsilon": 1e-3}, "train": {"max_steps": 4}}
    (config := tmp_path / "config.yaml").write_text(json.dumps(options))
    statuses, messages = run_workers(tmp_path / "run", config)
    assert statuses == [0, 0], messages
    tfengine.train(tmp_path / "alone", config)
    weights = (runs.last_variables(tmp_path / name, "model/") for name in ("run", "alone"))
    runs.assert_close(*weights, TOLERANCE)
