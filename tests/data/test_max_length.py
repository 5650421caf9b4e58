"""`data.max_length` as a mapping by field."""

import shutil

import pytest
import tensorflow as tf

import tfengine
from tests.support import runs
from tests.support.published import TEXTS, publish
from tests.support.steps import prepared
from tfengine import UsageError
from tfengine.api.reports.startup import _task_rows
from tfengine.config.loading import RawConfig
from tfengine.core.arrays import IN_MEMORY

LENGTHS = [(source, target) for source in range(1, 6) for target in range(1, 9)]
ROWS = [{"source": "ant " * source, "target": "bee " * target} for source, target in LENGTHS]
LIMITS = {"source": 2, "target": 6}


def config(max_length, model="transformer", rows=ROWS, **data):
    return {"model": model, "data": {"train": rows, "max_length": max_length, **data}}


def lengths_in(run):
    columns = run.datasets["main"].train.columns.values()
    ids = ((column.lengths - 1).tolist() for column in columns)  # without the end marker
    return list(zip(*ids, strict=True))


def test_each_field_is_dropped_or_cut_at_its_own_limit(tmp_path):
    run = prepared(tmp_path, config(LIMITS, tokenizer="words"))
    assert lengths_in(run) == [(s, t) for s, t in LENGTHS if s <= 2 and t <= 6]
    assert run.config.decode.max_length == 6
    assert (
        "28 over data.max_length={source: 2, target: 6}, dropped; the longest source has 5 tokens, "
        "at data.train:33"
    ) in [text for _, text in _task_rows(run, "main")]
    run = prepared(tmp_path, config(LIMITS, tokenizer="words", too_long="truncate"))
    assert lengths_in(run) == [(min(s, 2), min(t, 6)) for s, t in LENGTHS]


def test_the_cache_tells_limits_apart(tmp_path):
    split = runs.write_pairs(tmp_path, "train", [tuple(row.values()) for row in ROWS] * 100)
    for source, target in [(2, 6), (6, 2), (2, 2)]:
        limits = {"source": source, "target": target}
        run = prepared(tmp_path, config(limits, rows=split, tokenizer="words", too_long="truncate"))
        assert lengths_in(run) == [(min(s, source), min(t, target)) for s, t in LENGTHS] * 100
    assert run.datasets["main"].train.examples.store is not IN_MEMORY


def test_tags_are_cut_with_their_words(tmp_path):
    rows = [{"text": "a b c", "tags": "X Y Z"}]
    run = prepared(tmp_path, config({"text": 2}, "tagger", rows, too_long="truncate"))
    assert [each.lengths[0] for each in run.datasets["main"].train.columns.values()] == [2, 2]


@pytest.mark.parametrize(("model", "default"), [("transformer", 256), ("character", 1000)])
def test_a_field_that_is_left_out_keeps_its_default(model, default):
    found = RawConfig(config({"source": 9}, model)).config().data.max_length
    assert found == {"source": 9, "target": default}


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"txet": 5}, r"data\.max_length\.txet: this model has no such field; did you mean text\?"),
        ({"label": 5}, r"data\.max_length\.label: .* Set that of text"),
        ({"text": 0}, r"data\.max_length\.text: must be greater than 0"),
        ("many", r"data\.max_length: expected a whole number"),
    ],
)
def test_a_wrong_limit_is_refused(limits, cause):
    with pytest.raises(UsageError, match=cause):
        RawConfig(config(limits, "classifier", [{"text": "a", "label": "b"}])).config()


@pytest.mark.slow
def test_two_fields_share_a_published_models_positions_as_stated(tmp_path):
    publish(tmp_path / "published", "gpt2", "language_model")  # 120 positions, and 90 for the two
    model = {"type": "language_model", "pretrained": str(tmp_path / "published")}
    rows = [{"source": text, "target": "fly"} for text in TEXTS]
    dev = [{"source": "~" * 100, "target": "~" * 100}]
    run = prepared(tmp_path, config({"source": 80}, model, rows, dev=dev))
    assert run.config.data.max_length == {"source": 80, "target": 10}
    columns = run.datasets["main"].dev["dev"].columns.values()
    assert [each.lengths[0] - 1 for each in columns] == [80, 10]
    with pytest.raises(UsageError, match="at most 90 tokens in source and target together"):
        prepared(tmp_path, config({"source": 80, "target": 11}, model, rows))


def test_prediction_and_an_export_keep_the_limit_of_the_input(finished_run, tmp_path):
    long, limits = "ant " * 2100, {"data.max_length": {"source": 5, "target": 3000}}
    (answer,) = tfengine.predict(finished_run, [long], limits)
    assert "limit of 2,048. Split it, or set data.max_length.source higher" in answer["error"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="limit of 2,048"):
        runs.served(tfengine.export(finished_run, tmp_path / "export", limits), [long])

    model = tfengine.load(finished_run, limits | {"data.too_long": "truncate"})
    assert model.score([{"source": long, "target": "ANT " * 7}])[0]["tokens"] == 8
    texts = ["ant bee cat dog eel fox gnu hen", "ant bee cat dog eel", "ant bee cat dog"]
    cut, whole, shorter = (model.predict([text])[0] for text in texts)
    assert cut["score"] == pytest.approx(whole["score"]) != pytest.approx(shorter["score"])


@pytest.mark.parametrize(("target", "restarts"), [(256, False), (4, True)])
def test_only_another_limit_starts_a_new_epoch(finished_run, tmp_path, messages, target, restarts):
    run = shutil.copytree(finished_run, tmp_path / "run")
    tfengine.train(run, None, {"data.max_length": {"target": target}, "train.max_steps": 13})
    assert any("a new epoch starts here" in each for each in messages) == restarts
