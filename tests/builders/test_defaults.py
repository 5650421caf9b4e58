"""Defaults that come from the data, and keys that would do nothing."""

import random

import pytest

import tfengine
from tests.support import runs
from tfengine.builders.preparation import prepare, request
from tfengine.config.loading import RawConfig
from tfengine.core.errors import UsageError
from tfengine.storage.run_directory import RunDirectory

pytestmark = pytest.mark.usefixtures("trusted_model")


def first_start(folder, config, overrides=()):
    """The config that a new run would record."""
    run = RunDirectory(folder / "never made")
    return prepare(run, request(run, config, overrides, None)).config


def bare(rows, model="transformer", **sections):
    data = {"train": rows, "dev": rows[:20], "tokenizer": "words"}
    return {"model": model, "data": data} | sections


def translations(count, **options):
    return [{"source": a, "target": f"{b} . . ."} for a, b in runs.pairs(count, **options)]


def labelled(count):
    return [{"text": a, "label": a[0]} for a, _ in runs.pairs(count)]


@pytest.mark.parametrize(
    ("model", "examples", "sections", "steps", "warmup", "every"),
    [
        ("transformer", 20, {}, 1000, 100, 100),
        ("transformer", 600, {}, 6000, 600, 500),
        ("transformer", 600, {"train": {"update_every": 2}}, 3000, 300, 300),
        ("transformer", 12_000, {}, 100_000, 4000, 5000),
        ("classifier", 20, {}, 300, 30, 50),
        ("classifier", 600, {}, 4500, 450, 450),
        ("classifier", 600, {"train": {"max_steps": 2000}}, 2000, 200, 200),
        ("classifier", 600, {"train": {"max_epochs": 2}}, None, 60, 60),
        ("classifier", 600, {"schedule": "constant", "eval": {"every_epochs": 1}}, 4500, 0, None),
        ("classifier", 600, {"schedule": {"warmup_steps": 7}, "eval": {"every": 9}}, 4500, 7, 9),
    ],
)
def test_length_warm_up_and_interval_follow_the_data(
    tmp_path, model, examples, sections, steps, warmup, every
):
    rows = (translations if model == "transformer" else labelled)(examples)
    config = first_start(tmp_path, bare(rows, model, batching={"size": 2}, **sections))
    chosen = config.train.max_steps, config.schedule.warmup_steps, config.eval.every
    assert chosen == (steps, warmup, every)


def test_a_large_corpus_is_read_at_least_once(tmp_path, monkeypatch):
    monkeypatch.setattr("tfengine.builders.data_defaults._MOST_STEPS", 100)
    config = first_start(tmp_path, bare(labelled(1234), "classifier", batching={"size": 1}))
    assert config.train.max_steps == 1300


def test_the_start_says_what_it_chose_and_a_resume_keeps_it(tmp_path, messages):
    config = bare(labelled(40), runs.own_model("Pooled"), batching={"size": 8})
    tfengine.train(tmp_path / "run", config, should_stop=lambda: True)
    said = "\n".join(messages)
    for text in ("300 steps, or 60.0 epochs", "train.max_steps=300", "schedule.warmup_steps=30"):
        assert text in said
    assert "eval.every=50" in said and " examples/s" in said and "tokens/s" not in said
    tfengine.train(tmp_path / "run", config, {"batching.size": 1}, should_stop=lambda: True)
    assert runs.record(tmp_path / "run/metadata.json")["config"]["train"]["max_steps"] == 300


@pytest.mark.parametrize("names_config", [False, True])
def test_a_finished_run_goes_on_learning_with_one_key(tmp_path, names_config):
    config = runs.config(tmp_path, schedule={"warmup_steps": 2})
    config["train"]["log_every"] = 1
    run = tmp_path / "run"
    tfengine.train(run, config)
    with pytest.raises(runs.Crash):
        longer = {"train.max_steps": 22}
        given = config if names_config else None
        tfengine.train(run, given, longer, should_stop=runs.crash_after(6))
    tfengine.train(run, given, longer if names_config else ())
    rates = [each["learning_rate"] for each in runs.log(run)[12:]]
    assert rates == pytest.approx([0.05 * (22 - step) / 20 for step in range(13, 23)])


