"""The commands as a user meets them, each in a process of its own."""

import json
import os
import pty
import signal
import subprocess
import sys
import time

import pytest

from tests.support import runs

ENDLESS = ["--set", "train={max_steps: 1000000, log_every: 1}"]


@pytest.mark.parametrize("name", ["train", "eval", "predict", "export", "serve"])
def test_help_needs_no_tensorflow(name):
    script = (
        f"import sys; sys.modules['tensorflow'] = None; import tfengine.cli.{name} as c; c.run()"
    )
    shown = subprocess.check_output(
        [sys.executable, "-c", script, "--help"], cwd=runs.ROOT, text=True
    )
    assert "--model_dir" in shown and "--device" in shown


@pytest.mark.parametrize("arguments", [[], ["--model_dir=a", "--nope"], ["--model_dir=a", "stray"]])
def test_a_bad_flag_is_status_1(cli, arguments):
    assert cli("train", *arguments) == 1


@pytest.mark.parametrize("name", ["train", "eval", "serve"])
def test_a_command_of_one_run_refuses_an_ensemble(cli, messages, name):
    assert cli(name, "--model_dir=a", "--model_dir=b") == 1
    assert "Give one --model_dir" in messages[0]


def test_train_watch_and_predict_are_quiet_and_keep_results_apart(tmp_path, finished_run):
    run = tmp_path / "run"
    watcher = runs.start("eval", "--model_dir", run, "--timeout_secs", 300)
    trained = runs.command("train", "--model_dir", run, "--config", runs.config_file(tmp_path))
    watcher.communicate()
    assert (trained.returncode, trained.stdout, watcher.returncode) == (0, "", 0)
    starts = {line.split()[0] for line in trained.stderr.splitlines()}
    assert starts == {
        *("device", "train", "dev", "batches", "vocabulary", "model", "length", "chosen", "step"),
        *("Finished", "Best", "Next:", "tfengine_predict", "tfengine_export", "tensorboard"),
    }
    runs.assert_same_run(run, finished_run)
    assert [each["step"] for each in runs.lines(run / "watchers/dev/ledger.jsonl")] == [4, 8, 12]
    predicted = runs.command("predict", "--model_dir", run, "--format=jsonl", given="ant\n\nbee")
    assert [sorted(json.loads(line)) for line in predicted.stdout.splitlines()] == [
        ["score", "text"]
    ] * 3
    assert predicted.stderr == ""


def test_one_checkpoint_is_printed_as_json(run, cli, capsys):
    assert cli("eval", "--model_dir", run, "--checkpoint", "latest") == 0
    assert json.loads(capsys.readouterr().out) == runs.scores(run)[12]


def test_ctrl_c_on_a_terminal_saves_under_a_progress_bar(run):
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    process = runs.start("train", "--model_dir", run, *ENDLESS, stderr=terminal, env=environment)
    os.close(terminal)
    shown = b""
    while b"left" not in shown:
        shown += os.read(reader, 4096)
    process.send_signal(signal.SIGINT)
    while b"Run the command again" not in shown:
        shown += os.read(reader, 4096)
    process.communicate()
    assert process.returncode == 130 and b"tokens/s" in shown and "━".encode() in shown
    assert runs.steps(run)[-1] == runs.log(run)[-1]["step"] > 12


def test_a_signal_saves_even_if_the_reader_of_the_messages_has_gone(run):
    with runs.start("train", "--model_dir", run, *ENDLESS) as process:
        next(line for line in process.stderr if line.startswith("step"))
        process.stderr.close()
        process.terminate()
    assert process.returncode == 143 and runs.steps(run)[-1] == runs.log(run)[-1]["step"] > 12


def test_a_second_signal_does_not_wait_for_the_save(run):
    stuck = (
        "import time, tfengine, sys; tfengine.train(sys.argv[1], None, {'train.max_steps': 99}, "
    )
    stuck += "should_stop=lambda: print(flush=True) or time.sleep(600))"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", stuck, run], cwd=runs.ROOT, **pipes) as process:
        process.stdout.readline()
        process.terminate()
        next(line for line in process.stderr if b"A second signal" in line)
        time.sleep(0.1)  # Any sooner is taken for an echo of the first.
        process.terminate()
    assert process.returncode == 143 and runs.steps(run) == [4, 8, 12]
