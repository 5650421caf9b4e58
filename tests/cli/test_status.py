"""tfengine_status"""

import concurrent.futures
import json
import shutil
import subprocess
import sys
import tarfile
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfengine
from tests.support import runs
from tfengine.api.reports.status import as_json, as_lines
from tfengine.api.status import read_status
from tfengine.storage.run_directory import RunDirectory

HOSTILE = "[red]x\x1b[2J\x9b1m\n\r\u202e\udcff"


@pytest.fixture
def status(cli, capsys):
    def shown(*folders, code=0):
        capsys.readouterr()
        assert cli("status", *folders, "--json") == code
        return json.loads(capsys.readouterr().out)

    return shown


def edit(path, change):
    record = runs.record(path)
    change(record)
    path.write_text(json.dumps(record))


def test_a_finished_run_is_described_and_left_as_it_is(run, status):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in [run, *run.rglob("*")]}

    before = stamps()
    (shown,) = status(run)["runs"]
    assert stamps() == before
    assert (shown["state"], shown["reason"], shown["problems"]) == ("finished", "max_steps", [])
    assert (shown["step"], shown["max_steps"], shown["checkpoint"]) == (12, 12, 12)
    assert shown["best"] == runs.record(run / "best.json")
    assert shown["curve"] == [[each["step"], each["loss"]] for each in runs.log(run)]


def test_it_imports_no_tensorflow(finished_run):
    script = (
        "import sys; sys.modules.update(tensorflow=None, keras=None); "
        "import tfengine.cli.status as c; c.command.status(c.main, ['--help']); c.run()"
    )
    command = [sys.executable, "-c", script, finished_run]
    shown = subprocess.check_output(command, cwd=runs.ROOT, text=True)
    assert "--[no]json" in shown and "--model_dir" not in shown
    assert "finished (max_steps)  step 12/12" in shown and "█" in shown


@pytest.mark.usefixtures("trusted_model")
def test_a_run_is_alive_and_then_stopped_and_differs_from_its_twin(run, finished_run, status):
    seen = []

    def look():
        seen.append(read_status(run))
        if len(seen) == 7:
            raise runs.Crash

    with pytest.raises(runs.Crash):
        tfengine.train(run, None, {"train.max_steps": 30}, should_stop=look)
    assert {each.state for each in seen} == {"alive"} and seen[-1].step == 18
    seconds = sum(each["seconds"] for each in runs.lines(run / "train.jsonl")[1:])
    assert seen[-1].seconds_left == pytest.approx(12 * seconds / 15)
    assert "step 19/30, epoch 3, saved at 16" in as_lines([read_status(run)])[1]
    shown = status(run, finished_run)
    assert [each["state"] for each in shown["runs"]] == ["stopped", "finished"]
    assert shown["differences"] == {"train.max_steps": [30, 12]}


def test_a_trainer_starts_while_it_is_being_probed(tmp_path):
    done = threading.Event()

    def probe():
        states = set()
        while not done.is_set():
            states.add(read_status(tmp_path).state)
        return states

    with concurrent.futures.ThreadPoolExecutor() as pool:
        probing = pool.submit(probe)
        try:
            for _ in range(30):
                with RunDirectory(tmp_path).owning():
                    just_started = read_status(tmp_path)
        finally:
            done.set()
    assert probing.result() and (just_started.state, just_started.step) == ("alive", 0)
    assert as_lines([just_started])[1].split()[1:] == ["alive", "step", "0", "-", "-"]


def test_a_torn_line_is_ignored_and_damage_is_told(run, status, messages):
    (whole,) = status(run)["runs"]
    log = run / "train.jsonl"
    log.write_bytes(log.read_bytes() + b'{"step": 15, "loss": 1')
    assert status(run)["runs"] == [whole] and not messages
    log.write_bytes(b"\0\xff\n" + log.read_bytes())
    (run / "best.json").write_text('{"step": "four"}')
    (run / "metadata.json").write_text("{")
    (shown,) = status(run)["runs"]
    assert (shown["state"], shown["best"], shown["curve"]) == ("finished", None, whole["curve"])
    assert messages == shown["problems"] and len(messages) == 3


def test_a_long_log_is_sampled_from_end_to_end(run):
    (run / "finished.json").unlink()
    records = ({"step": n, "loss": n, "note": "x" * 300} for n in range(10_000, 30_000))
    (run / "train.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in records))
    shown = read_status(run)
    assert (shown.step, shown.problems) == (29_999, [])
    losses = [loss for _, loss in shown.curve]
    assert losses == pytest.approx([10_100 + 19_800 * n / 19 for n in range(20)], abs=100)


def test_bad_folders_hide_no_other(run, finished_run, tmp_path, status, cli):
    edit(run / "metadata.json", lambda record: record.update(format_version=99))
    (tmp_path / "locked/trainer.lock").mkdir(parents=True)
    bad = [run, tmp_path / "missing", run / "best.json", tmp_path / "locked", "", "s3://a/b"]
    shown = status(*bad, finished_run, code=2)
    assert [each["state"] for each in shown["runs"]] == ["unreadable"] * 6 + ["finished"]
    assert "Upgrade tfengine" in shown["runs"][0]["problems"][0] and not shown["differences"]
    assert cli("status") == 1


def test_runs_of_format_1_are_read(tmp_path, status):
    with tarfile.open(runs.ROOT / "tests/releases/format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folders = sorted((tmp_path / "runs").iterdir())
    shown = status(*folders)
    for folder, each in zip(folders, shown["runs"], strict=True):
        assert each["state"] == ("stopped" if folder.name == "stopped" else "finished")
        assert each["curve"] and not each["problems"]
    assert "tree_lstm" in shown["differences"]["model.type"]


def test_users_text_stays_text(run, finished_run, tmp_path, cli, capsys):
    edit(run / "metadata.json", lambda record: record["config"].update({HOSTILE: HOSTILE}))
    edit(run / "best.json", lambda record: record.update(metric=HOSTILE[:-1]))
    folders = [shutil.move(run, tmp_path / HOSTILE), finished_run, tmp_path / f"no{HOSTILE}"]
    assert cli("status", *folders) == 2
    shown = capsys.readouterr()
    lines = (shown.out + shown.err).split("\n")
    assert all(map(str.isprintable, lines)) and len(lines) == 9
    assert "".join(lines).count(r"[red]x\x1b[2J\x9b1m\n\r\u202e") == 7
    assert cli("status", "--json", *folders) == 2
    shown = capsys.readouterr().out
    assert shown[:-1].isprintable() and HOSTILE in json.loads(shown)["differences"]


_VALUES = st.none() | st.integers() | st.floats() | st.sampled_from(["", "x", [], {}])
_KEYS = st.sampled_from(["step", "epoch", "loss", "seconds", "reason", "metric", "value", "config"])


def test_no_stored_value_ends_in_a_traceback(run):
    originals = {path: path.read_text() for path in run.glob("*.json*")}

    @settings(max_examples=40)
    @given(st.sampled_from(sorted(originals)), st.dictionaries(_KEYS, _VALUES, max_size=3))
    def check(path, changes):
        earlier = originals[path] if path.suffix == ".jsonl" else ""
        last = json.loads(earlier.splitlines()[-1] if earlier else originals[path])
        path.write_text(f"{earlier}{json.dumps(last | changes)}\n")
        statuses = [read_status(run)] * 2
        path.write_text(originals[path])
        assert as_lines(statuses)[1].startswith(str(run))
        assert json.loads(as_json(statuses), parse_constant=pytest.fail)["runs"]

    check()
