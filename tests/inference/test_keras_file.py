"""A user's own model as a `.keras` file."""

import json
import zipfile

import keras
import numpy as np
import pytest

import tfengine
from tests.docs.pages import ROOT, code_blocks
from tests.support import runs
from tests.support.models import mean_over_tokens
from tfengine import UsageError
from tfengine.builders.stored_run import stored_config
from tfengine.inference.keras_file import check_exportable
from tfengine.storage.run_directory import RunDirectory

pytestmark = pytest.mark.usefixtures("trusted_model")

TEXTS = [text for text, _ in runs.pairs(20)]


class Unregistered(keras.Model):
    def __init__(self, tokens, outputs, gain=1.0, **options):
        super().__init__(**options)
        self.sizes, self.gain = {"tokens": tokens, "outputs": outputs}, gain
        self.embedding = keras.layers.Embedding(tokens, 4)
        self.readout = keras.layers.Dense(outputs)

    def call(self, inputs):
        mean = mean_over_tokens(self.embedding(inputs["text"]), inputs["text"])
        return self.readout(mean) * self.gain

    def get_config(self):
        return {**self.sizes, "gain": self.gain}


@keras.saving.register_keras_serializable("tests")
class Registered(Unregistered):
    pass


@keras.saving.register_keras_serializable("tests")
class Forgetful(Unregistered):
    def get_config(self):
        return dict(self.sizes)


@keras.saving.register_keras_serializable("tests")
class Unloading(Unregistered):
    def build(self, shapes):
        self.unused = self.add_weight(shape=[3], initializer="random_normal", trainable=False)
        self.embedding.build()
        self.readout.build([4])

    def load_own_variables(self, store):
        pass


def subclass(kind):
    def factory(spec):
        sizes = spec.vocabulary_sizes
        return kind(sizes["text"], sizes.get("label", 1), gain=2.0)

    return factory


def layers(spec, *more):
    return [
        keras.layers.Embedding(spec.vocabulary_sizes["text"], 4, mask_zero=True),
        keras.layers.GlobalAveragePooling1D(),
        *more,
        keras.layers.Dense(spec.vocabulary_sizes["label"]),
    ]


def sequential(spec):
    return keras.Sequential(layers(spec))


def functional(spec):
    x = text = keras.Input([None], dtype="int32", name="text")
    for layer in layers(spec, keras.layers.BatchNormalization()):
        x = layer(x)
    return keras.Model({"text": text}, x)


def with_a_lambda(spec):
    return keras.Sequential(layers(spec, keras.layers.Lambda(lambda x: 2 * x)))


def trained(folder, factory, target="label", steps=0):
    values = {"label": lambda text: f"c{len(text) % 3}", "value": lambda text: 9000 + 7 * len(text)}
    examples = [{"text": text, target: values[target](text)} for text in TEXTS]
    config = {"model": {"factory": factory}, "data": {"train": examples, "tokenizer": "words"}}
    config |= {"optimizer": {"learning_rate": 0.1}, "schedule": "constant"}
    tfengine.train(folder / "run", config | {"train": {"max_steps": steps}})
    return folder / "run"


def description_of(path):
    return json.loads(zipfile.Path(path, "tfengine.json").read_bytes())


def ids_of(text, path):
    return np.array([[*map(description_of(path)["vocabularies"]["text"].index, text.split())]])


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("classifier"), functional, steps=3)


def test_the_manuals_lines_give_the_trained_model(classifier, tmp_path, monkeypatch, cli, capsys):
    monkeypatch.chdir(tmp_path)
    flags = ["--output", "classifier.keras", "--format", "keras"]
    assert cli("export", "--model_dir", classifier, *flags) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["classifier.keras"]
    blocks, scope = code_blocks(ROOT / "docs/export.md"), {}
    (lines,) = (text for kind, text in blocks if kind == "python" and "load_model" in text)
    exec(lines.replace("not bad", "ant hen bee"), scope)
    (ours,) = tfengine.predict(classifier, ["ant hen bee"])
    assert capsys.readouterr().out == f"{ours['label']}\n"
    assert scope["names"]["label"] == ours["classes"]
    np.testing.assert_allclose(keras.ops.softmax(scope["logits"])[0], ours["probabilities"], 1e-5)


