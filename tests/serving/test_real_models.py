"""The server with runs and exports."""

import json
import shutil
import signal

import numpy as np
import pytest

import tfengine
from tests.support import runs
from tests.support.serving import Client, answer, head, serving
from tfengine.serving.sources import open_source

TEXTS = [source for source, _ in runs.pairs(5)]
MODEL = "/v1/models/default"


@pytest.fixture(scope="module")
def exported(finished_run, tmp_path_factory):
    return tfengine.export(finished_run, tmp_path_factory.mktemp("served") / "export")


@pytest.fixture(scope="module")
def expected(finished_run):
    return tfengine.predict(finished_run, TEXTS)


def predictions(client, inputs=TEXTS):
    status, content = client.ask({"instances": inputs})
    assert status == 200, content
    return content["predictions"]


def roughly(answers):
    return [pytest.approx(each, abs=1e-5) for each in answers]


def version_after_poll(client):
    client.server.reloader.poll()
    return int(client.ask(path=MODEL)[1]["model_version_status"][0]["version"])


def test_a_run_is_followed_to_its_new_best_checkpoint(run, expected, messages):
    best = (run / "best.json").read_text()
    (run / "best.json").write_text(json.dumps({"step": 4}))
    with serving(open_source(run)) as client:
        assert version_after_poll(client) == 4 and predictions(client) != roughly(expected)
        (run / "best.json").write_text(best)
        assert version_after_poll(client) == 12 and predictions(client) == roughly(expected)

        status, content = client.ask({"instances": ["ant", "ant " * 3000]})
        assert status == 400 and content["error"].startswith("instances[1]: not answered, since")

        next((run / "checkpoints/8").glob("variables.data*")).write_bytes(b"cut")
        (run / "best.json").write_text(json.dumps({"step": 8}))
        assert version_after_poll(client) == 12 and predictions(client) == roughly(expected)
        assert "Could not load version 8. Still serving version 12." in messages[-1]
        assert client.metric("tfengine_reloads_total", result="loaded") == 1


def test_a_folder_is_followed_to_its_highest_whole_export(exported, expected, tmp_path):
    shutil.copytree(exported, tmp_path / "9")
    with serving(open_source(tmp_path)) as client:
        assert predictions(client) == roughly(expected)
        shutil.copytree(exported, tmp_path / "10", ignore=shutil.ignore_patterns("*.data-*"))
        assert version_after_poll(client) == 9
        shutil.copytree(exported, tmp_path / "10", dirs_exist_ok=True)
        assert version_after_poll(client) == 10 and predictions(client) == roughly(expected)
        shutil.rmtree(tmp_path / "10")
        assert open_source(tmp_path).newest().version == 9


def test_one_export_has_the_version_in_its_name_or_else_1(exported, tmp_path):
    assert open_source(exported).newest().version == 1
    assert open_source(shutil.copytree(exported, tmp_path / "007")).newest().version == 7


def test_a_chosen_step_is_kept(finished_run):
    assert open_source(finished_run, checkpoint="8").newest().version == 8


@pytest.mark.parametrize("name", ["missing", "file", "."])
def test_a_folder_without_a_model_is_status_2(cli, tmp_path, messages, name):
    (tmp_path / "file").touch()
    (tmp_path / "2024").mkdir()
    assert cli("serve", "--model_dir", tmp_path / name, "--port", 0) == 2
    assert "holds nothing to serve" in messages[0]


@pytest.mark.slow
def test_features_are_served_with_or_without_their_mask(tmp_path):
    frames = [np.random.default_rng(n).normal(size=[n, 2]).tolist() for n in (1, 3, 2)]
    rows = [{"features": each, "value": len(each)} for each in frames]
    config = {"import_folders": [str(runs.ROOT)], "model": runs.own_model("Pooled")}
    tfengine.train(tmp_path / "run", config | {"data": {"train": rows}, "train": {"max_steps": 2}})
    values = pytest.approx([each["value"] for each in tfengine.predict(tmp_path / "run", frames)])
    padded = {
        "features": [each + [[9, 9]] * (3 - len(each)) for each in frames],
        "features_mask": [[step < len(each) for step in range(3)] for each in frames],
    }
    for folder in (tmp_path / "run", tfengine.export(tmp_path / "run", tmp_path / "export")):
        with serving(open_source(folder)) as client:
            assert predictions(client, frames) == values
            assert client.ask({"inputs": padded}) == (200, {"outputs": values})


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_the_command_is_quiet_and_drains_at_a_signal(exported, expected, number):
    with runs.start("serve", "--model_dir", exported, "--port", 0) as process:
        try:
            first = process.stderr.readline()
            assert first.startswith("Serving version 1 at http://127.0.0.1:")
            client = Client(int(first.split(":")[2].partition("/")[0]))
            body = json.dumps({"instances": TEXTS}).encode()
            begun = client.raw(head(f"Content-Length: {len(body)}"))
            client.wait_for_queue(1)
            process.send_signal(number)
            assert process.stderr.readline().startswith("Answering the requests")
            begun.sendall(body)
            assert answer(begun) == (200, {"predictions": roughly(expected)})
            assert process.communicate() == ("", "") and process.returncode == 0
        finally:
            process.kill()
