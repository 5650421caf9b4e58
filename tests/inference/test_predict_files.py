"""Prediction through files and pipes, and what it refuses to overwrite."""

import contextlib
import csv
import io
import json
import os
import select
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfengine
from tests.support import runs
from tfengine import UsageError
from tfengine.data.readers import arrivals
from tfengine.data.readers.inputs import Inputs
from tfengine.data.readers.rows import TableRow
from tfengine.inference import predict_files
from tfengine.inference.predict import InferenceModel
from tfengine.inference.predict_files import predict_file, write_answers

TEXTS = ["ant", "bee cat dog eel", "fox gnu"]
LONG = " ".join(["ant"] * 8000)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    for shard in (1, 2):
        rows = (f"{text},{text[:3]}\n" for text, _ in runs.pairs(20, shard))
        (folder / f"train{shard}.csv").write_text("body,kind\n" + "".join(rows))
    split = {"file": str(folder / "train*.csv"), "text": "body", "label": "kind"}
    data = {"train": split, "tokenizer": "words"}
    options = runs.config(folder, model=runs.own_model("Pooled"), data=data, eval={})
    tfengine.train(folder / "run", options)
    return folder / "run"


@pytest.fixture(scope="module")
def model(classifier):
    return InferenceModel.open(classifier, (), None, None, "cpu")


@pytest.fixture(scope="module")
def labels(classifier):
    found = [each["label"] for each in tfengine.predict(classifier, TEXTS)]
    assert len(set(found)) > 1
    return found


def strict_json(line):
    return json.loads(line, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def line_from(descriptor):
    """Fails, and does not hang, if no answer comes."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([descriptor], [], [], 120)[0], "no answer came"
        line += (byte := os.read(descriptor, 1))
        assert byte
    return line.decode().rstrip()


@contextlib.contextmanager
def conversation(model, folder, name, form):
    """Yields a function that writes to prediction's input, and one that reads a line back."""
    os.mkfifo(source := folder / name)
    os.mkfifo(output := folder / "answers")
    asking, hearing = (os.open(path, os.O_RDWR) for path in (source, output))
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(predict_file, model, source, output, form)
        try:
            yield lambda text: os.write(asking, text.encode()), lambda: line_from(hearing)
        finally:
            os.close(asking)
        done.result()
    os.close(hearing)


@pytest.mark.parametrize("form", ["text", "jsonl", "csv"])
@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("in", "", "%s\n"),
        ("in.jsonl", "", '{"body": "%s"}\n\n'),
        ("in.csv", "id,body\r\n", '7,"%s"\r\n'),
        ("in.tsv", "body\tid\n", "%s\t7\n"),
        ("in", "id,body\n", "7,%s\n"),
    ],
)
def test_each_row_of_a_pipe_is_answered_before_the_next(
    model, labels, tmp_path, name, header, row, form
):
    heard = []
    with conversation(model, tmp_path, name, form) as (say, hear):
        say(header)
        for text in TEXTS:
            say(row % text)
            heard += [hear() for _ in range(1 + (form == "csv" and not heard))]
    rows = {"text": ({"label": x} for x in heard), "jsonl": map(json.loads, heard)}
    assert [each["label"] for each in rows.get(form, csv.DictReader(heard))] == labels


def test_half_a_row_holds_up_no_whole_one(model, labels, tmp_path):
    with conversation(model, tmp_path, "in.csv", "text") as (say, hear):
        say('body\nant\n"bee cat\ndog')
        assert hear() == labels[0]
        say(' eel"\n')
        assert hear() == labels[1]


def test_a_key_that_comes_after_the_header_is_refused(model, tmp_path):
    with (
        pytest.raises(UsageError, match=r"in\.jsonl:2: the column 'id' is new"),
        conversation(model, tmp_path, "in.jsonl", "csv") as (say, hear),
    ):
        say('{"body": "ant"}\n')
        hear()
        say('{"body": "ant", "id": 7}\n')


def test_the_command_answers_a_waiting_program_and_stops_while_it_waits(classifier, labels):
    with runs.start("predict", "--model_dir", classifier) as process:
        for text, label in zip(["", *TEXTS], ["", *labels], strict=True):
            print(text, file=process.stdin, flush=True)
            assert line_from(process.stdout.fileno()) == label
        process.terminate()
        assert (process.wait(), process.stderr.read()) == (143, "")