def test_a_sequential_model_comes_back_as_one(tmp_path):
    run = trained(tmp_path, sequential)
    model = keras.models.load_model(tfengine.export(run, tmp_path / "a/m.keras", format="keras"))
    stored = runs.last_variables(run, "model/").values()
    assert isinstance(model, keras.Sequential)
    assert {each.tobytes() for each in model.get_weights()} == {each.tobytes() for each in stored}


def test_a_registered_class_gives_values_that_convert_to_the_users_units(tmp_path, messages):
    run = trained(tmp_path, subclass(Registered), "value")
    path = tfengine.export(run, tmp_path / "m.keras", format="keras")
    output = keras.models.load_model(path)({"text": ids_of("ant bee", path)}).numpy().item()
    units, (ours,) = description_of(path)["value"], tfengine.predict(run, ["ant bee"])
    assert output * units["scale"] + units["offset"] == pytest.approx(ours["value"], abs=1e-3)
    assert any(f"output * {units['scale']} + 9" in message for message in messages)


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (subclass(Unregistered), r"(?s)Could not locate class 'Unregistered'.*Decorate"),
        (subclass(Forgetful), "comes back with other outputs"),
        (subclass(Unloading), "comes back with other weights"),
        pytest.param(with_a_lambda, "(?s)Loading the.*use no lambda", marks=pytest.mark.slow),
    ],
)
def test_a_model_that_does_not_come_back_is_not_published(tmp_path, factory, message):
    with pytest.raises(UsageError, match=message):
        tfengine.export(trained(tmp_path, factory), tmp_path / "a/m.keras", format="keras")
    assert not (tmp_path / "a").exists()


def test_a_class_that_takes_the_spec_is_told_the_fix(finished_run, tmp_path):
    with pytest.raises(UsageError, match=r"(?s)Saving the model failed.*what it needs of `spec`"):
        tfengine.export(finished_run, tmp_path / "m.keras", format="keras")


@pytest.mark.slow
def test_a_built_in_model_is_refused(tmp_path):
    config = runs.config(tmp_path, model=runs.TRANSFORMER, train={"max_steps": 0})
    del config["data"]["dev"], config["eval"]
    tfengine.train(tmp_path / "run", config)
    with pytest.raises(UsageError, match=r"model\.type is transformer"):
        tfengine.export(tmp_path / "run", tmp_path / "m.keras", format="keras")


@pytest.mark.parametrize("key", ["pretrained", "language"])
def test_a_model_with_tfengines_layers_is_refused_by_its_key(finished_run, key):
    config = stored_config(RunDirectory(finished_run), ())
    config = config.model_copy(update={"model": config.model.model_copy(update={key: "a:b"})})
    with pytest.raises(UsageError, match=rf"cannot hold a model with model\.{key}"):
        check_exportable(config, config.first_task)


def test_nothing_is_overwritten(classifier, tmp_path, monkeypatch):
    (tmp_path / "mine.keras").write_text("mine")
    (tmp_path / "link.keras").symlink_to("nowhere")
    for output, message in {
        tmp_path / "mine.keras": "exists",
        tmp_path / "link.keras": "exists",
        tmp_path / "model.h5": r"must end in \.keras",
        classifier / "checkpoints/m.keras": "would change the files of the run",
    }.items():
        with pytest.raises(UsageError, match=message):
            tfengine.export(classifier, output, format="keras")
    load, late = keras.models.load_model, tmp_path / "late.keras"
    monkeypatch.setattr(keras.models, "load_model", lambda x: late.write_text("mine") and load(x))
    with pytest.raises(UsageError, match="exists"):
        tfengine.export(classifier, late, format="keras")
    assert set(runs.contents(tmp_path).values()) == {b"mine"}
