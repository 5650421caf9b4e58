"""Training and prediction from each format, from end to end."""

import random
import tomllib

import pytest

import tfengine
from tests.support import runs, tables
from tests.support.tables import LABELLED

QUICK = {"schedule": "constant", "optimizer": {"learning_rate": 0.02}, "eval": {"traces": 0}}


def test_the_extra_all_has_every_other_but_gpu():
    project = tomllib.loads((runs.ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    (named,) = extras["all"]
    assert set(named.removeprefix("tfengine[")[:-1].split(",")) == extras.keys() - {"all", "gpu"}


def test_the_command_predicts_from_parquet_and_from_a_sheet(finished_run, tmp_path, cli):
    records = [{"id": n, "source": source} for n, (source, _) in enumerate(runs.pairs(3))]
    rows = [["id", "source"], *(list(each.values()) for each in records)]
    tables.workbook(Old=rows[:2], New=rows).save(tmp_path / "a.xlsx")
    tables.write_parquet(tmp_path / "a.parquet", records)
    answers = []
    for given in ([tmp_path / "a.parquet"], [tmp_path / "a.xlsx", "--sheet", "New"]):
        output = ["--output", tmp_path / "out.json"]
        assert cli("predict", "--model_dir", finished_run, *output, "--input", *given) == 0
        answers.append([each | {"id": int(each["id"])} for each in runs.lines(output[1])])
    assert answers[0] == answers[1] and [each["id"] for each in answers[0]] == [0, 1, 2]


@pytest.mark.slow
def test_each_table_format_trains_to_the_weights_of_the_csv(tmp_path):
    pd, datasets = pytest.importorskip("pandas"), pytest.importorskip("datasets")
    records = [
        {"id": number, "text": text, "label": ["one", "many", None][number % 7 % 3]}
        for number, (text, _) in enumerate(runs.pairs(60))
    ]

    def trained(name, split):
        model = runs.TRANSFORMER | {"type": "classifier"}
        data = {"train": split, "dev": split, "tokenizer": "words"}
        options = {"model": model, "data": data, "batching": {"size": 8}, "train": {"max_steps": 5}}
        tfengine.train(run := tmp_path / "runs" / name, QUICK | options)
        return run

    reference = trained("csv", {"file": tables.write_csv(tmp_path / "a.csv", records), **LABELLED})
    frame = pd.DataFrame(records).astype({"label": pd.CategoricalDtype(["one", "many", "unused"])})
    classes = datasets.ClassLabel(names=["one", "many"])
    dataset = datasets.Dataset.from_list(records).cast_column("label", classes)
    dataset.to_parquet(tmp_path / "numbered.parquet")
    names = ["a.json", "a.parquet", "a.arrow", "zstd.arrows", "a.tfrecord.gz", "a.xlsx"]
    files = [tables.WRITERS[name](tmp_path / name, records) for name in names]
    splits = {
        path.name: {"file": path, **LABELLED} for path in [*files, tmp_path / "numbered.parquet"]
    }
    for name, split in (splits | {"frame": frame, "dataset": dataset}).items():
        run = trained(name, split)
        runs.assert_close(runs.last_variables(run), runs.last_variables(reference))
        assert runs.scores(run) == runs.scores(reference), name

    expected = tfengine.predict(reference, [each["text"] for each in records])
    assert tfengine.predict(run, frame) == tfengine.predict(run, dataset) == expected


@pytest.mark.slow
def test_a_tagger_trains_from_conll_and_its_span_f1_is_seqevals(tmp_path, cli):
    seqeval, draw = pytest.importorskip("seqeval.metrics"), random.Random(0)
    usual = {"cat": "B-PET", "dog": "I-PET", "fox": "B-WILD", "gnu": "I-WILD"}
    gold = {}
    for seed, name in enumerate(["train", "dev"]):
        sentences = [["#", *text.split()] for text, _ in runs.pairs(150, seed)]
        # Some tags are drawn at random, so that the score is neither 0 nor 100.
        gold[name] = [
            [usual.get(draw.choice(runs.WORDS) if draw.random() < 0.2 else w, "O") for w in words]
            for words in sentences
        ]
        blocks = (
            "".join(f"{word} NN {tag}\n" for word, tag in zip(words, tags, strict=True))
            for words, tags in zip(sentences, gold[name], strict=True)
        )
        (tmp_path / f"{name}.conll").write_text("\n".join(["-DOCSTART- -X- O\n", *blocks]))
    data = {name: {"file": tmp_path / f"{name}.conll"} for name in gold}
    options = {"model": runs.TRANSFORMER | {"type": "tagger"}, "train": {"max_steps": 40}}
    tfengine.train(run := tmp_path / "run", QUICK | options | {"data": data})

    files = ["--input", tmp_path / "dev.conll", "--output", tmp_path / "tags.txt"]
    assert cli("predict", "--model_dir", run, *files) == 0
    predicted = [line.split() for line in (tmp_path / "tags.txt").read_text().splitlines()]
    score = tfengine.evaluate(run)["metrics"]["span_f1"]
    assert 30 < score < 95
    assert score == pytest.approx(100 * seqeval.f1_score(gold["dev"], predicted), abs=1e-9)
