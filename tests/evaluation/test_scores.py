import math

import pytest
import sacrebleu
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfengine
from tests.support import runs
from tfengine import UsageError
from tfengine.evaluation import class_metrics, metrics
from tfengine.evaluation.formula import Formula
from tfengine.evaluation.metrics import EvalPrediction

pytestmark = pytest.mark.usefixtures("trusted_model")


def test_the_dev_loss_counts_every_example_at_any_batch_size(run, tmp_path):
    dev = {"data.dev": runs.write_pairs(tmp_path, "big", runs.pairs(103, seed=5, longest=30))}
    limits = [
        {"size": 1},
        {"size": 7},
        {"size": 64},
        {"size": 32, "exact": True},
        {"max_tokens": 9},
    ]
    records = [tfengine.evaluate(run, dev | {"batching": limit}) for limit in limits]
    assert {each["examples"] for each in records} == {103}
    losses = [each["metrics"]["loss"] for each in records]
    assert losses == pytest.approx([losses[0]] * len(limits), rel=1e-5)


def test_metrics_agree_with_sacrebleu_and_with_each_other(run):
    names = ["loss", "perplexity", "bleu", "chrf", "exact_match", "error_rate", "sentence_bleu"]
    sampling = {"decode.method": "sampling"}  # So young a model's likeliest output is empty.
    record = tfengine.evaluate(
        run, {"eval.metrics": names, "eval.bleu_tokenize": "char"} | sampling
    )
    sources, references = zip(*runs.pairs(10, seed=1), strict=True)
    outputs, metrics = (
        [each["text"] for each in tfengine.predict(run, sources, sampling)],
        record["metrics"],
    )
    assert (
        metrics["bleu"] == sacrebleu.corpus_bleu(outputs, [references], tokenize="char").score > 0
    )
    assert metrics["chrf"] == sacrebleu.corpus_chrf(outputs, [references]).score
    assert metrics["exact_match"] == 10 * sum(map(str.__eq__, outputs, references))
    assert metrics["error_rate"] == 100 - metrics["exact_match"]
    assert metrics["perplexity"] == math.exp(metrics["loss"])
    assert "tok:char" in record["settings"]["bleu"]


def test_samples_named_sets_traces_and_metadata_leave_training_alone(
    tmp_path, finished_run, messages
):
    run, options = tmp_path / "run", runs.config(tmp_path)
    news = runs.write_pairs(tmp_path, "news", runs.pairs(7, seed=9))
    options["data"]["dev"] = {"usual": options["data"]["dev"], "news": news}
    small = {"every": 3, "examples": 2, "metrics": ["loss", "sentence_bleu", "exact_match"]}
    options["eval"] |= {
        "traces": 2,
        "samples": {"small": small, "big": {"every": 6, "examples": 20}},
    }
    assert tfengine.train(run, options).best == runs.record(finished_run / "best.json")
    runs.assert_close(runs.last_variables(run), runs.last_variables(finished_run))
    assert runs.scores(run)[8]["others"]["news"]["examples"] == 7

    smalls = [runs.record(run / f"samples/small/{step}.json") for step in (3, 6, 9, 12)]
    shown = [[(t["source"], t["reference"]) for t in each["traces"]["train"]] for each in smalls]
    assert shown == [shown[0]] * 4 and len(set(shown[0]) & set(runs.pairs(40))) == 2
    assert any(shown[0][0][1] in message and "output" in message for message in messages)
    big = runs.record(run / "samples/big/6.json")
    assert (big["examples"], big["others"]["train"]["examples"]) == (10, 20)

    metadata = runs.record(run / "metadata.json")
    assert metadata["step"] == 12 and metadata["latest_scores"]["dev"] == runs.scores(run)[12]
    assert metadata["host"] and metadata["last_seen"] >= metadata["started"]
    assert {"loss", "outputs"} <= board_tags(run / "tensorboard/news")
    assert {"loss", "learning_rate"} <= board_tags(run / "tensorboard/train")


def board_tags(folder):
    events = tf.data.TFRecordDataset([str(path) for path in folder.iterdir()]).as_numpy_iterator()
    return {v.tag for event in events for v in tf.compat.v1.Event.FromString(event).summary.value}


