"""Whole runs that start from a published model."""

import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

import tfengine
from tests.support import runs
from tests.support.published import CLASSES, TEXTS, greedy, padded, publish
from tests.support.steps import prepared
from tfengine.builders.evaluators import EvalModel
from tfengine.builders.train_step import build_train_step
from tfengine.core.variables import Role
from tfengine.runtime.devices import strategy_for

ANSWERS = ["the ant", "a bee", "the fox", "fly", "hills", "a dog"]
LABELS = list("abcabc")
TAGS = [
    "O B-X I-X O B-Y",
    "B-Y",
    "O B-X O B-X O O B-Y O O O O",
    "B-X I-X O",
    "O O O B-Y O",
    "O B-X O O B-X",
]
VALUES = [1000, 1200, 900, 1100, 1300, 800]
LABEL_SETS = [["a", "b"], [], ["c"], ["a", "b", "c"], ["b"], ["a", "c"]]
# By name: the tiny model, how it is published, its `model` section and its fields.
CASES = {
    "classifier": (
        "distilbert",
        "masked",
        {"type": "classifier"},
        {"text": TEXTS, "label": LABELS},
    ),
    "value": ("xlm-roberta", "masked", {"type": "classifier"}, {"text": TEXTS, "value": VALUES}),
    "labels": ("bert", "base", {"type": "classifier"}, {"text": TEXTS, "labels": LABEL_SETS}),
    "tagger": (
        "roberta",
        "masked",
        {"type": "tagger", "lora": True},
        {"text": TEXTS, "tags": TAGS},
    ),
    "retriever": ("bert", "base", {"type": "retriever"}, {"source": TEXTS, "target": ANSWERS}),
    "gpt2": (
        "gpt2",
        "language_model",
        {"type": "language_model", "lora": True},
        {"source": TEXTS, "target": ANSWERS},
    ),
    "llama": (
        "llama",
        "language_model",
        {"type": "language_model", "lora": {"targets": ["query", "value", "up"]}},
        {"source": TEXTS, "target": ANSWERS},
    ),
    "t5": ("flan-t5", "transformer", {"type": "transformer"}, {"source": TEXTS, "target": ANSWERS}),
    "bart": ("bart", "transformer", {"type": "transformer"}, {"source": TEXTS, "target": ANSWERS}),
}
SLOW = ("value", "labels", "tagger", "retriever", "llama", "t5", "bart")
LAST = 150


def rows_of(fields):
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]


def config_for(folder, model, fields, steps=LAST):
    path = folder / "train.jsonl"
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows_of(fields)))
    return {
        "model": {"pretrained": str(folder / "published")} | model,
        "data": {"train": {"file": str(path)} | {name: name for name in fields}},
        "optimizer": {"learning_rate": 0.02},
        "train": {"max_steps": steps, "save_every": LAST - 5},
    }


