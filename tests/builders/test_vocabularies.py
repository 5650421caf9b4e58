"""Tokenizers in whole runs and their exports."""

import io
import json
import subprocess
import sys
import unicodedata

import pytest
import sentencepiece

import tfengine
from tests.support import runs
from tests.test_families import serve
from tfengine import UsageError

CLASSIFIER = {"type": "classifier", "layers": 1, "width": 8, "feed_forward": 8, "heads": 2}
TEXTS = ["die große tür", "οδός προς café", "где мой счёт"]
RUSSIAN = ["где моя карта, ant ?", "почему счёт пустой?", "верните деньги за 2 дня", "дай чек"]
SERVE = """
import json, sys
sys.modules["tfengine"] = sys.modules["tensorflow_text"] = None
import tensorflow as tf
for folder in sys.argv[2:]:
    serve = tf.saved_model.load(folder).signatures["serving_default"]
    outputs = serve(text=tf.constant(json.loads(sys.argv[1])))
    print(json.dumps(outputs["probabilities"][:, 0].numpy().tolist()))
"""


def classifier(texts, tokenizer):
    train = [{"text": text, "label": "ab"[row % 2]} for row, text in enumerate(texts)]
    data = {"train": train, "tokenizer": tokenizer}
    return {"model": CLASSIFIER, "data": data, "train": {"max_steps": 0}}


@pytest.mark.slow
def test_exports_ignore_case_and_decomposition_without_tensorflow_text(tmp_path):
    variants = [*TEXTS, *map(str.upper, TEXTS)]
    variants += [unicodedata.normalize("NFD", text.title()) for text in TEXTS]
    exports, expected = [], []
    for kind in ("words", "characters"):
        tfengine.train(tmp_path / kind, classifier(TEXTS * 2, {"type": kind, "lowercase": True}))
        exports.append(tfengine.export(tmp_path / kind, tmp_path / f"{kind}.export"))
        expected.append([x["probabilities"][0] for x in tfengine.predict(tmp_path / kind, TEXTS)])
    command = [sys.executable, "-c", SERVE, json.dumps(variants), *map(str, exports)]
    served = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for line, chances in zip(served.splitlines(), expected, strict=True):
        assert len(set(chances)) == len(TEXTS)
        assert json.loads(line) == pytest.approx(chances * 3, abs=1e-6)


def test_a_run_writes_its_targets_as_they_were_written(tmp_path, cli, capsys):
    targets = ["  if x:\n\treturn ½  # ▁", "你好，世界！ می\u200cخواهم café"]  # noqa: RUF001
    rows = [{"source": s, "target": t} for s, t in zip(["ant", "bée"], targets, strict=True)]
    (tmp_path / "t.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows * 4))
    train = {"file": tmp_path / "t.jsonl", "source": "source", "target": "target"}
    config = {
        "model": runs.TRANSFORMER | {"dropout": 0.0},
        "data": {"train": train},
        "optimizer": {"type": "adam", "learning_rate": 0.02},
        "schedule": "constant",
        "train": {"max_steps": 80, "lanes": 1},
        "decode": {"beam_size": 1},
    }
    run, sources = tmp_path / "run", ["ant", "be\u0301e"]
    tfengine.train(run, config)
    (served,) = serve(tfengine.export(run, tmp_path / "export"), [{"source": sources}])
    assert [text.decode() for text in served["text"]] == targets
    (tmp_path / "in").write_text("\n".join(sources), encoding="utf-8")
    capsys.readouterr()
    assert cli("predict", "--model_dir", run, "--input", tmp_path / "in") == 0
    assert capsys.readouterr().out.splitlines() == [text.replace("\n", " ") for text in targets]


def bigram(folder, name, texts, tokenizer=None, **sections):
    """Targets are English, so that only the source can be foreign."""
    train = runs.write_pairs(folder, name, [(text, "ant bee") for text in texts])
    data = {"train": train} | ({"tokenizer": tokenizer} if tokenizer else {})
    return runs.config(folder, data=data, train={"max_steps": 0}, **sections)


@pytest.mark.usefixtures("trusted_model")
@pytest.mark.parametrize("kind", ["words", "characters", "sentencepiece"])
def test_init_from_another_script_is_refused(tmp_path, kind, messages):
    english, origin = [source for source, _ in runs.pairs(30)], tmp_path / "origin"
    tfengine.train(origin, bigram(tmp_path, "en", english, kind))
    # Of 55 letters and digits, only those of `ant` are known.
    with pytest.raises(UsageError, match=r"95% .* data\.train\.source\..* remove init_from"):
        tfengine.train(tmp_path / "new", bigram(tmp_path, "ru", RUSSIAN, init_from=str(origin)))
    assert not (tmp_path / "new" / "checkpoints").exists()
    tfengine.train(tmp_path / "new", bigram(tmp_path, "mix", ["ant чек"], init_from=str(origin)))
    assert sum("no token for 50% of" in message for message in messages) == 1


@pytest.mark.usefixtures("trusted_model")
def test_a_run_that_began_in_another_script_still_resumes(tmp_path, monkeypatch):
    tfengine.train(tmp_path / "origin", bigram(tmp_path, "en", runs.WORDS, "words"))
    config = bigram(tmp_path, "ru", RUSSIAN, init_from=str(tmp_path / "origin"))
    with monkeypatch.context() as patch:
        patch.setattr("tfengine.builders.vocabularies._check_suits", lambda *_: None)
        tfengine.train(tmp_path / "new", config, {"train.max_steps": 1})
    assert tfengine.train(tmp_path / "new", config, {"train.max_steps": 2}).step == 2


@pytest.mark.usefixtures("trusted_model")
def test_a_supplied_model_that_cannot_write_the_targets_is_named(tmp_path, messages):
    rows, model = [("ant", "ant！"), ("bee", "bee")], io.BytesIO()  # noqa: RUF001
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["ant bee!"]), model_writer=model, model_type="char", minloglevel=2
    )
    (tmp_path / "m.model").write_bytes(model.getvalue())
    data = {"train": runs.write_pairs(tmp_path, "t", rows)}
    data["tokenizer"] = {"vocabulary": str(tmp_path / "m.model")}
    tfengine.train(tmp_path / "run", runs.config(tmp_path, data=data, train={"max_steps": 0}))
    (warning,) = [message for message in messages if "cannot write" in message]
    assert "1 of 2 texts tried from data.train.target" in warning and "as 'ant!'" in warning
