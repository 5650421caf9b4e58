"""Cached, sharded and mapped data, each against the same data as plain lists in memory."""

import gzip
import json
import os
import random
import shutil
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tfengine
from tests.support import runs
from tfengine.builders.preparation import prepare, request
from tfengine.core.arrays import IN_MEMORY
from tfengine.core.errors import UsageError
from tfengine.data.cache.loading import load_split
from tfengine.data.cache.store import Cache, CacheOptions
from tfengine.data.examples import Examples
from tfengine.data.fields import TextField
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.split import read_rows
from tfengine.data.tokenizers import cleaning, piece_learning, tokens
from tfengine.storage.run_directory import RunDirectory

FIELDS = ["source", "target"]
ROWS = [*runs.pairs(30), ("", ""), ("é ant", ""), *runs.pairs(30, seed=2, longest=9)]


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch, tmp_path):
    """Tiny data then takes every path that a large corpus does."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("tfengine.data.cache.loading.SMALLEST_CACHED_BYTES", 0)
    monkeypatch.setattr("tfengine.data.examples._MOST_IN_A_PART", 25)
    monkeypatch.setattr("tfengine.data.cache.stored_examples._TEXTS_AT_ONCE", 5)
    monkeypatch.setattr("tfengine.data.cache.entry._SMALLEST_MAPPED_BYTES", 1)
    monkeypatch.setattr("tfengine.core.arrays._BYTES_LEFT_MAPPED", 0)
    monkeypatch.setattr("tfengine.core.arrays._ROWS_IN_A_SLICE", 40)


def load(store=None, **split):
    store = store or Cache(CacheOptions(), "")
    return load_split(SplitOptions(**split), FIELDS, "data.train", store)


def sharded(folder, rows, cuts):
    bounds, suffixes = [0, *cuts, len(rows)], {"source": "source.gz", "target": "target"}
    for number in range(len(cuts) + 1):
        for position, field in enumerate(FIELDS):
            part = rows[bounds[number] : bounds[number + 1]]
            text = "".join(f"{row[position]}\n" for row in part).encode()
            # From 9, since 10 would sort before it as text.
            path = folder / f"part-{9 + number}.{suffixes[field]}"
            path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return {field: str(folder / f"part-*.{suffixes[field]}") for field in FIELDS}


def prepared(folder, data, **sections):
    run = RunDirectory(folder / "unused")
    config = {"model": "transformer", "data": data, "batching": {"size": 8}} | sections
    return prepare(run, request(run, config, (), None))


def all_of(made):
    """Everything about the data that training depends on."""
    task_data = made.datasets["main"]
    batches = [task_data.batched.batch(each) for each in task_data.sampler.batches(1)]
    batches += [corpus.batch(np.arange(len(corpus))) for corpus in task_data.dev.values()]
    arrays = [(*each.inputs.values(), each.targets, each.mask) for each in batches]
    lists = [[(array.dtype, array.tolist()) for array in each] for each in arrays]
    return lists, list(made.corpora.values()), made.builder.vocabularies.fingerprints()


def forbid_preparing(monkeypatch):
    monkeypatch.setattr("tfengine.data.cache.loading.read_rows", None)
    monkeypatch.setattr("tfengine.data.cache.stored_examples._Texts.joined", None)
    monkeypatch.setattr(TextField, "column", None)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(*[st.text("aé𝄞 \t", max_size=3)] * 2), max_size=14), st.data())
def test_shards_read_as_one_file_does(tmp_path_factory, rows, data):
    folder, rows = tmp_path_factory.mktemp("[shards]"), [*rows, ("a", "b")]
    cuts = sorted(data.draw(st.lists(st.integers(0, len(rows) - 1), max_size=3)))
    whole = SplitOptions(**runs.write_pairs(folder, "whole", rows))
    expected = Examples.of(read_rows(whole, FIELDS, ""), dict.fromkeys(FIELDS, ""))
    chosen = np.array(data.draw(st.lists(st.integers(0, len(rows) - 1))), np.int64)
    # Otherwise a shard that ends in an empty side is refused.
    split = sharded(folder, rows, cuts) | {"as_written": True}
    for examples in (load(IN_MEMORY, **split), load(**split), load(**split)):
        assert examples.fingerprint == expected.fingerprint
        part, wanted = examples.select(chosen), expected.select(chosen)
        assert list(part.rows()) == list(wanted.rows())
        assert (part.blank.tolist(), part.fingerprint) == (
            wanted.blank.tolist(),
            wanted.fingerprint,
        )
        dumped = Examples.from_record(json.loads(json.dumps(part.as_record())))
        for index, row in enumerate(chosen):
            shard = sum(cut <= row for cut in cuts)
            place = f"{folder}/part-{9 + shard}.target:{row + 1 - [0, *cuts][shard]}"
            assert part.place(index, "target") == dumped.place(index, "target") == place
            assert part.text(index, "target") == dumped.text(index, "target") == rows[row][1]


@pytest.mark.parametrize(
    "data",
    [
        {"tokenizer": {"size": 40}, "dev": {"fraction": 0.2}, "max_length": 12, "sample": 20},
        {"tokenizer": {"lowercase": True}, "first": 50, "max_length": 4, "too_long": "truncate"},
    ],
)
def test_cold_warm_sharded_and_uncached_data_are_the_same(tmp_path, monkeypatch, data):
    given = [dict(zip(FIELDS, row, strict=True)) for row in ROWS]
    expected = all_of(prepared(tmp_path, data | {"train": given}))
    one_file = data | {"train": runs.write_pairs(tmp_path, "whole", ROWS)}
    assert all_of(prepared(tmp_path, one_file, cache={"enabled": False})) == expected
    assert not (tmp_path / "cache").exists()
    assert all_of(prepared(tmp_path, one_file)) == expected
    in_shards = data | {"train": sharded(tmp_path, ROWS, [31, 40])}
    assert all_of(prepared(tmp_path, in_shards)) == expected
    forbid_preparing(monkeypatch)
    for warm in (one_file, in_shards):
        assert all_of(prepared(tmp_path, warm)) == expected


@pytest.mark.parametrize(
    ("model", "fields", "data"),
    [
        ("classifier", {"label": 1, "weight": 3}, {"class_weights": "balanced", "skip_labels": 2}),
        ("tagger", {"tags": 2}, {"max_length": 5}),
        ("language_model", {}, {"window": 4, "max_length": 5}),
    ],
)
def test_other_fields_are_cached_too(tmp_path, monkeypatch, model, fields, data):
    rows = [[a, str(n % 3), b, str(n / 8)] for n, (a, b) in enumerate(runs.pairs(60))]
    (tmp_path / "a.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    fields, data = {"text": 0, **fields}, data | {"tokenizer": "words"}
    given = [{name: row[column] for name, column in fields.items()} for row in rows]
    expected = all_of(prepared(tmp_path, data | {"train": given}, model=model))
    data["train"] = {"file": str(tmp_path / "a.tsv"), "header": False, **fields}
    assert all_of(prepared(tmp_path, data, model=model)) == expected
    forbid_preparing(monkeypatch)
    assert all_of(prepared(tmp_path, data, model=model)) == expected


def test_no_change_is_answered_from_the_cache(tmp_path):
    path = tmp_path / "a.tsv"
    path.write_text("".join(f"{a}\t{b}\n" for a, b in runs.pairs(20)))
    (tmp_path / "words").write_text("ant\nbee\n")
    train = {"file": str(path), "source": 0, "target": 1, "header": False}
    data = {"train": train, "tokenizer": {"type": "words", "vocabulary": tmp_path / "words"}}
    seen = []

    def check(changes):
        data.update(changes)
        seen.append(all_of(prepared(tmp_path, data)))
        assert seen[-1] == all_of(prepared(tmp_path, data, cache={"enabled": False}))
        assert seen[-1] not in seen[:-1]

    check({})
    check({"tokenizer": data["tokenizer"] | {"lowercase": True}})
    check({"tokenizer": "words"})
    check({"tokenizer": {"type": "words", "size": 9}})
    check({"max_length": 4})
    check({"max_length": 3})
    check({"too_long": "truncate"})
    check({"first": 10})
    check({"train": train | {"header": True}})
    check({"train": train | {"source": 1, "target": 0}})
    before = path.stat()
    path.write_text(path.read_text().replace("ant", "asp"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    check({})


def test_a_run_outlives_its_cache_and_its_sharding(tmp_path, finished_run, trusted_model):
    config = runs.config(tmp_path, cache={"folder": tmp_path / "own"})
    with pytest.raises(runs.Crash):
        tfengine.train(tmp_path / "run", config, should_stop=runs.crash_after(6))
    shutil.rmtree(tmp_path / "own")
    config["data"]["train"] = sharded(tmp_path, runs.pairs(40), [7])
    tfengine.train(tmp_path / "run", config)
    runs.assert_close(runs.last_variables(tmp_path / "run"), runs.last_variables(finished_run))
    assert runs.scores(tmp_path / "run") == runs.scores(finished_run)
    assert not (tmp_path / "cache").exists()


def test_lists_start_from_the_config_and_errors_name_the_shard(tmp_path):
    (tmp_path / "a.csv").write_text("text,tags\na b,X Y\n")
    (tmp_path / "b.jsonl").write_text('{"text": "a", "tags": "X"}\n{"text": "a", "tags": "X Y"}\n')
    train = {"file": ["a.csv", "*.jsonl"], "text": "text", "tags": "tags"}
    (tmp_path / "c.yaml").write_text(json.dumps({"model": "tagger", "data": {"train": train}}))
    for _ in ("cold", "warm"):
        with pytest.raises(UsageError, match=r"b\.jsonl:2: 2 tags for 1 words"):
            tfengine.train(tmp_path / "run", tmp_path / "c.yaml")


def test_a_text_may_hold_a_zero_and_a_field_nothing(tmp_path):
    rows = [("a\0é", ""), ("\0", ""), ("b", "")]
    (tmp_path / "a.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    examples = load(file=tmp_path / "a.jsonl", source=0, target=1)
    assert list(examples.rows()) == rows and examples.texts["source"][1:] == ["\0", "b"]
    assert examples.fingerprint == Examples.of(enumerate(rows), examples.origins).fingerprint


def test_shards_that_cannot_be_paired_are_refused(tmp_path):
    split = sharded(tmp_path, ROWS, [10, 20])
    with pytest.raises(UsageError, match=r"data\.train\.target: no file matches .*\*\.de"):
        load(**split | {"target": str(tmp_path / "*.de")})
    (tmp_path / "part-10.target").write_text("one line\n")
    with pytest.raises(UsageError, match=r"part-10\.source\.gz has 10 lines and .*part-10\.target"):
        load(**split)
    (tmp_path / "part-10.target").unlink()
    with pytest.raises(UsageError, match="3 for source and 2 for target"):
        load(**split)


def test_a_warm_start_repeats_warnings_under_the_new_name(tmp_path, monkeypatch, messages):
    (tmp_path / "old.tsv").write_text('"a b"\t"c d"\n')
    options = {"source": 0, "target": 1, "header": False, "as_written": True}
    load(file=tmp_path / "old.tsv", **options)
    forbid_preparing(monkeypatch)
    moved = (tmp_path / "old.tsv").rename(tmp_path / "new.tsv")
    assert load(file=moved, **options).place(0) == f"{moved}:1"
    cold, warm = messages
    assert "old.tsv:1: keeping the quotes" in cold and warm == cold.replace("old.tsv", "new.tsv")


def test_a_file_that_changes_while_it_is_read_is_not_cached(tmp_path, monkeypatch):
    split = runs.write_pairs(tmp_path, "a", ROWS)

    def rewriting(*arguments):
        runs.write_pairs(tmp_path, "a", ROWS[:5])
        return read_rows(*arguments)

    with monkeypatch.context() as patch, pytest.raises(UsageError, match="changed while it was"):
        patch.setattr("tfengine.data.cache.loading.read_rows", rewriting)
        load(**split)
    assert len(load(**runs.write_pairs(tmp_path, "a", ROWS))) == len(ROWS)


def test_holding_out_and_dropping_copy_no_text_or_ids(tmp_path, monkeypatch):
    monkeypatch.setattr("tfengine.data.examples._MOST_IN_A_PART", 1000)
    monkeypatch.setattr("tfengine.core.arrays._ROWS_IN_A_SLICE", 1 << 14)
    monkeypatch.setattr("tfengine.evaluation.references._SAMPLE_SIZE", 4)
    rows = [
        ("a" * 3999 + " b" * (n // 2) + " c" * (1000 - n // 2 + n % 2),) * 2 for n in range(300)
    ]
    data = {"train": runs.write_pairs(tmp_path, "a", rows), "tokenizer": "words"}
    data |= {"dev": {"fraction": 0.5}, "max_length": 1001, "first": 140}
    prepared(tmp_path, data)
    tracemalloc.start()
    try:
        made = prepared(tmp_path, data)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # The text that is trained on takes 0.8 MB, and its ids 0.5 MB.
    assert 50 < len(made.datasets["main"].train) < 90 and peak < 400_000


def test_vocabularies_are_learnt_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(piece_learning, "_MOST_TEXTS", 100)
    texts = [str(number) for number in range(1000)]
    sample = list(piece_learning._sample(texts))
    assert 70 < len(sample) < 130 and int(sample[-1]) > 900
    assert sample == list(piece_learning._sample(texts))
    monkeypatch.setattr(piece_learning, "_MOST_CHARACTERS", 90)
    assert 15 < len(list(piece_learning._sample(texts))) < 45

    texts += ["a a a b b c"] * 100
    random.Random(0).shuffle(texts)
    monkeypatch.setattr(cleaning, "_TEXTS_AT_ONCE", 50)
    monkeypatch.setattr(tokens, "_MOST_COUNTED", 40)
    learnt = tokens.WordTokenizer.learn(iter(texts), None).tokens()
    assert learnt[:3] == ["a", "b", "c"] and len(learnt) <= 40