def answers_of_transformers(folder, kind, target):
    """Loads an export as a user would, and answers TEXTS with it."""
    name = "base" if kind == "retriever" else kind
    model, report = CLASSES[name].from_pretrained(folder, output_loading_info=True)
    assert not report["unexpected_keys"] and all("pooler" in key for key in report["missing_keys"])
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder).backend_tokenizer
    if kind == "transformer":
        return [greedy(model, tokenizer, text, 10) for text in TEXTS]
    if kind == "language_model":
        separator = tokenizer.encode("\n", add_special_tokens=False).ids
        return [greedy(model, tokenizer, tokenizer.encode(t).ids + separator, 10) for t in TEXTS]
    if kind == "tagger":
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        encodings = tokenizer([text.split() for text in TEXTS], is_split_into_words=True).encodings
        best = model(**padded(encodings, model.config)).logits.argmax(2).tolist()
        firsts = [
            [each.word_ids.index(n) for n in range(len(text.split()))]
            for each, text in zip(encodings, TEXTS, strict=True)
        ]
        return [
            " ".join(model.config.id2label[row[n]] for n in places)
            for row, places in zip(best, firsts, strict=True)
        ]
    if kind == "retriever":
        inputs = padded(tokenizer.encode_batch(TEXTS + ANSWERS), model.config)
        sums = (model(**inputs).last_hidden_state * inputs["attention_mask"][:, :, None]).sum(1)
        return [
            ANSWERS[n] for n in torch.cosine_similarity(sums[:6, None], sums[6:], dim=2).argmax(1)
        ]
    logits = model(**padded(tokenizer.encode_batch(TEXTS), model.config)).logits
    if target == "value":
        return pytest.approx(logits[:, 0].tolist(), abs=0.05)
    if target == "labels":
        assert model.config.problem_type == "multi_label_classification"
        return [[name for n, name in model.config.id2label.items() if row[n] > 0] for row in logits]
    return [model.config.id2label[id_] for id_ in logits.argmax(1).tolist()]


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n in SLOW)) for n in CASES]
)
def test_a_fine_tuned_run_keeps_every_promise(name, tmp_path, subtests):
    tiny, published_as, model, fields = CASES[name]
    publish(tmp_path / "published", tiny, published_as)
    config, run = config_for(tmp_path, model | {"dropout": 0.02}, fields), tmp_path / "run"
    target = list(fields)[-1]
    if model["type"] in ("transformer", "language_model"):
        config["decode"] = {"beam_size": 1, "max_length": 10}
    tfengine.train(run, config)
    shutil.rmtree(tmp_path / "published")  # From here on, the run stands alone.
    predictions = tfengine.predict(run, TEXTS)
    outputs = [each["text" if target == "target" else target] for each in predictions]

    with subtests.test("it learns"):
        assert outputs == (pytest.approx(VALUES, abs=40) if target == "value" else fields[target])
    with subtests.test("a resume is exact"):
        resumed = shutil.copytree(run, tmp_path / "resumed")
        tfengine.train(resumed, config, resume_from=LAST - 5)
        runs.assert_close(runs.last_variables(resumed), runs.last_variables(run))
    with subtests.test("a SavedModel answers alike"):
        exported = tfengine.export(run, tmp_path / "saved")
        served = runs.served(exported, [*TEXTS, " "])
        assert [each[-1] for key, each in served.items() if key in ("text", "label", "tags")] in (
            [""],
            [],
        )
        for key, values in served.items():
            wanted = [each[key] for each in predictions]
            if key == "labels":
                wanted = list(map(json.dumps, wanted))
            if key == "entities":
                wanted = [
                    json.dumps([{k: v for k, v in e.items() if k != "text"} for e in each])
                    for each in wanted
                ]
            if np.asarray(wanted).dtype.kind == "U":
                assert values[:-1] == wanted
            else:
                np.testing.assert_allclose(values[:-1], wanted, rtol=1e-5, atol=1e-4)
    with subtests.test("transformers answers alike"):
        folder = tfengine.export(run, tmp_path / "converted", format="huggingface")
        assert outputs == answers_of_transformers(folder, model["type"], target)


def test_lora_stores_the_frozen_weights_once_and_shares_them(tmp_path):
    publish(tmp_path / "published", "bert", "base")
    model = {"type": "classifier", "lora": {"rank": 2, "targets": ["query", "value"]}}
    config = config_for(tmp_path, model, {"text": TEXTS, "label": LABELS}, steps=3)
    config["data"]["dev"] = config["data"]["train"]
    builder = prepared(tmp_path, config).builder
    networks = EvalModel(builder).network, build_train_step(builder, strategy_for("/CPU:0")).network
    scored, trained = (list(map(id, each.weights(Role.FROZEN).values())) for each in networks)
    assert scored == trained and scored

    tfengine.train(tmp_path / "run", config)
    stored = runs.last_variables(tmp_path / "run")
    adapters = sum(value.size for name, value in stored.items() if name.startswith("model/encoder"))
    assert adapters == 2 * 2 * (16 * 2 + 2 * 16)  # layers, targets, and two matrices
    assert all(
        any(part in name for part in ("adapter", "pooler", "readout", "updates")) for name in stored
    )

    before = safetensors.numpy.load_file(tmp_path / "published/model.safetensors")
    folder = tfengine.export(tmp_path / "run", tmp_path / "merged", format="huggingface")
    after = safetensors.numpy.load_file(folder / "model.safetensors")
    changed = {name for name in before if not np.array_equal(before[name], after[f"bert.{name}"])}
    matrices = {
        f"encoder.layer.{n}.attention.self.{t}.weight" for n in (0, 1) for t in ("query", "value")
    }
    assert changed == matrices | {"pooler.dense.weight", "pooler.dense.bias"}

    continued = {
        "init_from": str(tmp_path / "run"),
        "data": config["data"],
        "train": {"max_steps": 0},
    }
    shutil.rmtree(tmp_path / "published")
    tfengine.train(tmp_path / "continued", continued)
    assert (
        runs.scores(tmp_path / "continued")[0]["metrics"]
        == runs.scores(tmp_path / "run")[3]["metrics"]
    )

    weights = tmp_path / "continued/pretrained_model/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    with pytest.raises(tfengine.UsageError, match=r"model\.safetensors is missing or damaged"):
        tfengine.predict(tmp_path / "continued", TEXTS)