def test_no_run_begins_that_would_train_at_a_rate_of_0(tmp_path):
    config = runs.config(tmp_path)
    with pytest.raises(UsageError, match=r"0 from schedule.decay_steps=40 .* step 41"):
        first_start(tmp_path, config, {"train.max_steps": 41})
    assert first_start(tmp_path, config, {"train.max_steps": None}).train.max_steps == 40
    floored = {"train.max_steps": 41, "schedule.min_learning_rate": 1e-4}
    assert first_start(tmp_path, config, floored).schedule.decay_steps == 40


@pytest.mark.parametrize(
    ("target", "metric", "tokenizer"),
    [
        ("A dog runs over the field.", "bleu", "13a"),
        ("red fox", "chrf", "13a"),
        ("print(x)", "bleu", "13a"),
        ("一只狗在草地上跑。", "bleu", "zh"),
        ("我们用 TensorFlow 训练模型", "bleu", "zh"),
        ("狗", "chrf", "zh"),
        ("犬が野原を走っている。", "bleu", "char"),
        ("สุนัขวิ่งอยู่ในทุ่ง", "bleu", "char"),
        ("개가 들판을 빠르게 달리고 있다", "bleu", "13a"),
    ],
)
def test_a_perfect_model_scores_100_by_the_default_metric(tmp_path, target, metric, tokenizer):
    from tfengine.evaluation.metrics import EvalPrediction

    run = RunDirectory(tmp_path / "run")
    config = bare([{"source": "a", "target": target}] * 3)
    builder = prepare(run, request(run, config, (), None)).builder
    first = builder.metrics("main")[0]
    assert (first.name, builder.config.eval.bleu_tokenize) == (metric, tokenizer)
    assert first.compute(EvalPrediction({}, [target], [target])) == pytest.approx(100)


def test_dev_sets_in_different_scripts_record_their_own_tokenizers(tmp_path):
    dev = {
        "de": [{"source": "ant", "target": "Ein Hund läuft sehr schnell"}],
        "zh": [{"source": "ant", "target": "一只狗在草地上跑"}],
    }
    config = runs.config(tmp_path, eval={"metrics": ["bleu"]}, train={"max_steps": 0})
    tfengine.train(tmp_path / "run", config, {"data.dev": dev})
    record = runs.scores(tmp_path / "run")[0]
    assert "tok:13a" in record["settings"]["bleu"]
    assert "tok:zh" in record["others"]["zh"]["settings"]["bleu"]


@pytest.mark.parametrize(
    ("tags", "metric"),
    [
        ("O B-PER I-PER", "span_f1"),
        ("O I-PER I-LOC", "span_f1"),
        ("B M E", "span_f1"),
        ("DET NOUN VERB", "accuracy"),
        ("S E L", "accuracy"),
        ("0 1 2", "accuracy"),
    ],
)
def test_tags_that_mark_spans_are_judged_by_spans(tmp_path, tags, metric):
    config = first_start(tmp_path, bare([{"text": "a b c", "tags": tags}], "tagger"))
    assert config.eval.metrics[0] == metric


def test_a_metric_of_the_users_is_scored_without_being_listed(tmp_path):
    own = {"same": {"function": "operator:eq", "higher_is_better": True}}
    config = first_start(tmp_path, bare(translations(9), eval={"custom_metrics": own}))
    assert config.eval.metrics == ("bleu", "loss", "same")


@pytest.mark.parametrize("tokenizer", [None, "words", "characters", {"size": 300}])
def test_letter_case_does_not_change_a_label(tmp_path, tokenizer):
    config = bare(labelled(40), runs.own_model("Pooled"), train={"max_steps": 0})
    tfengine.train(tmp_path / "run", config, {"data.tokenizer": tokenizer})
    lower, *others = tfengine.predict(tmp_path / "run", ["ant bee", "Ant Bee", "ANT BEE"])
    for each in others:
        assert each["probabilities"] == pytest.approx(lower["probabilities"])


