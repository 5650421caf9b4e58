"""Finding a published model, and refusing one that cannot be used before any work is done."""

import hashlib
import http.server
import json
import shutil
import threading

import huggingface_hub.constants
import numpy as np
import pytest
import safetensors.numpy

import tfengine
from tests.support.published import TEXTS, publish
from tests.support.steps import prepared

COMMIT = "c0ffee" + "0" * 34
ROWS = [{"text": text, "label": "ab"[n % 2]} for n, text in enumerate(TEXTS)]
# No refusal may get as far as reading this.
UNREAD = {"train": {"file": "absent.csv", "text": "text", "label": "label"}}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    publish(folder, "bert", "classifier", ["a", "b", "c"])
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "published")


def refusal(tmp_path, pretrained, model=None, data=None):
    model = {"type": "classifier", "pretrained": pretrained} | (model or {})
    with pytest.raises(tfengine.UsageError) as caught:
        tfengine.train(tmp_path / "run", {"model": model, "data": UNREAD | (data or {})})
    assert not (tmp_path / "run").exists()
    assert "\n" not in str(caught.value)
    return str(caught.value)


def rewrite(folder, change):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    safetensors.numpy.save_file(change(tensors), folder / "model.safetensors")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mpnet"}, "architecture 'mpnet', which is not supported"),
        ({"hidden_act": "mish"}, "hidden_act: 'mish', which is not supported"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type: 'relative_key'"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "own code, which is never run"),
        ({"hidden_size": None}, "has no hidden_size"),
        ({"hidden_size": "wide"}, "hidden_size: 'wide'"),
        ({"num_attention_heads": 3}, "num_attention_heads: 3"),
        (
            {"num_hidden_layers": 3},
            "bert.encoder.layer.2.attention.output.LayerNorm.weight is missing",
        ),
        ({"intermediate_size": 32}, "has the shape [24, 16], and config.json calls for [32, 16]"),
    ],
)
def test_an_unusable_config_is_refused(changes, message, folder, tmp_path):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    assert message in refusal(tmp_path, str(folder))


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_file_that_is_cut_short_or_absent_is_refused(file, folder, tmp_path):
    (folder / file).write_bytes((folder / file).read_bytes()[:-20])
    assert "damaged" in refusal(tmp_path, str(folder))
    (folder / file).rename(folder / "pytorch_model.bin")
    assert f"no {file}" in refusal(tmp_path, str(folder))


def test_a_shard_outside_the_folder_is_not_read(folder, tmp_path):
    (folder / "model.safetensors").rename(tmp_path / "model.safetensors")
    index = {"weight_map": {"any": "../model.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "is no shard in that folder" in refusal(tmp_path, str(folder))


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ({"width": 32}, {}, "model.width is 32, but"),
        ({"layers": 4}, {}, "model.layers is 4, but"),
        ({"type": "recurrent"}, {}, "'recurrent' is not offered"),
        ({"separator": " "}, {}, "model.separator has no effect"),
        ({"lora": {"targets": ["querry"]}}, {}, "model.lora.targets"),
        ({"lora": {"targets": ["gate"]}}, {}, "has no gate"),
        ({}, {"tokenizer": "words"}, "understands only its own tokenizer"),
        ({}, {"max_length": 100}, "positions for at most 78 tokens"),
        (
            {"type": "language_model"},
            {"train": {"text": "absent"}},
            "Set the type to classifier or",
        ),
    ],
)
def test_a_key_that_contradicts_the_model_is_refused(model, data, message, folder, tmp_path):
    assert message in refusal(tmp_path, str(folder), model, data)


def test_lora_needs_a_published_model(tmp_path):
    with pytest.raises(tfengine.UsageError, match=r"model\.pretrained: this is required"):
        prepared(tmp_path, {"model": {"type": "classifier", "lora": True}, "data": UNREAD})


def test_a_published_model_needs_a_type_and_can_be_turned_off(folder, tmp_path):
    config = {"model": {"pretrained": str(folder), "lora": False}, "data": {"train": ROWS}}
    with pytest.raises(tfengine.UsageError, match="with a type among classifier, tagger"):
        prepared(tmp_path, config)
    overrides = {"model.type": "classifier", "model.pretrained": None, "data.tokenizer": "words"}
    assert prepared(tmp_path, config, overrides).builder.pretrained is None


def test_a_dev_example_is_cut_where_the_positions_end(folder, tmp_path, messages):
    dev = [{"text": "a " * count, "tags": "O " * count} for count in (78, 500)]
    data = {"train": [{"text": "a", "tags": "O"}], "dev": dev}
    run = prepared(tmp_path, {"model": {"type": "tagger", "pretrained": str(folder)}, "data": data})
    ids = run.datasets["main"].dev["dev"].batch(np.arange(2)).inputs["text"]
    assert ids.shape == (2, 80) and (ids[0] == ids[1]).all()
    assert any("1 longer dev examples are cut" in each for each in messages)


def test_a_folder_is_found_from_the_configs_own(folder, tmp_path):
    config = {
        "model": {"type": "classifier", "pretrained": "published", "width": 16},
        "data": {"train": {"text": "a", "label": "a"}},
    }
    (tmp_path / "a").write_text("a\nb\n")
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    assert prepared(tmp_path, tmp_path / "config.yaml").config.pretrained.name == str(folder)
    assert "there is no folder" in refusal(tmp_path, "./absent")