@pytest.mark.slow
def test_a_factory_and_a_further_head_share_the_published_encoder(tmp_path, messages):
    model, _ = publish(tmp_path / "published", "bert", "base")
    config = config_for(
        tmp_path, runs.own_model("MeanClassifier"), {"text": TEXTS, "label": LABELS}, 0
    )
    config["import_folders"] = [str(runs.ROOT)]
    tags = {"head": "tagger", "data": {"train": rows_of({"text": TEXTS, "tags": TAGS})}}
    config["tasks"] = {"labels": {"data": config.pop("data")}, "tags": tags}
    tfengine.train(tmp_path / "run", config)
    stored = runs.last_variables(tmp_path / "run", "model/")
    table = stored["model/encoder/stack/embedding/embeddings"]
    np.testing.assert_array_equal(table, model.embeddings.word_embeddings.weight.detach())
    assert any(
        m.endswith("still to be learnt: model/readout, model/_heads/tags/readout") for m in messages
    )
    with pytest.raises(tfengine.UsageError, match="is for a built-in model"):
        tfengine.export(tmp_path / "run", tmp_path / "export", format="huggingface")


def test_no_text_goes_past_the_models_positions(tmp_path):
    publish(tmp_path / "published", "gpt2", "language_model", n_positions=24)
    config = config_for(tmp_path, {"type": "language_model"}, {"text": ["~" * 5]}, steps=0)
    tfengine.train(tmp_path / "run", config | {"decode": {"method": "beam", "beam_size": 1}})
    fits, too_long = tfengine.predict(tmp_path / "run", ["~" * 23, "~" * 24])
    longer, _ = tfengine.predict(tmp_path / "run", ["~" * 23, "~"], {"decode.max_length": 1})
    assert fits["text"] == longer["text"] != ""
    assert too_long["error"].endswith("limit of 23. Split it, or set data.too_long to truncate.")


@pytest.mark.slow
def test_a_real_model_from_the_hub_knows_more_than_its_data(tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        huggingface_hub.hf_hub_download(name, "config.json")
    except huggingface_hub.errors.LocalEntryNotFoundError:
        pytest.skip("The Hugging Face Hub cannot be reached.")
    words = {
        "animal": "dog cat horse rabbit sheep lion",
        "fruit": "apple pear plum banana cherry mango",
    }
    rows = [
        {"text": f"I like the {w}.", "label": k} for k, each in words.items() for w in each.split()
    ]
    config = {"model": {"type": "classifier", "pretrained": name}, "data": {"train": rows}}
    tfengine.train(tmp_path, config)
    found = tfengine.predict(
        tmp_path, ["I like the zebra.", "I like the apricot.", "A GOAT!", "grapes"]
    )
    assert [each["label"] for each in found] == ["animal", "fruit"] * 2
    assert (
        len(runs.record(tmp_path / "metadata.json")["config"]["model"]["pretrained"]["resolved"])
        == 40
    )