@pytest.mark.parametrize(
    ("timing", "scored"),
    [
        ({"every_epochs": 1}, [7, 14, 16]),
        ({"every_examples": 28, "at_start": True}, [0, 5, 10, 15, 16]),
    ],
)
def test_evaluation_by_epochs_by_examples_and_at_the_start(tmp_path, timing, scored):
    options = runs.config(tmp_path, eval={"metrics": "loss", **timing}, train={"max_steps": 16})
    tfengine.train(tmp_path / "run", options, {"batching.shuffle": False})
    assert sorted(runs.scores(tmp_path / "run")) == scored


def test_a_formula_chooses_the_best(tmp_path):
    overrides = {"eval.metrics": ["loss", "accuracy"], "eval.combine": "2 * loss - x[1] / 1000"}
    best = tfengine.train(tmp_path / "run", runs.config(tmp_path), overrides).best
    first = runs.scores(tmp_path / "run")[4]["metrics"]
    value = 2 * first["loss"] - first["accuracy"] / 1000
    assert best == {"step": 4, "metric": "combined", "value": value}


NAMES = {"dev": ["bleu", "loss"], "news": ["bleu"]}
FIGURES = {"dev": {"bleu": 30.0, "loss": 2.0}, "news": {"bleu": 20.0}}


def test_formulas_do_arithmetic():
    values = {"x[0]-x[1]": 28, "min(bleu, news.bleu) / -2": -10, "exp(log(loss)) ** 3": 8}
    assert {text: Formula(text, NAMES)(FIGURES) for text in values} == pytest.approx(values)
    assert math.isnan(Formula("bleu / 0", NAMES)(FIGURES))
    assert math.isnan(Formula("9 ** 9 ** 9 ** 9", NAMES)(FIGURES))


@pytest.mark.parametrize(
    "text", ["print(1)", "bleu.real", "x[3]", "'a' * 9", "bleu if 1 else 0", ""]
)
def test_a_formula_is_never_code(text):
    with pytest.raises(UsageError, match=r"eval\.combine.*news\.bleu"):
        Formula(text, NAMES)


@given(st.text("x[]012+-*/(). bleumin,", max_size=20))
def test_any_text_is_a_formula_or_a_clear_error(text):
    try:
        assert isinstance(Formula(text, NAMES)(FIGURES), float)
    except UsageError as error:
        assert "eval.combine" in str(error)


def test_macro_f1_by_hand():
    metric = class_metrics.macro_f1(class_metrics.labels)
    scored = EvalPrediction({}, ["a", "a", "a", "b", "b"], ["a", "a", "b", "b", "unseen"])
    assert metric.compute(scored) == pytest.approx((80 + 50 + 0) / 3)
    assert metric.by_class(scored)["a"] == pytest.approx(
        {"precision": 200 / 3, "recall": 100, "f1": 80, "examples": 2}
    )


@pytest.mark.parametrize(
    ("tags", "spans"),
    [
        ("B-PER I-PER O B-LOC", [(0, 2, "PER"), (3, 4, "LOC")]),
        ("I-PER B-PER I-LOC", [(0, 1, "PER"), (1, 2, "PER"), (2, 3, "LOC")]),
        ("S-A B-A E-A I-A", [(0, 1, "A"), (1, 3, "A"), (3, 4, "A")]),
        ("O B I O", [(1, 3, "")]),
    ],
)
def test_spans(tags, spans):
    assert list(class_metrics.spans(tags.split())) == spans


def test_span_f1_needs_both_ends_right():
    scored = EvalPrediction({}, ["B-A O B-B", "B-A"], ["B-A I-A B-B", "O"])
    assert class_metrics.span_f1().compute(scored) == 200 * 1 / (3 + 2)


def test_equal_inputs_may_pool_their_references():
    outputs, references = ["a b c d", "a b c d", "x y z w"], ["a b c e", "a b c d", "x y z v"]
    scored = EvalPrediction({}, outputs, references, inputs={"source": ["one", "one ", "two"]})
    assert metrics.error_rate(False, pooled=True).compute(scored) == 50
    assert metrics.error_rate(False).compute(scored) == pytest.approx(200 / 3)
    expected = sacrebleu.corpus_bleu(outputs[1:], [references[::2], [references[1], None]])
    assert metrics.bleu("13a", pooled=True).compute(scored) == expected.score
