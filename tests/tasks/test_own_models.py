import keras
import pytest
import tensorflow as tf

import tfengine
from tests.support import runs
from tests.support.models import Bigram, Pooled
from tfengine import UsageError

LABELLED = [{"text": text, "label": len(text) > 12} for text, _ in runs.pairs(40)]


def changed(**methods):
    return lambda spec: type("Changed", (Bigram,), methods)(spec)


def cached(spec, built={}):  # noqa: B006
    return built.setdefault("model", Bigram(spec))


def with_static_time(self, inputs, training=False):
    return Bigram.call(self, inputs, training)[:, : int(inputs["target"].shape[1])]


def with_a_raw_variable(spec):
    bias = tf.Variable(1.0)
    return changed(call=lambda self, inputs: Bigram.call(self, inputs) + bias)(spec)


def with_five_positions(self, inputs):
    longest = tf.reduce_max(tf.cast(inputs["target"] > 3, tf.int32) * tf.shape(inputs["target"])[1])
    return Bigram.call(self, inputs) + tf.gather(tf.zeros(5), [longest])


def with_other_steps(self, tokens, state):
    return Bigram.decode_step(self, tokens, state + 1)


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("nowhere.models:build", "no module nowhere.models in"),
        ("tests.support.models:Trigram", "has no attribute 'Trigram'"),
        ("models.py", "import path such as package.module:function"),
        (lambda: None, r"(?s)TypeError.*called with spec"),
        (lambda spec: {}["width"], r"failed at .*test_own_models.py:\d+. KeyError"),
        (lambda spec: keras.layers.Dense(1), "returned Dense. It must return a keras.Model"),
        (cached, "must build a new model on every call"),
        (changed(call=lambda self, inputs: inputs["text"]), r"(?s)KeyError.*source \(int32\)"),
        (changed(call=lambda s, inputs: Bigram.call(s, inputs)[:, 0]), r"shaped \[batch, time, "),
        (changed(call=with_static_time), r"(?s)trial training step.*tf\.shape"),
        (changed(decode_step=with_other_steps), "other logits than the model's own call"),
        (changed(call=lambda s, inputs: tf.nn.softmax(Bigram.call(s, inputs))), "the softmax"),
        (with_a_raw_variable, "self.add_weight"),
        (lambda spec: keras.backend.clear_session() or Bigram(spec), "Remove clear_session"),
        (changed(call=with_five_positions), r"longest is at .*train.*indices"),
        (changed(decode_step=None), "needs a model that generates text"),
    ],
)
def test_a_broken_contract_is_explained_before_training(tmp_path, factory, message):
    overrides = {"model": {"factory": factory}, "eval.metrics": ["bleu"]}
    with pytest.raises(UsageError, match=message):
        tfengine.train(tmp_path / "run", runs.config(tmp_path), overrides)
    assert not (tmp_path / "run").exists()


def test_a_leak_is_refused_unless_accepted_and_unseeded_noise_gets_a_warning(tmp_path, messages):
    class Noisy(Pooled):
        def call(self, inputs, training=False):
            return tf.nn.dropout(super().call(inputs), 0.5 * training)

    model = {"factory": Noisy, "options": {"leaky": True}}
    config = {"model": model, "data": {"train": LABELLED}, "train": {"max_steps": 1}}
    with pytest.raises(tfengine.UsageError, match=r"leaks padding.*train\.allow_padding_leak"):
        tfengine.train(tmp_path / "run", config)
    assert not (tmp_path / "run").exists()
    assert tfengine.train(tmp_path / "run", config, {"train.allow_padding_leak": True}).step == 1
    assert any("keras.random.SeedGenerator" in message for message in messages)


def test_a_sequential_model_keeps_its_constraints_and_survives_a_blank_dev_text(tmp_path):
    def build(spec):
        return keras.Sequential(
            [
                keras.layers.Embedding(spec.vocabulary_sizes["text"], 4, mask_zero=True),
                keras.layers.GlobalAveragePooling1D(),
                keras.layers.Dense(2, kernel_constraint="non_neg"),
            ]
        )

    data = {
        "train": LABELLED,
        "dev": [*LABELLED, {"text": "", "label": True}],
        "tokenizer": "words",
    }
    lambdas = {
        name: {"function": lambda *_, n=n: n, "higher_is_better": True}
        for n, name in enumerate("ab")
    }
    options = runs.config(tmp_path, model={"factory": build}, data=data)
    options["eval"] = {"metrics": ["loss", "a", "b"], "custom_metrics": lambdas}
    best = tfengine.train(tmp_path / "run", options).best
    assert runs.scores(tmp_path / "run")[12]["metrics"] == {"loss": best["value"], "a": 0, "b": 1}
    (kernel,) = [
        v for v in runs.last_variables(tmp_path / "run", "model/").values() if v.shape == (4, 2)
    ]
    assert 0 <= kernel.min() < kernel.max()


