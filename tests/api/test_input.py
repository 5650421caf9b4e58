"""Training data, from the files to the start-up report and the dry run."""

import gzip
import re
import subprocess

import pytest

import tfengine
from tests.support import runs
from tfengine import UsageError

LONG = " ".join(["ant"] * 20_000)


def with_rows(folder, rows, **data):
    options = runs.config(folder, train={"max_epochs": 1})
    options["data"] |= {"train": runs.write_pairs(folder, "rows", rows), **data}
    return options


@pytest.mark.parametrize("split", ["train", "dev"])
def test_unequal_files_are_refused_with_both_counts(tmp_path, split):
    options = runs.config(tmp_path)
    (tmp_path / f"{split}.source").write_text("ant\n" * 100)
    (tmp_path / f"{split}.target").write_text("ANT\n" * 99)
    with pytest.raises(UsageError, match=rf"{split}\.source.*100.*{split}\.target.*99"):
        tfengine.train(tmp_path / "run", options)
    assert not (tmp_path / "run").exists()


def test_files_as_people_save_them_train_the_same_model(tmp_path, finished_run):
    options, rows = runs.config(tmp_path), runs.pairs(40)
    table = "Animals\r\n\r\n Source ;TARGET\r\n" + "\r\n".join(f'"{a}";{b}' for a, b in rows)
    (tmp_path / "train.csv").write_bytes(table.encode("utf-16"))
    options["data"]["train"] = {
        "file": tmp_path / "train.csv",
        "source": "source",
        "target": "target",
    }
    source = (tmp_path / "dev.source").read_text().replace(" ", "\r", 1).replace("\n", "\r\n")
    (tmp_path / "dev.source.gz").write_bytes(gzip.compress(source.encode("utf-8-sig")))
    options["data"]["dev"]["source"] = str(tmp_path / "dev.source.gz")
    tfengine.train(tmp_path / "run", options)
    runs.assert_same_run(tmp_path / "run", finished_run)


def test_empty_and_long_examples_are_dropped_whole_and_counted(tmp_path, messages):
    rows = [*runs.pairs(40), ("", "ANT"), ("ant", " "), (LONG, "ANT")]
    tfengine.train(tmp_path / "run", with_rows(tmp_path, rows))
    report = "\n".join(messages)
    assert "43 examples read, 3 dropped" in report and "2 dropped for an empty field" in report
    assert re.search(r"1 over data.max_length=256, dropped.* 20000 tokens.*rows.source:43", report)
    (record,) = runs.log(tmp_path / "run")
    tokens = sum(len(target.split()) + 1 for _, target in runs.pairs(40))
    assert (record["examples"], record["target_tokens"]) == (40, tokens)


def test_long_examples_can_be_cut_instead(tmp_path, messages):
    options = with_rows(tmp_path, [("ant", LONG)], too_long="truncate", max_length=10)
    tfengine.train(tmp_path / "run", options)
    assert runs.log(tmp_path / "run")[0]["target_tokens"] == 11
    assert any("truncated" in message for message in messages)


@pytest.mark.parametrize(
    ("rows", "overrides", "message"),
    [
        (
            [("ant bee", "ANT")] * 3,
            {"data.max_length": 1},
            "3 examples read and 3 dropped.*max_length=1",
        ),
        (
            [("", "ANT"), ("ant", "")],
            {"data.train.as_written": True},
            "2 examples read and 2 dropped, 2 with an empty field",
        ),
        ([("a", "A"), ("a", "A " * 9)], {"batching.max_tokens": 9}, "target:2: 10 tokens exceed"),
        (runs.pairs(5), {"batching.exact": True}, "one full batch of 6"),
        (runs.pairs(5), {"data.dev": {"examples": 5}}, "none to train on"),
        (runs.pairs(5), {"eval.metrics": ["blue"]}, "did you mean bleu"),
    ],
)
def test_data_that_cannot_train_is_refused(tmp_path, rows, overrides, message):
    with pytest.raises(UsageError, match=message):
        tfengine.train(tmp_path / "run", with_rows(tmp_path, rows), overrides)


