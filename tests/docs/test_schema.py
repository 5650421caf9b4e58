"""The JSON Schema for editors, and the manual's examples, must agree with the config loader."""

import json

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from tests.docs.pages import PAGES, ROOT, code_blocks
from tfengine import UsageError
from tfengine.config.loading import RawConfig, shipped_configs

SCHEMA = json.loads((ROOT / "configs/schema.json").read_text(encoding="utf-8"))
FILES = {"source": "a.en", "target": "a.de"}
EXAMPLES = [
    pytest.param(text, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, (language, text) in enumerate(code_blocks(page))
    if language == "yaml" and not text.startswith("apiVersion:")  # That one is for Kubernetes.
]


def parsed(text):
    return YAML(typ="safe").load(text)


def errors(config):
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(config)]


def whole(text):
    """Adds the required keys to a part of a config."""
    config = parsed(text)
    if "init_from" not in config:
        config.setdefault("model", "transformer")
    if "tasks" not in config:
        config["data"] = {"train": FILES, "dev": FILES} | config.get("data", {})
    return config


def test_the_schema_is_valid():
    Draft7Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("path", shipped_configs().values(), ids=shipped_configs())
def test_a_shipped_config_is_accepted(path):
    assert errors(parsed(path.read_text())) == []


def test_the_config_that_a_run_stores_is_accepted(finished_run):
    assert errors(parsed((finished_run / "config.yaml").read_text())) == []


@pytest.mark.parametrize("text", EXAMPLES)
def test_an_example_in_the_manual_is_accepted(text):
    config = whole(text)
    assert errors(config) == []
    if "factory" not in text:  # The loader would import it.
        RawConfig({"model": "transformer"} | config).config()


@pytest.mark.parametrize(
    "text",
    [
        "optimizer: sgd",
        "optimizer: {learning_rate: 1e-3, momentum: 0.9}",
        "optimizer: {clip_norm: null}",
        "model: {layers: 2}",
        "schedule: {warmup_steps: 10}",
        "objective: {label_smoothing: 0}",
        "objective: {function: my_project:loss}",
        "train:",
        "train: {profile_steps: [10, 12], max_steps: 1e3}",
        "eval: {metrics: loss}",
        "data: {tokenizer: words}",
        "data: {tokenizer: {vectors: glove.txt}}",
        "data: {tokenizers: {source: characters, target: {size: 100}}}",
        "data: {train: {source: [a.en, b.en], target: [a.de, b.de], weight: w.txt}}",
        "data: {train: {file: a.csv, source: English, target: 2, header: true}}",
        "data: {dev: {news: {source: a, target: b}, web: {file: w.tsv, source: 0, target: 1}}}",
        "data: {regenerate: true}",
        "data: {regenerate: python augment.py}",
        "data: {regenerate: {command: [sleep, 1]}}",
        "{model: classifier, data: {train: {text: a, label: b}, dev: null, skip_labels: -1}}",
        "{regimen: serial, tasks: {a: {data: {train: {source: a, target: b}}}}}",
    ],
)
def test_a_short_form_is_accepted_by_the_schema_and_the_loader(text):
    assert errors(whole(text)) == []
    RawConfig(whole(text)).config()


@pytest.mark.parametrize(
    "text",
    [
        "trian: {}",
        "train: {max_step: 5}",
        "train: {keep: 0}",
        "model: transfomer",
        "model: {type: recurrent, heads: 2}",
        "model: {decoder: two_layer}",
        "model: {type: editor, edit: 3}",
        "optimizer: {learning_rte: 1}",
        "optimizer: {rho: 0.9}",
        "schedule: {patience: 1}",
        "data: {tokenizer: word}",
        "data: {tokenizer: {type: words, sise: 5}}",
        "data: {train: {dataset: cmudct}}",
        "data: {train: {file: a.csv, source: 0, target: 1, heder: true}}",
        "data: {dev: {fracton: 0.1}}",
        "data: {dev: {exampels: 100}}",
        "data: {dev: {fraction: 2}}",
        "tasks: {a: {data: {train: {source: a, target: b}}, wieght: 2}}",
    ],
)
def test_a_mistake_is_rejected_by_the_schema_and_the_loader(text):
    assert errors(whole(text))
    with pytest.raises(UsageError):
        RawConfig(whole(text)).config()


def test_only_fine_tuning_may_leave_out_the_model_or_its_type():
    data = {"data": {"train": FILES}}
    assert errors(data)
    assert errors(data | {"init_from": "run"}) == []
    assert errors(data | {"init_from": "run", "model": {"word_dropout": 0.1}}) == []
    assert errors(data | {"init_from": "run", "model": {"word_dropuot": 0.1}})
