"""Pretrained vectors, and the sparse updates of a large table."""

import numpy as np
import pytest

import tfengine
from tests.support import runs
from tests.support.steps import batch_of, prepared, update
from tests.test_families import FAMILIES
from tfengine import UsageError
from tfengine.builders.train_step import build_train_step
from tfengine.builders.word_vectors import load_vectors
from tfengine.core.variables import Role
from tfengine.runtime.devices import strategy_for
from tfengine.training import optimizer_step

ANT = np.arange(16) / 16
ROWS = [{"text": text, "label": text[:3]} for text, _ in runs.pairs(12)]


@pytest.fixture
def vectors(tmp_path):
    (tmp_path / "vectors.txt").write_text("ant " + " ".join(map(str, ANT)))
    return {"file": tmp_path / "vectors.txt"}


def pooled(optimizer, vectors=None, width=16):
    tokenizer = {"type": "words", "vectors": vectors}
    options = {"model": runs.own_model("Pooled", width=width), "optimizer": optimizer}
    return options | {"data": {"train": ROWS, "tokenizer": tokenizer}, "schedule": "constant"}


@pytest.mark.parametrize("name", sorted(FAMILIES.keys() - {"character"}))
def test_every_family_takes_vectors_and_freezes_them(tmp_path, vectors, name):
    family = FAMILIES[name]
    rows = [
        dict(zip(family.fields, row, strict=True))
        for row in zip(*family.fields.values(), strict=True)
    ]
    data = {"train": rows, "tokenizer": {"vectors": vectors | {"frozen": True}}}
    builder = prepared(tmp_path, {"model": family.model, "data": data}).builder
    if name == "retriever":
        with pytest.raises(UsageError, match="nothing left to learn"):
            build_train_step(builder, strategy_for("/CPU:0"))
        builder = prepared(
            tmp_path, {"model": family.model | {"embedding": 16}, "data": data}
        ).builder
    train_step = build_train_step(builder, strategy_for("/CPU:0"))
    load_vectors(builder.vocabularies, train_step.network)
    row = 4 + builder.vocabularies.by_name["shared"].tokens().index("ant")
    tables = {n: w for n, w in train_step.network.weights().items() if n.endswith("/embeddings")}
    assert tables and tables.keys().isdisjoint(train_step.optimizer.weights)
    for table in tables.values():
        np.testing.assert_array_equal(table[row], ANT)


def test_two_vocabularies_of_one_size_are_told_apart(tmp_path, vectors):
    options = runs.config(tmp_path, model=runs.TRANSFORMER)
    options["data"]["tokenizer"] = None
    options["data"]["tokenizers"] = {
        "source": "words",
        "target": {"vectors": vectors | {"frozen": True}},
    }
    train_step = build_train_step(prepared(tmp_path, options).builder, strategy_for("/CPU:0"))
    frozen = train_step.network.weights().keys() - train_step.optimizer.weights.keys()
    assert frozen == {"model/decoder/embedding/embeddings"}


def test_frozen_vectors_stay_and_the_run_needs_their_file_only_once(tmp_path, vectors):
    options = pooled({"type": "adamw"}, vectors | {"frozen": True})
    with pytest.raises(UsageError, match=r"vectors of 16 numbers, and .* of 4"):
        tfengine.train(tmp_path / "run", options, {"model.options.width": 4})
    tfengine.train(tmp_path / "run", options, {"train.max_steps": 2})
    vectors["file"].unlink()
    tfengine.train(tmp_path / "run", options, {"train.max_steps": 4})
    assert (
        ANT.tolist() in runs.last_variables(tmp_path / "run")["model/encoder/_weights/0"].tolist()
    )
    with pytest.raises(UsageError, match="and not frozen is True"):
        tfengine.train(tmp_path / "run", options, {"data.tokenizer.vectors.frozen": False})
    tuning = {"init_from": tmp_path / "run", "data": {"train": ROWS, "tokenizer": "words"}}
    with pytest.raises(UsageError, match="file given is not set"):
        tfengine.train(tmp_path / "tuned", tuning)


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
def test_sparse_updates_equal_dense_ones(tmp_path, vectors, monkeypatch, optimizer):
    ready = prepared(
        tmp_path, pooled({"type": optimizer, "clip_norm": 0.01}, vectors | {"gradient_scale": 0.1})
    )
    work = {"main": [batch_of(ready.datasets["main"].train, each) for each in ([0, 1], [1, 2])]}
    results = []
    for least_size in (10**9, 1):
        monkeypatch.setattr(optimizer_step, "LARGE", least_size)
        train_step = build_train_step(ready.builder, strategy_for("/CPU:0"))
        updates = [update(train_step, work, 0.5) for _ in range(3)]
        assert updates[0].verdict == "clipped" and bool(train_step.optimizer.packing.sparse) == (
            least_size == 1
        )
        results.append({name: each.numpy() for name, each in train_step.variables().items()})
    runs.assert_close(*results, 1e-6)


@pytest.mark.parametrize(
    ("optimizer", "share"),
    [
        ({"type": "adam"}, 0.1),
        ({"type": "muon"}, 0.1),
        ({"type": "adagrad"}, 0.1),
        ({"type": "sgd", "scale_updates": False}, 0.1),
        ({"type": "adam", "scale_updates": False, "epsilon": 1e-12}, 1),
    ],
    ids=str,
)
def test_a_scale_shortens_the_steps_of_its_table_alone(tmp_path, vectors, optimizer, share):
    moves = []
    for scale in (1, 0.1):
        options = pooled(optimizer | {"clip_norm": None}, vectors | {"gradient_scale": scale})
        ready = prepared(tmp_path, options)
        train_step = build_train_step(ready.builder, strategy_for("/CPU:0"))
        before = {name: weight.numpy() for name, weight in train_step.optimizer.weights.items()}
        update(train_step, {"main": [batch_of(ready.datasets["main"].train, [0, 1])]}, 0.5)
        moves.append(
            {name: w.numpy() - before[name] for name, w in train_step.optimizer.weights.items()}
        )
    (table,) = train_step.network.weights(Role.TABLE)
    assert np.abs(moves[0][table]).max() > 1e-3
    runs.assert_close(moves[1], moves[0] | {table: moves[0][table] * share}, 1e-5)


@pytest.mark.parametrize(
    "optimizer",
    ["adam", {"type": "sgd", "momentum": 0.5}, {"type": "adagrad", "weight_decay": 0.1}],
)
def test_an_optimizer_that_moves_idle_rows_stays_dense(tmp_path, monkeypatch, optimizer):
    monkeypatch.setattr(optimizer_step, "LARGE", 1)
    builder = prepared(tmp_path, pooled(optimizer)).builder
    assert not build_train_step(builder, strategy_for("/CPU:0")).optimizer.packing.sparse