def test_case_stays_where_it_is_output_or_asked_for(tmp_path):
    def lowercases(config, overrides=()):
        config = RawConfig(config, overrides).config()
        return {task.data.tokenizer.lowercase for task in config.all_tasks.values()}

    labels, pairs = bare(labelled(3), "classifier"), bare(translations(3))
    assert lowercases(labels) == {True}
    for tokenizer in ({"lowercase": False}, {"vocabulary": "cased.model"}):
        assert lowercases(labels, {"data.tokenizer": tokenizer}) == {False}
    assert lowercases(bare([{"text": "a", "tags": "O"}], "tagger")) == {False}
    tasks = {"a": {"data": labels["data"]}, "b": {"data": pairs["data"], "head": "transformer"}}
    assert lowercases({"model": "classifier", "tasks": tasks}) == {False}


def test_equal_inputs_stay_on_one_side_of_a_held_out_split(tmp_path):
    draw = random.Random(0)
    texts = [f"text {n}" for n in range(100) for _ in range(draw.randint(1, 4))]
    rows = [{"text": draw.choice([t, t.upper(), f" {t}"]), "label": t[-1]} for t in texts]
    run = RunDirectory(tmp_path / "run")
    asked = request(run, bare(rows, "classifier"), {"data.dev": {"examples": 50}}, None)
    task_data = prepare(run, asked).datasets["main"]
    train, dev = (
        [text.strip().lower() for text in corpus.examples.texts["text"]]
        for corpus in (task_data.train, task_data.dev["dev"])
    )
    assert len(dev) == 50 and sorted(train + dev) == sorted(texts)
    assert set(train).isdisjoint(dev)


@pytest.mark.parametrize(
    ("model", "overrides"),
    [
        ("transformer", {"decode.temperature": 0.5}),
        ("transformer", {"decode.top_k": 5}),
        ("transformer", {"decode.method": "sampling", "decode.beam_size": 8}),
        ("transformer", {"optimizer.type": "sgd", "optimizer.nesterov": True}),
        ("transformer", {"batching.size": 8, "batching.token_count": "sum"}),
        ("transformer", {"batching.shuffle": False, "batching.descending": True}),
        ("transformer", {"data.tokenizer": "words", "data.tokenizer.algorithm": "unigram"}),
        ("transformer", {"data.tokenizer.vocabulary": "v.txt", "data.tokenizer.size": 9}),
        ("transformer", {"schedule.type": "constant", "schedule.min_learning_rate": 1e-5}),
        ("transformer", {"eval.threshold": 0.99}),
        ("transformer", {"train.xla_shapes": 3}),
        ("transformer", {"data.node_labels": False}),
        ("recurrent", {"model.query": "both"}),
        ("classifier", {"decode.n_best": 3}),
        ("classifier", {"eval.multiple_references": True}),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(model, overrides):
    rows = labelled(3) if model == "classifier" else translations(3)
    with pytest.raises(UsageError, match=rf"^{list(overrides)[-1]} has no effect without"):
        RawConfig(bare(rows, {"type": model}), overrides).config()


def test_a_stored_key_may_fall_idle(tmp_path):
    config = runs.config(tmp_path, decode={"method": "sampling", "temperature": 0.5})
    tfengine.train(tmp_path / "run", config, {"train.max_steps": 0})
    assert len(tfengine.predict(tmp_path / "run", ["ant"], {"decode.method": "beam"})) == 1


@pytest.mark.parametrize(
    ("gpus", "fewest_batches", "batching", "budget"),
    [
        (0, 1, {}, 2048),
        (1, 1000, {}, 2048),
        (1, 8, {}, 4096),
        (1, 1, {}, 8192),
        (8, 1, {}, 32768),
        (1, 1, {"max_tokens": 2048}, 2048),
        (1, 1, {"size": 4}, None),
    ],
)
def test_gpus_get_larger_batches_of_enough_data_and_a_resume_keeps_them(
    gpus, fewest_batches, batching, budget, tmp_path, monkeypatch
):
    monkeypatch.setattr("tfengine.builders.data_defaults._FEWEST_BATCHES", fewest_batches)
    config = bare([{"source": "a " * 99, "target": "b"}] * 400, batching=batching)
    run = RunDirectory(tmp_path / "never made")
    ready = prepare(run, request(run, config, (), None), gpus)
    assert ready.config.batching.max_tokens == budget
    assert max(map(len, ready.datasets["main"].sampler.batches(1))) == (budget or 400) // 100
    resumed = RawConfig(config, ())
    resumed.earlier = ready.config.as_data()
    assert resumed.config().batching == ready.config.batching
