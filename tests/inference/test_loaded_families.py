"""Scores, embeddings, ensembles and loaded exports, for every kind of model."""

import numpy as np
import pytest
import torch

import tfengine
from tests.inference.test_loaded import assert_alike
from tests.releases.make import CASES
from tests.releases.test_releases import release  # noqa: F401
from tests.support import runs
from tests.support.models import Pooled
from tests.support.published import TEXTS, padded, publish
from tests.test_families import FAMILIES, PAIRS, SIZES, Family
from tests.test_fine_tuning import CASES as PUBLISHED
from tests.test_fine_tuning import rows_of
from tfengine import UsageError

pytestmark = pytest.mark.slow

COPYING = Family(
    {"type": "retrieve_and_edit", "retrieval": False, "copy_positions": 6, **SIZES},
    PAIRS,
    {"tokenizer": {"type": "words", "size": 8}},
)
WITHOUT_SCORES = ("retriever", "value")
WITHOUT_ENCODER = ("lstm streams", "transformer sentences", "copying", "gpt2", "llama")
WITHOUT_ENSEMBLE = ("ctc", "retriever", "retrieve_and_edit")


def check_promises(name, run, rows, subtests):
    generates = name != "retriever" and (len(rows[0]) == 1 or "target" in rows[0])
    overrides = {"decode.max_length": 5} if generates and "tree" not in rows[0] else {}
    model = tfengine.load(run, overrides)
    with subtests.test("scores agree with the dev loss"):
        if name in WITHOUT_SCORES:
            with pytest.raises(UsageError, match="cannot score"):
                model.score(rows)
        elif name == "lstm streams":  # Its dev loss reads the lines as one text.
            keys = ("log_probability", "tokens")
            assert_alike(model.score(rows), [{k: x[k] for k in keys} for x in model.predict(rows)])
        else:
            loss = tfengine.evaluate(
                run, {"data.dev": rows, "eval": {"metrics": ["loss"], "traces": 0}}
            )
            scores = model.score(rows)
            mean = sum(x["log_probability"] for x in scores) / sum(x["tokens"] for x in scores)
            assert -mean == pytest.approx(loss["metrics"]["loss"], rel=1e-5)
    with subtests.test("an embedding is independent of its batch"):
        if name in WITHOUT_ENCODER:
            with pytest.raises(UsageError, match="no encoder"):
                model.embed(rows)
        else:
            blank = dict.fromkeys(rows[0], "")
            *together, nothing = model.embed([*rows * 200, blank])[-len(rows) - 1 :]
            alone = np.concatenate([model.embed([row]) for row in rows])
            np.testing.assert_allclose(together, alone, atol=1e-4)
            assert not nothing.any() and np.abs(alone[0] - alone[1]).max() > 1e-3
    with subtests.test("an ensemble with itself changes nothing"):
        if name in WITHOUT_ENSEMBLE:
            with pytest.raises(UsageError, match="no ensemble"):
                tfengine.load([run, run])
        else:
            twice = tfengine.load([run, run], overrides)
            assert_alike(twice.predict(rows), model.predict(rows))
            if name not in WITHOUT_SCORES:
                assert_alike(twice.score(rows), model.score(rows))
    with subtests.test("one input gets what it gets among many"):
        assert_alike(model.predict(rows[:1]), model.predict(rows * 50)[:1])


@pytest.mark.parametrize("name", [*FAMILIES, "copying"])
def test_a_built_in_family(name, tmp_path, subtests):
    family = FAMILIES.get(name, COPYING)
    rows = rows_of(family.fields)
    data = {"train": rows, **family.data}
    config = {"model": family.model, "data": data, "train": {"max_steps": 0}}
    tfengine.train(
        tmp_path / "run",
        config,
        {"train.prelude_steps": 0} if "prelude_steps" in family.train else {},
    )
    check_promises(name, tmp_path / "run", rows, subtests)


