"""Prediction and export, on a Transformer with subwords."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import sacrebleu
import tensorflow as tf

import tfengine
from tests.support import runs
from tfengine import UsageError

DEV = runs.pairs(23, seed=1)
INPUTS = [source for source, _ in DEV[:9]] + ["", "  ", "ünseen </s> 猫", "ant\tbee"]
LOAD_WITHOUT_TFENGINE = """
import json, sys
sys.modules["tfengine"] = sys.modules["sentencepiece"] = None
import tensorflow as tf, tensorflow_text
results = []
for folder in sys.argv[2:]:
    serve = tf.saved_model.load(folder).signatures["serving_default"]
    outputs = serve(source=tf.constant(json.loads(sys.argv[1])))
    texts = [text.decode() for text in outputs["text"].numpy()]
    results.append([texts, outputs["score"].numpy().tolist()])
    assert serve(source=tf.constant([], tf.string))["text"].shape == [0]
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    options = runs.config(folder, model=runs.TRANSFORMER, schedule={"warmup_steps": 10})
    options["data"] = {
        "train": runs.write_pairs(folder, "train", runs.pairs(400)),
        "dev": runs.write_pairs(folder, "dev", DEV),
        "tokenizer": {"type": "sentencepiece", "size": 70},
    }
    options |= {"batching": {"max_tokens": 300}, "decode": {"beam_size": 3}}
    options |= {"train": {"max_steps": 240, "save_every": 80}, "eval": {"metrics": "bleu"}}
    tfengine.train(folder / "run", options, {"optimizer.learning_rate": 0.02})
    for file in folder.glob("train.*"):
        file.unlink()  # Prediction and export need nothing outside the run.
    return folder / "run"


def texts(predictions):
    return [prediction["text"] for prediction in predictions]


def test_bleu_is_that_of_sacrebleu_on_the_predicted_file(trained, tmp_path, cli):
    files = ["--input", trained / "../dev.source", "--output", tmp_path / "out"]
    assert cli("predict", "--model_dir", trained, *files) == 0
    outputs = (tmp_path / "out").read_text().splitlines()
    bleu = sacrebleu.corpus_bleu(outputs, [[target for _, target in DEV]]).score
    assert bleu == runs.record(trained / "best.json")["value"] > 5


def test_output_n_belongs_to_input_n_in_every_batching_mode(run):
    alone = tfengine.predict(run, INPUTS, {"batching": {"size": 1, "shuffle": False}})
    assert len({each["score"] for each in alone}) > 8
    for batching in [{"size": 5, "exact": True}, {"max_tokens": 12}, {"descending": True}]:
        together = tfengine.predict(run, INPUTS[::-1], {"batching": batching})[::-1]
        assert together == [pytest.approx(each, abs=1e-5) for each in alone]


def test_the_export_equals_prediction_without_tfengine(trained, tmp_path):
    searches = [{"beam_size": 3}, {"method": "sampling"}]
    changes = [{f"decode.{key}": value for key, value in each.items()} for each in searches]
    folders = [tfengine.export(trained, tmp_path / str(n), each) for n, each in enumerate(changes)]
    words = [sys.executable, "-c", LOAD_WITHOUT_TFENGINE, json.dumps(INPUTS), *folders]
    served = json.loads(subprocess.check_output(words, cwd=tmp_path))
    for change, folder, (outputs, scores) in zip(changes, folders, served, strict=True):
        predictions = tfengine.predict(trained, INPUTS, change)
        assert outputs == texts(predictions) and outputs[9:11] == ["", ""]
        np.testing.assert_allclose(scores, [each["score"] for each in predictions], atol=1e-5)
        assert b"PyFunc" not in (folder / "saved_model.pb").read_bytes()


def test_an_average_is_the_mean_of_the_checkpoints(run, tmp_path):
    exported = tf.saved_model.load(tfengine.export(run, tmp_path / "e", checkpoint=12, average=2))
    first, second = (runs.variables(run / f"checkpoints/{step}", "model/") for step in (8, 12))
    for name in first:
        mean = (first[name] + second[name]) / 2
        assert any(w.shape == mean.shape and np.allclose(w, mean) for w in exported.weights)


def test_an_export_is_refused_without_harm(run, tmp_path):
    with pytest.raises(UsageError, match=r"only 2 survive \(4, 8\)"):
        tfengine.export(run, tmp_path / "e", checkpoint=8, average=3)
    (run / "checkpoints/8").rename(tmp_path / "8")
    with pytest.raises(UsageError, match=r"only 1 survive \(12\)"):
        tfengine.export(run, tmp_path / "e", checkpoint=12, average=2)
    (tmp_path / "8").rename(run / "checkpoints/8")
    with pytest.raises(UsageError, match="not an empty folder"):
        tfengine.export(run, run)
    with pytest.raises(UsageError, match="steps: 4, 8, 12"):
        tfengine.export(run, tmp_path / "e", checkpoint=5)
    assert not (tmp_path / "e").exists()


def test_blank_lines_stay_and_several_outputs_share_a_line(run, tmp_path, cli, capsys):
    (tmp_path / "in").write_bytes("ant\r\n \r\nbee\rcat\r\n\r\n".encode("utf-16"))
    several = ["--set", "decode={beam_size: 3, n_best: 2, max_length: 5}"]
    assert cli("predict", "--model_dir", run, "--input", tmp_path / "in", *several) == 0
    lines = capsys.readouterr().out.split("\n")[:-1]
    assert [line.count("\t") for line in lines] == [1, 0, 1, 0] and lines[1] == lines[3] == ""


def test_a_table_keeps_its_columns_and_no_cell_is_a_formula(run, tmp_path, cli):
    (tmp_path / "in.csv").write_text('id,Source,text\n-7,ant bee,=1+1\n@8,"cat,\ndog",b\n')
    for name in ("out.csv", "out.jsonl"):
        files = ["--input", tmp_path / "in.csv", "--output", tmp_path / name]
        assert cli("predict", "--model_dir", run, *files) == 0
    expected = texts(tfengine.predict(run, ["ant bee", "cat,\ndog"]))
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["id"], row["input_text"]) for row in rows] == [("-7", "'=1+1"), ("'@8", "b")]
    assert texts(rows) == texts(runs.lines(tmp_path / "out.jsonl")) == expected
    assert runs.lines(tmp_path / "out.jsonl")[0]["input_text"] == "=1+1"


def test_bad_input_spares_the_earlier_output(run, tmp_path, cli, messages):
    (tmp_path / "in").write_bytes(b"ant\ncaf\xe9\n")
    (tmp_path / "out").write_text("earlier")
    files = ["--input", tmp_path / "in", "--output", tmp_path / "out"]
    assert cli("predict", "--model_dir", run, *files) == 2
    assert "in:2" in messages[-1] and "--encoding" in messages[-1]
    assert (tmp_path / "out").read_text() == "earlier"
    assert cli("predict", "--model_dir", run, *files, "--encoding", "latin-1") == 0


def test_tensorboard_gets_a_picture_of_each_traced_alignment(trained):
    (file,) = (trained / "tensorboard/dev").iterdir()
    events = (tf.compat.v1.Event.FromString(x.numpy()) for x in tf.data.TFRecordDataset(str(file)))
    values = {each.tag: each.tensor for event in events for each in event.summary.value}
    assert {"alignments/1", "alignments/2", "alignments/3"} <= values.keys()
    assert tf.io.decode_png(values["alignments/1"].string_val[2]).numpy().std() > 10