@pytest.mark.parametrize("is_live", [False, True])
def test_csv_is_written_a_full_group_at_a_time(model, monkeypatch, is_live):
    monkeypatch.setattr(predict_files, "EXAMPLES_AT_ONCE", 20)
    monkeypatch.setattr(arrivals, "PAUSE_SECONDS", 60)
    file, written, ahead = io.StringIO(), [], []
    file.flush = lambda: written.append(file.getvalue().count("\n") - 1)

    def rows():
        for line in range(110):
            ahead.append(line - max(written, default=0))
            yield TableRow(line, ("ant",), {"text": "ant"})

    write_answers(model, Inputs(rows(), "in", ["text"], False, is_live), file, "csv", iter(()))
    assert written == [20, 40, 60, 80, 100, 110] and max(ahead) <= 2 * 20


def test_csv_has_every_key_and_keeps_numbers(model, labels, tmp_path, monkeypatch):
    monkeypatch.setattr(predict_files, "EXAMPLES_AT_ONCE", 1)
    rows = [{"body": "ant", "id": "-.5"}, {"body": "ant", "probability_ant": -np.inf, "late": -2}]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    predict_file(model, tmp_path / "in.jsonl", tmp_path / "out.csv")
    first, second = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (first["id"], first["late"], second["late"]) == ("-.5", "", "-2")
    assert second["input_probability_ant"] == "" and second["label"] == labels[0]
    assert sum(float(second[f"probability_{x}"]) for x in model.classes) == pytest.approx(1)


@pytest.mark.parametrize("way", ["name", "link", "hard link", "standard input", "standard output"])
def test_the_input_is_never_the_output(model, tmp_path, monkeypatch, way):
    (source := tmp_path / "same.txt").write_text("ant\n")
    (tmp_path / "link").symlink_to(source)
    (tmp_path / "hard link").hardlink_to(source)
    files = {"standard input": (None, source), "standard output": (source, None)}
    files = files.get(way, (source, source if way == "name" else tmp_path / way))
    with source.open() as reading, source.open("a") as appending, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", reading)
        patch.setattr(sys, "stdout", appending)
        with pytest.raises(UsageError, match="is the input"):
            predict_file(model, *files)
    assert source.read_text() == "ant\n"


def test_no_run_and_no_training_data_is_overwritten(model, classifier, labels, run, tmp_path):
    (source := tmp_path / "in").write_text("ant\n")
    (tmp_path / "link").symlink_to(classifier / "train.jsonl")
    before = runs.contents(classifier.parent), runs.contents(run)
    own = [classifier / name for name in ("config.yaml", "checkpoints/12/state.json", "scores/a")]
    for output in [*own, tmp_path / "link", run / "best.json"]:
        with pytest.raises(UsageError, match="would change the files of the run"):
            predict_file(model, source, output)
    with pytest.raises(UsageError, match=r"is the run's data\.train\.file"):
        predict_file(model, source, classifier / "../train2.csv")
    with pytest.raises(UsageError, match="would change the files of the run"):
        tfengine.export(run, run / "checkpoints/16")
    assert (runs.contents(classifier.parent), runs.contents(run)) == before
    predict_file(model, source, run / "mine.txt")
    assert (run / "mine.txt").read_text().split() == labels[:1]


def test_a_private_output_stays_private_and_a_read_only_one_is_refused(model, labels, tmp_path):
    (source := tmp_path / "in").write_text("ant\n")
    (output := tmp_path / "out").write_text("earlier")
    output.chmod(0o444)
    with pytest.raises(UsageError, match="read-only"):
        predict_file(model, source, output)
    assert output.read_text() == "earlier"
    output.chmod(0o600)
    predict_file(model, source, output)
    assert (stat.S_IMODE(output.stat().st_mode), output.read_text()) == (0o600, f"{labels[0]}\n")


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet", "out.tfrecord.gz", "vectors.NPY"])
def test_text_is_not_written_under_the_name_of_a_binary_format(model, tmp_path, name):
    (source := tmp_path / "in").write_text("ant\n")
    with pytest.raises(UsageError, match=f"{name} names a binary format"):
        predict_file(model, source, tmp_path / name)
    assert not (tmp_path / name).exists()