@pytest.mark.parametrize("name", ["classifier", "value", "tagger", "retriever", "gpt2", "bart"])
def test_a_published_model(name, tmp_path, subtests):
    architecture, kind, options, fields = PUBLISHED[name]
    publish(tmp_path / "published", architecture, kind)
    config = {
        "model": options | {"pretrained": str(tmp_path / "published")},
        "data": {"train": rows_of(fields)},
        "train": {"max_steps": 0},
    }
    tfengine.train(tmp_path / "run", config)
    check_promises(name, tmp_path / "run", rows_of(fields), subtests)
    if name == "tagger":
        exported = tfengine.load(tfengine.export(tmp_path / "run", tmp_path / "export"))
        expected = [each["entities"] for each in tfengine.predict(tmp_path / "run", TEXTS)]
        assert [each["entities"] for each in exported.predict(TEXTS)] == expected and any(expected)


def test_a_published_encoder_embeds_as_transformers_does(tmp_path):
    theirs, tokenizer = publish(tmp_path / "published", "bert", "base")
    model = {"type": "classifier", "pretrained": str(tmp_path / "published")}
    data = {"train": rows_of(PUBLISHED["classifier"][3])}
    tfengine.train(tmp_path / "run", {"model": model, "data": data, "train": {"max_steps": 0}})
    with torch.no_grad():
        inputs = [padded([tokenizer.encode(text)], theirs.config) for text in TEXTS]
        means = [theirs(**each).last_hidden_state[0].mean(0).numpy() for each in inputs]
    np.testing.assert_allclose(tfengine.load(tmp_path / "run").embed(TEXTS), means, atol=1e-4)


def test_two_families_search_together(tmp_path):
    """One shares its memory among a beam's hypotheses, and the other cannot."""
    rows, folders = rows_of(PAIRS), [tmp_path / "transformer", tmp_path / "recurrent"]
    for folder in folders:
        data = {"train": rows, "tokenizer": "words"}
        config = {"model": FAMILIES[folder.name].model, "data": data, "train": {"max_steps": 0}}
        tfengine.train(folder, config)
    model = tfengine.load(folders, {"decode": {"length_penalty": 0.6, "max_length": 4}})
    found = model.predict(rows)
    forced = model.score([row | {"target": x["text"]} for row, x in zip(rows, found, strict=True)])
    expected = [each["log_probability"] / each["tokens"] ** 0.6 for each in forced]
    assert [each["score"] for each in found] == pytest.approx(expected, abs=1e-4)


class Embeds(Pooled):
    def embed(self, inputs):
        return self.encoder(inputs["features"])[:, 0]


def test_features_reach_an_export_and_a_models_own_embed(tmp_path):
    rows = [{"features": np.full([n, 2], n), "label": str(n % 2)} for n in (3, 1, 2)]
    config = {"model": {"factory": Embeds}, "data": {"train": rows}, "train": {"max_steps": 0}}
    tfengine.train(tmp_path / "run", config)
    model = tfengine.load(tmp_path / "run")
    exported = tfengine.load(tfengine.export(tmp_path / "run", tmp_path / "export"))
    inputs = [rows[0], {"features": [[1, 2, 3]]}, *rows[1:]]
    answers = model.predict(inputs)
    assert "inputs:2: features has 3 numbers" in answers[1]["error"]
    assert_alike(exported.predict(inputs), answers)
    assert exported.signature == model.signature
    three, one, _ = model.embed(rows)
    np.testing.assert_allclose(three, 3 * one, rtol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_a_released_export_loads(release, name):  # noqa: F811
    expected, model = (
        runs.record(release / f"{name}.json"),
        tfengine.load(release / "exports" / name),
    )
    assert_alike(model.predict(expected["inputs"]), expected["outputs"])
    if name in ("tree_lstm", "transformer"):
        bad = "(2 (2 ant)" if name == "tree_lstm" else "ant " * 100_000
        first, *others = model.predict([bad, *expected["inputs"]])
        assert "inputs:1: not answered" in first["error"]
        assert_alike(others, expected["outputs"])
    if name == "tree_lstm":
        first, second = tfengine.load(release / "runs" / name).predict([bad, "(2 ant)"])
        assert first["error"].startswith("inputs:1:") and "error" not in second