def test_moving_statistics_are_trained_saved_and_resumed(tmp_path):
    data = {"train": LABELLED, "dev": LABELLED[:9], "tokenizer": "words"}
    options = runs.config(tmp_path, model=runs.own_model("Pooled", normalised=True), data=data)
    tfengine.train(tmp_path / "alone", options)
    assert runs.last_variables(tmp_path / "alone")["model/norm/moving_mean"].any()
    runs.train_with_crashes(tmp_path / "run", options, [6])
    runs.assert_same_run(tmp_path / "run", tmp_path / "alone")


def test_a_models_own_losses_are_means(tmp_path):
    def call(self, inputs, training=False):
        self.add_loss(tf.constant(7.0))
        self.embedding.embeddings_regularizer = lambda table: 0 * tf.reduce_sum(table) + 2
        return Bigram.call(self, inputs, training)

    overrides = {"model": {"factory": changed(call=call)}, "objective.label_smoothing": 0}
    tfengine.train(tmp_path / "run", runs.config(tmp_path), overrides | {"train.update_every": 2})
    for record in runs.log(tmp_path / "run"):
        assert record["objective"] == pytest.approx(record["loss"] + 7 + 2)


def test_code_beside_the_config_is_found_by_every_command(tmp_path):
    (tmp_path / "beside_the_config.py").write_text(
        "from tests.support.models import Bigram as build\n"
        "def words(outputs, references):\n"
        "    return sum(len(text.split()) for text in references)\n"
    )
    metric = {"words": {"function": "beside_the_config:words", "higher_is_better": False}}
    path = runs.config_file(
        tmp_path,
        import_folders=None,
        model={"factory": "beside_the_config:build"},
        eval={"metrics": "words", "custom_metrics": metric},
    )
    total = sum(len(target.split()) for _, target in runs.pairs(10, seed=1))
    assert tfengine.train(tmp_path / "run", path).best == {
        "step": 12,
        "metric": "words",
        "value": total,
    }
    scored = runs.command("eval", "--model_dir", tmp_path / "run", "--checkpoint", "best")
    assert f'"words": {total}' in scored.stdout


def test_a_program_follows_and_stops_training(tmp_path, finished_run):
    run, options, heard = tmp_path / "run", runs.config(tmp_path), []
    answers = iter([False] * 5 + [True])
    result = tfengine.train(
        run,
        options,
        should_stop=lambda: next(answers),
        report_loss=lambda *report: heard.append(report),
        report_done=lambda: heard.append("done"),
    )
    assert result[:2] == (6, "should_stop")
    assert heard == [*((s, runs.scores(run)[s]["metrics"]["loss"]) for s in (4, 6)), "done"]
    tfengine.train(run, options)
    runs.assert_close(runs.last_variables(run), runs.last_variables(finished_run))


def test_results_come_lazily_with_their_keys(finished_run):
    endless = ({"id": number, "source": "ant"} for number in range(10**12))
    key, outputs = tfengine.predict(
        finished_run, endless, key_fn=lambda e: e["id"], results_fn=next
    )
    assert key == 0 and outputs["text"] == tfengine.predict(finished_run, ["ant"])[0]["text"]


def test_the_export_of_a_convolution_answers_a_request_of_no_rows(tmp_path):
    def build(spec):
        return keras.Sequential(
            [
                keras.layers.Embedding(spec.vocabulary_sizes["text"], 4),
                keras.layers.Conv1D(3, 2, padding="same"),
                keras.layers.GlobalMaxPooling1D(),
                keras.layers.Dense(2),
            ]
        )

    config = {"model": {"factory": build}, "data": {"train": LABELLED}}
    tfengine.train(tmp_path / "run", config, ["train.max_steps=1", "train.allow_padding_leak=true"])
    exported = tf.saved_model.load(tfengine.export(tmp_path / "run", tmp_path / "export"))
    for texts in ([], ["a", "b c"]):
        outputs = exported.signatures["serving_default"](text=tf.constant(texts, tf.string))
        assert outputs["probabilities"].shape == (len(texts), 2)