def test_a_descriptor_is_appended_to(model, labels, tmp_path):
    (source := tmp_path / "in").write_text("ant\n")
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as file:
        predict_file(model, source, Path(f"/dev/fd/{file.fileno()}"))
    assert log.read_text().split() == ["earlier", labels[0]]


def test_a_line_that_is_cut_is_named(classifier, labels, messages):
    assert tfengine.predict(classifier, ["ant", LONG, LONG])[1]["label"] == labels[0]
    (message,) = messages
    assert message.startswith("inputs:2: reading the first 256 of its 8,000 tokens")


def test_a_long_line_pads_no_other_and_too_long_a_one_is_not_run(finished_run, messages):
    model, shapes = InferenceModel.open(finished_run, (), None, None, "cpu"), []
    function, _ = model._predictor.function, model.outputs
    model._predictor.function = lambda x: shapes.append(x["source"].shape) or function(x)
    texts = [TEXTS[0], LONG, TEXTS[1], " ".join(["bee"] * 2048), TEXTS[2]]
    answers = list(model.answer(enumerate(([each] for each in texts), 1), "in"))
    assert sorted(shapes) == [(1, 2049), (3, 5)]
    assert answers[1] == {"text": None, "score": None, "error": messages[0]}
    assert messages[0].startswith("in:2: not answered, since its 8,000 tokens")
    alone = tfengine.predict(finished_run, texts, {"data.max_length": 8000, "batching.size": 1})
    assert "error" not in alone.pop(1)
    assert [answers[0], *answers[2:]] == [pytest.approx(each, abs=1e-4) for each in alone]


def test_an_unanswered_line_keeps_its_place_and_gives_status_3(finished_run, tmp_path, cli):
    (source := tmp_path / "in").write_text(f"ant\n{LONG}\nbee cat\n")
    assert (
        cli(
            "predict",
            "--model_dir",
            finished_run,
            "--input",
            source,
            "--output",
            tmp_path / "out.csv",
        )
        == 3
    )
    model = InferenceModel.open(finished_run, (), None, None, "cpu")
    first, last = (each["text"] for each in model.answer([(1, ["ant"]), (2, ["bee cat"])], ""))
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["text"] for row in rows] == [first, "", last] and rows[1]["score"] == ""
    assert predict_file(model, source, tmp_path / "out") == 1
    assert (tmp_path / "out").read_text().splitlines() == [first, "", last]
    predict_file(model, source, tmp_path / "out.jsonl")
    assert [each["text"] for each in runs.lines(tmp_path / "out.jsonl")] == [first, None, last]


def test_a_label_from_nan_is_no_answer(classifier, labels, tmp_path, messages):
    model = InferenceModel.open(classifier, (), None, None, "cpu")
    (word,) = model.corpus([(1, ["hen"])], "").columns["text"].values
    graph = model._predictor.function.get_concrete_function().graph
    table = next(each for each in graph.variables if "embedding" in each.name)
    table[word].assign(tf.fill(table.shape[1:], np.nan))
    (tmp_path / "in").write_text("hen\nant\n")
    assert predict_file(model, tmp_path / "in", tmp_path / "out.jsonl") == 1
    rows = list(map(strict_json, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [row["label"] for row in rows] == [None, labels[0]] and "in:1: not" in messages[0]


def test_scores_are_json_and_an_export_refuses_too_long_an_input(finished_run, tmp_path):
    decode = {"decode": {"beam_size": 30, "n_best": 30, "max_length": 1}}
    (answer,) = tfengine.predict(finished_run, ["ant"], decode)
    scores = strict_json(json.dumps(answer))["scores"]
    assert scores[0] > -9 and scores[-1] == np.finfo(np.float32).min
    exported = tf.saved_model.load(tfengine.export(finished_run, tmp_path / "e", decode))
    serve = exported.signatures["serving_default"]
    served = serve(source=tf.constant(["ant", " ".join(["ant"] * 2048)]))
    assert served["scores"][0].numpy().tolist() == pytest.approx(scores, rel=1e-4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="over the limit of 2,048 tokens"):
        serve(source=tf.constant([" ".join(["ant"] * 2049)]))