def test_empty_files_are_refused(tmp_path):
    options = runs.config(tmp_path)
    for field in ("source", "target"):
        (tmp_path / f"train.{field}").write_text("")
    with pytest.raises(UsageError, match=r"data\.train is empty: 0 examples read"):
        tfengine.train(tmp_path / "run", options)


def test_a_held_out_part_is_neither_trained_on_nor_in_the_vocabulary(tmp_path):
    rows = [(f"w{number}", "A") for number in range(50)]
    tfengine.train(tmp_path / "run", with_rows(tmp_path, rows, dev={"fraction": 0.2}))
    assert runs.log(tmp_path / "run")[0]["examples"] == 40
    assert len((tmp_path / "run/vocabulary/shared.txt").read_text().split()) == 41
    assert tfengine.evaluate(tmp_path / "run", checkpoint=7) == runs.scores(tmp_path / "run")[7]
    assert runs.scores(tmp_path / "run")[7]["examples"] == 10
    runs.write_pairs(tmp_path, "rows", [("new", "A"), *rows])
    with pytest.raises(UsageError, match="would score trained examples"):
        tfengine.evaluate(tmp_path / "run")


def test_a_sample_is_drawn_from_the_first_examples(tmp_path):
    rows = [("ant", "A")] * 20 + [("ant", "A A A")] * 20
    tfengine.train(tmp_path / "run", with_rows(tmp_path, rows, first=20, sample=9))
    (record,) = runs.log(tmp_path / "run")
    assert (record["examples"], record["target_tokens"]) == (9, 18)


def test_no_epochs_train_nothing(tmp_path):
    run = tmp_path / "run"
    result = tfengine.train(run, runs.config(tmp_path, train={"max_epochs": 0}, schedule="linear"))
    assert (result.step, runs.steps(run), runs.log(run)) == (0, [0], [])


def test_metadata_holds_the_commit_and_whether_it_is_dirty(tmp_path):
    path = runs.config_file(tmp_path, train={"max_steps": 0})
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for words in (["init"], ["add", path], ["commit", "--no-verify", "--no-gpg-sign", "-m", "Add"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    for dirty in (False, True):
        tfengine.train(tmp_path / str(dirty), path)
        metadata = runs.record(tmp_path / str(dirty) / "metadata.json")
        assert (metadata["commit"], metadata["dirty"]) == (commit, dirty)
        path.write_text(path.read_text() + "\n")


def test_a_dry_run_reports_and_leaves_nothing(tmp_path, cli, capsys):
    path = runs.config_file(tmp_path, model=runs.TRANSFORMER)
    runs.write_pairs(tmp_path, "dev", [runs.pairs(1)[0], ("yak yak", "ANT")])
    assert cli("train", "--model_dir", tmp_path / "run", "--config", path, "--dry_run") == 0
    report, length = capsys.readouterr().out, len(runs.pairs(1)[0][0].split())
    assert re.search(rf"dev source .* {2 / (2 + length):.2%}", report)
    assert re.search(r"train target +1 .* 6 +0\.00%", report)
    for part in [
        "1 of 2 inputs (50.0%)",
        "% padding",
        "model/encoder/",
        "largest batch: 6 examples",
    ]:
        assert part in report
    assert not (tmp_path / "run").exists()


def test_a_dry_run_catches_a_model_that_leaks_padding(tmp_path, cli, messages):
    data = {"train": runs.write_pairs(tmp_path, "all", runs.pairs(20)), "tokenizer": "words"}
    data["train"]["label"] = data["train"].pop("target")
    for leaky, status in [(False, 0), (True, 2)]:
        path = runs.config_file(tmp_path, model=runs.own_model("Pooled", leaky=leaky), data=data)
        assert (
            cli("train", "--model_dir", tmp_path / "run", "--config", path, "--dry_run") == status
        )
    assert "leaks padding" in messages[-1]
