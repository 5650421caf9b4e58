import csv
import json

import pytest

import tfengine
from tests.support import runs
from tests.support.steps import prepared
from tfengine import UsageError
from tfengine.data.readers.inputs import read_inputs
from tfengine.data.readers.options import SplitOptions
from tfengine.inference.tables import id_of

LABELS = ["entailment", "-", "neutral", "contradiction"]
COLUMNS = {"text": "sentence1", "text_pair": "sentence2", "label": "gold_label"}


def write_snli(path, count, ids=True):
    with path.open("w") as file:
        for n, (source, target) in enumerate(runs.pairs(count)):
            row = {"gold_label": LABELS[n % 4], "sentence1": source * (1 + 99 * (n == 2))}
            row |= {"sentence2": target, **({"pairID": f"00{n}.jpg#0r1e"} if ids else {})}
            print(json.dumps(row), file=file)
    return path


def table(path):
    return list(csv.reader(path.read_text().splitlines()))


def test_snli_as_it_is_with_two_dev_sets_and_submissions(tmp_path, cli, messages):
    files = {
        n: write_snli(tmp_path / f"{n}.jsonl", 4, ids=False) for n in ("mismatched", "matched")
    }
    files["named"] = write_snli(tmp_path / "named.jsonl", 8)
    dev = {name: {"file": files[name], **COLUMNS} for name in ("matched", "mismatched")}
    options = {
        "model": {"type": "sentence_pair", "layers": 1, "width": 2, "filter_widths": []},
        "data": {"train": {"file": files["named"], **COLUMNS}, "dev": dev, "max_length": 9},
        "train": {"max_steps": 4},
        "eval": {"metrics": "error_rate", "submissions": {"every": 2, "files": files}},
    }
    tfengine.train(run := tmp_path / "run", options)
    assert "data.train: skipped 2 of 8 examples, labelled '-'." in messages
    record = runs.scores(run)[4]
    assert (record["data"], record["examples"], *record["others"]) == ("matched", 3, "mismatched")
    written = {path.stem: table(path) for path in (run / "submissions").iterdir()}
    assert written.keys() == {f"sub_{name}_{step}" for name in files for step in (2, 4)}
    ids = {name: [row[0] for row in written[f"sub_{name}_4"]] for name in files}
    assert ids["mismatched"] + ids["matched"] == ["pairID", *"0123", "pairID", *"4567"]
    assert ids["named"][1:] == [f"00{n}.jpg#0r1e" for n in range(8)]  # The third is over-long.
    assert {row[1] for row in written["sub_named_4"]} <= {"gold_label", *LABELS} - {"-"}

    arguments = ["--input", files["named"], "--format=csv", "--output", tmp_path / "out"]
    assert cli("predict", "--model_dir", run, *arguments) == 0
    assert table(tmp_path / "out") == written["sub_named_4"]


def test_a_table_named_txt_is_known_by_its_header(tmp_path):
    split = SplitOptions(
        file="SICK_train.txt", text="sentence_A", text_pair="sentence_B", label="x"
    )
    (tmp_path / "test.txt").write_bytes(b"pair_ID\tsentence_A\tsentence_B\r\n7\ta\tb\r\n")
    (tmp_path / "plain.txt").write_text("a\tb\n")
    assert read_inputs(tmp_path / "test.txt", split, ["text", "text_pair"]).is_table
    assert not read_inputs(tmp_path / "plain.txt", split, ["text", "text_pair"]).is_table
    (tmp_path / "test.tsv").write_text("x7\ta\tb\n")
    by_position = SplitOptions(file="a.tsv", id=0, text=1, text_pair=2, label=3)
    assert read_inputs(tmp_path / "test.tsv", by_position, ["text", "text_pair"]).is_table
    assert id_of({0: "x7", 1: "a"}, [0, "pairID"], iter([0])) == "x7"
    assert id_of({"a": "x", "pair_ID": "7"}, ["pairID"], iter([0])) == "7"


def test_a_missing_submission_file_or_a_second_vocabulary_is_refused_first(tmp_path):
    data = {"train": {"file": write_snli(tmp_path / "a.jsonl", 4), **COLUMNS}}
    options = {"model": {"type": "sentence_pair", "width": 2}, "data": data}
    with pytest.raises(UsageError, match=r"gone\.jsonl: no such file"):
        wanted = {"every": 1, "files": {"test": tmp_path / "gone.jsonl"}}
        tfengine.train(tmp_path / "run", options, {"eval.submissions": wanted})
    assert not (tmp_path / "run").exists()
    with pytest.raises(UsageError, match="one vocabulary"):
        prepared(tmp_path, options, {"data.tokenizers": {"text": "words", "text_pair": "words"}})