def test_the_old_names_of_weights_are_read(folder, tmp_path):
    config = {"model": {"type": "classifier", "pretrained": str(folder)}, "data": {"train": ROWS}}
    before = prepared(tmp_path, config).builder.network().weights()
    rewrite(
        folder,
        lambda tensors: {
            k.replace("LayerNorm.weight", "LayerNorm.gamma").replace(
                "LayerNorm.bias", "LayerNorm.beta"
            ): v
            for k, v in tensors.items()
        },
    )
    for name, weight in prepared(tmp_path, config).builder.network().weights().items():
        np.testing.assert_array_equal(weight, before[name])


def test_a_head_is_new_unless_the_labels_are_its_own(folder, tmp_path):
    model = {"type": "classifier", "pretrained": str(folder)}
    for rows, labels in [(ROWS, "abc"), ([*ROWS, {"text": "eel", "label": "d"}], "abd")]:
        builder = prepared(tmp_path, {"model": model, "data": {"train": rows}}).builder
        assert builder.vocabularies.by_name["label"].names == list(labels)
        assert builder.network().weights()["model/readout/bias"].numpy().any() == (labels == "abc")
    rewrite(folder, lambda tensors: {k: v for k, v in tensors.items() if k != "classifier.bias"})
    with pytest.raises(tfengine.UsageError, match=r"classifier\.bias is missing"):
        prepared(tmp_path, {"model": model, "data": {"train": ROWS}}).builder.network()


class Hub(http.server.ThreadingHTTPServer):
    """Serves one folder as the model `owner/tiny`."""

    cuts_weights = False

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.files = {path.name: path.read_bytes() for path in folder.iterdir()}
        self.files["pytorch_model.bin"] = b"a pickle"
        self.fetched = []


class HubHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = self.path.partition("?")[0], self.server.files
        last = path.rpartition("/")[2]
        if "/owner/tiny" not in path:
            return self.answer(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        if last not in ("tiny", "main", "v1", COMMIT, *files):
            return self.answer(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
        digests = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        if "/tree/" in path:
            tree = [
                {"type": "file", "path": n, "size": len(files[n]), "oid": digests[n]} for n in files
            ]
            return self.answer(200, json.dumps(tree).encode())
        if path.startswith("/api/"):
            info = {
                "id": "owner/tiny",
                "sha": COMMIT,
                "siblings": [{"rfilename": n} for n in files],
            }
            return self.answer(200, json.dumps(info).encode())
        self.server.fetched.append(last)
        is_cut = self.server.cuts_weights and last == "model.safetensors"
        return self.answer(
            200, files[last], {"X-Repo-Commit": COMMIT, "ETag": digests[last]}, is_cut
        )

    do_HEAD = do_GET

    def answer(self, status, body, headers=None, is_cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET" and not is_cut:
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    with Hub(folder) as server:
        endpoint, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("time.sleep", lambda _: None)  # between retries
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_run_records_its_commit_and_then_needs_no_hub(hub, tmp_path):
    model = {"type": "classifier", "pretrained": {"name": "owner/tiny", "revision": "v1"}}
    config = {"model": model, "data": {"train": ROWS}, "train": {"max_steps": 0}}
    tfengine.train(tmp_path / "run", config)
    assert f"resolved: {COMMIT}" in (tmp_path / "run/config.yaml").read_text()
    assert set(hub.fetched) == {"config.json", "tokenizer.json", "model.safetensors"}
    with pytest.raises(tfengine.UsageError, match="has no revision 'v2'"):
        tfengine.train(tmp_path / "run", overrides={"model.pretrained.revision": "v2"})
    with pytest.raises(tfengine.UsageError, match=f"from owner/tiny at {COMMIT}, without LoRA"):
        tfengine.train(
            tmp_path / "new", config | {"init_from": tmp_path / "run"}, {"model.lora": True}
        )
    stale = {"name": "owner/tiny", "resolved": "abc"}
    assert f"is now at {COMMIT}" in refusal(tmp_path / "other", stale)
    hub.shutdown(), hub.server_close(), shutil.rmtree(tmp_path / "hub")
    assert tfengine.train(tmp_path / "run", config, {"train.max_steps": 1}).step == 1
    assert "could not download owner/tiny" in refusal(tmp_path / "other", "owner/tiny")


def test_what_the_hub_cannot_give_is_refused(hub, tmp_path):
    assert "neither a folder nor a model" in refusal(tmp_path, "owner/tinny")
    assert "neither a folder nor a model" in refusal(tmp_path, "not/a/name")
    assert "has no revision 'v2'" in refusal(tmp_path, {"name": "owner/tiny", "revision": "v2"})
    refusal(
        tmp_path, "owner/tiny", {"type": "transformer"}, {"train": {"source": "a", "target": "b"}}
    )
    assert "model.safetensors" not in hub.fetched
    hub.cuts_weights = True
    assert "could not download owner/tiny" in refusal(tmp_path, "owner/tiny")
    hub.cuts_weights = False
    assert "absent.csv" in refusal(tmp_path, "owner/tiny")
