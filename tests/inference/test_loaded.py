"""A model that is loaded once: from a run, from an export, or as an ensemble."""

import csv
import json
import logging
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfengine
from tests.support import runs
from tfengine import UsageError
from tfengine.runtime import notices

TEXTS = ["ant", "bee cat dog eel", "", "fox gnu", "hen unseen"]
LONG = " ".join(["ant"] * 3000)
DEV = [{"text": text, "label": text[:3]} for text, _ in runs.pairs(12, seed=1)]
PAIRS = [{"source": source, "target": target} for source, target in runs.pairs(10, seed=1)]


def train_classifier(folder, steps, labels=3, **data):
    rows = "".join(f"{text},{text[:labels]}\n" for text, _ in runs.pairs(60))
    (folder / "train.csv").write_text(f"body,kind\n{rows}")
    split = {"file": str(folder / "train.csv"), "text": "body", "label": "kind"}
    config = {
        "model": runs.TRANSFORMER | {"type": "classifier"},
        "data": {"train": split, "tokenizer": "words", **data},
        "optimizer": {"type": "adam", "learning_rate": 0.05},
        "train": {"max_steps": steps, "save_every": 2},
    }
    with runs.graph_optimiser(False):
        tfengine.train(folder / "run", config)
    return folder / "run"


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return train_classifier(tmp_path_factory.mktemp("classifier"), 6)


@pytest.fixture(scope="module")
def model(classifier):
    return tfengine.load(classifier)


@pytest.fixture(scope="module")
def generator(finished_run):
    return tfengine.load(finished_run)


@pytest.fixture(scope="module")
def export(finished_run, tmp_path_factory):
    return tfengine.export(finished_run, tmp_path_factory.mktemp("export") / "1")


def assert_alike(answers, others):
    assert len(answers) == len(others)
    for answer, other in zip(answers, others, strict=True):
        near = {k: x if k == "entities" else pytest.approx(x, abs=1e-5) for k, x in other.items()}
        assert answer == near


def going_back(run, step, folder):
    """A copy of a run whose last checkpoint is an earlier one, and so another model."""
    copy = shutil.copytree(run, folder / f"at_{step}")
    (copy / "best.json").unlink(missing_ok=True)
    for later in filter(step.__lt__, runs.steps(copy)):
        shutil.rmtree(copy / "checkpoints" / str(later))
    return copy


def test_it_answers_as_predict_does(classifier, model):
    assert model.predict(TEXTS) == tfengine.predict(classifier, TEXTS)
    assert (model.version, model.fields, model.predict([])) == (6, ("text",), [])
    with pytest.raises(UsageError, match="pass \\[example\\]"):
        model.predict("ant")
    with pytest.raises(UsageError, match="inputs:2: expected a dict with text"):
        model.predict(["ant", {"body": "ant"}])


@settings(max_examples=8)
@given(st.lists(st.lists(st.sampled_from([*runs.WORDS, "É", "\t", "猫"]), max_size=9), min_size=1))
def test_a_small_request_gets_what_it_would_in_a_large_one(model, texts):
    texts = [" ".join(words) for words in texts]
    large = [*texts, *["ant bee cat dog"] * 300]
    assert_alike(model.predict(texts), model.predict(large)[: len(texts)])
    np.testing.assert_allclose(model.embed(texts), model.embed(large)[: len(texts)], atol=1e-5)


def test_a_short_text_skips_the_corpus_but_one_that_is_cut_is_named(classifier, messages):
    model = tfengine.load(classifier, {"data.max_length": 4})
    inner, encoded = model._model_for("predict"), []
    corpus = inner.corpus
    inner.corpus = lambda rows, origin: encoded.append(rows) or corpus(rows, origin)
    model.predict(["ant bee cat"])
    assert not encoded and not messages
    first, again = (model.predict(["ant bee cat dog eel fox"]) for _ in range(2))
    assert len(encoded) == 1 and "first 4 of its 6 tokens" in messages[0]
    assert_alike(first + again, model.predict(["ant bee cat dog"] * 2))


def test_threads_get_their_own_answers_from_graphs_traced_once(finished_run, generator):
    model = tfengine.load(finished_run)
    requests = [[s for s, _ in runs.pairs(n % 3 + 1, n)] for n in range(9)]

    def ask(model, texts):
        return model.predict(texts) + model.score([{"source": t, "target": "ANT"} for t in texts])

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda texts: ask(model, texts), requests))
    for texts, found in zip(requests, answers, strict=True):
        assert_alike(found, ask(generator, texts))
    predicting, scoring = model._models["predict"], model._models["score"]
    for each in (predicting._predictor, predicting._small, scoring._predictor):
        assert each.function.experimental_get_tracing_count() == 1


def test_an_export_answers_as_its_run_does(export, generator):
    exported = tfengine.load(export)
    texts = [*TEXTS, LONG, *(text for text, _ in runs.pairs(40, longest=30))]
    serve, shapes = exported._source._serve, []
    exported._source._serve = lambda source: shapes.append(len(source)) or serve(source=source)
    answers, expected = exported.predict(texts), generator.predict(texts)
    assert sorted(shapes) == [1, 45]
    assert "inputs:6: not answered" in (error := answers[5].pop("error"))
    assert "over the limit of 2,048 tokens" in error and expected[5].pop("error")
    assert_alike(answers, expected)
    assert (exported.version, exported.fields) == (generator.version, generator.fields)
    assert exported.signature == generator.signature
    # So many characters are few tokens, and the long input shares their batch.
    answers = exported.predict(["ant " * 2, "a " * 2049, "x" * 4000])
    assert ["error" in each for each in answers] == [False, True, False]


def test_what_an_export_cannot_do_is_refused(export, finished_run, tmp_path):
    with pytest.raises(UsageError, match="To score, load its run"):
        tfengine.load(export).score(PAIRS)
    with pytest.raises(UsageError, match="fixed"):
        tfengine.load(export, {"decode.beam_size": 2})
    with pytest.raises(UsageError, match="an ensemble takes runs"):
        tfengine.load([finished_run, export])
    with pytest.raises(UsageError, match="holds no run"):
        tfengine.load(tmp_path)
    for name in ("saved_model.pb", "variables/variables.index"):
        damaged = shutil.copytree(export, tmp_path / name[:3])
        (damaged / name).write_bytes((damaged / name).read_bytes()[:99])
        with pytest.raises(tfengine.Error, match="is damaged"):
            tfengine.load(damaged)


def test_scores_agree_with_the_dev_loss_and_with_search(finished_run, generator):
    scores = generator.score(PAIRS)
    assert [each["tokens"] for each in scores] == [len(x["target"].split()) + 1 for x in PAIRS]
    mean = sum(x["log_probability"] for x in scores) / sum(x["tokens"] for x in scores)
    assert -mean == pytest.approx(runs.scores(finished_run)[generator.version]["metrics"]["loss"])
    (found,) = generator.predict(["ant bee"])
    (forced,) = generator.score([{"source": "ant bee", "target": found["text"]}])
    assert forced["log_probability"] / forced["tokens"] == pytest.approx(found["score"], abs=1e-5)
    assert "over the limit" in generator.score([{"source": "ant", "target": LONG}])[0]["error"]


def test_a_label_scores_its_probability_and_an_unknown_one_has_no_score(model):
    odd = [{"text": "ant", "label": "yak"}, {"text": "", "label": "ant"}]
    *scores, unknown, blank = model.score([*DEV, *odd])
    for pair, score, answer in zip(DEV, scores, model.predict(DEV), strict=True):
        chance = answer["probabilities"][answer["classes"].index(pair["label"])]
        assert score == {"log_probability": pytest.approx(np.log(chance), abs=1e-5), "tokens": 1}
    assert unknown["log_probability"] is None and "'yak'" in unknown["error"]
    assert "text is blank" in blank["error"]


def test_a_scored_label_takes_the_models_spelling(model):
    plain, *others = model.score([{"text": "ant", "label": x} for x in ("ant", "ANT", " Ant ")])
    assert "error" not in plain
    assert_alike(others, [plain, plain])


@pytest.mark.slow
def test_a_table_in_memory_is_read_as_in_training(classifier, model):
    pd, datasets = pytest.importorskip("pandas"), pytest.importorskip("datasets")
    frame, scores, answers = pd.DataFrame(DEV), model.score(DEV), model.predict(DEV)
    classes = datasets.ClassLabel(names=sorted(set(frame.label), reverse=True))
    for table in (
        frame.rename(columns=str.title),
        frame.set_axis(["body", "kind"], axis=1),  # the columns of the training file
        datasets.Dataset.from_list(DEV).cast_column("label", classes),
    ):
        assert (model.score(table), model.predict(table)) == (scores, answers)
    keyed = tfengine.predict(classifier, frame, key_fn=lambda row: row["label"])
    assert keyed == list(zip(frame.label, answers, strict=True))
    with pytest.raises(UsageError, match="inputs: no column 'body' among 'label'"):
        model.predict(frame[["label"]])


def test_an_embedding_is_what_the_classifier_reads(classifier, model, generator):
    vectors, weights = model.embed(TEXTS), runs.last_variables(classifier, "model/")
    assert (vectors.shape, vectors.dtype, model.embed([]).shape) == ((5, 16), np.float32, (0, 16))
    assert not vectors[2].any()
    kernel, bias = (
        next(v for k, v in weights.items() if f"readout/{name}" in k) for name in ("kernel", "bias")
    )
    chances = np.array([each["probabilities"] for each in model.predict(TEXTS)])
    np.testing.assert_allclose(tf.nn.softmax(vectors @ kernel + bias)[3:], chances[3:], atol=1e-5)
    with pytest.raises(UsageError, match="no encoder to embed with"):
        generator.embed(TEXTS)


def test_an_ensemble_of_classifiers_gives_their_mean(classifier, model, tmp_path):
    earlier = going_back(classifier, 2, tmp_path)
    ensemble = tfengine.load([classifier, earlier])
    ours, first, second = (
        np.array([each["probabilities"] for each in member.predict(TEXTS)])
        for member in (ensemble, model, tfengine.load(earlier))
    )
    assert np.abs(first - second).max() > 0.01
    np.testing.assert_allclose(ours, (first + second) / 2, atol=1e-6)
    with pytest.raises(UsageError, match="cannot embed"):
        ensemble.embed(TEXTS)
    with pytest.raises(UsageError, match="the same weights"):
        tfengine.load([classifier, earlier], checkpoint=earlier / "checkpoints/2")


def test_an_ensemble_of_generators_mixes_each_step(finished_run, generator, tmp_path):
    assert_alike(tfengine.predict([finished_run] * 2, TEXTS), generator.predict(TEXTS))
    earlier = going_back(finished_run, 4, tmp_path)
    ensemble = tfengine.load([finished_run, earlier], {"decode.beam_size": 3})
    models = [each._source.network.models["main"] for each in (generator, tfengine.load(earlier))]
    (found,) = ensemble.predict(["ant bee cat"])
    pair = {"source": "ant bee cat", "target": found["text"]}
    batch = generator._model_for("score").corpus([(1, [*pair.values()])], "").batch(np.arange(1))
    chances = np.mean([tf.nn.softmax(each(batch.inputs))[0] for each in models], axis=0)
    steps = np.log(chances[np.arange(len(chances)), batch.targets[0]])
    assert found["score"] == pytest.approx(steps.mean(), abs=1e-5)
    assert ensemble.score([pair])[0]["log_probability"] == pytest.approx(steps.sum(), abs=1e-5)


@pytest.mark.slow
def test_runs_that_differ_make_no_ensemble(classifier, finished_run, tmp_path_factory, cli):
    with pytest.raises(UsageError, match="do not read the same fields"):
        tfengine.load([classifier, finished_run])
    other = train_classifier(tmp_path_factory.mktemp("classes"), 0, labels=2)
    with pytest.raises(UsageError, match="their classes for label differ"):
        tfengine.load([classifier, other])
    data = other.parent / "train.csv"  # Any member's data is safe from being overwritten.
    twin = train_classifier(tmp_path_factory.mktemp("twin"), 0, labels=2)
    both = ["--model_dir", twin, "--model_dir", other, "--input", twin / "config.yaml"]
    assert [cli("predict", *both, "--output", x) for x in (data, data.with_name("out"))] == [2, 0]
    fewer = {"type": "words", "size": 7}
    other = train_classifier(tmp_path_factory.mktemp("words"), 0, tokenizer=fewer)
    with pytest.raises(UsageError, match="their vocabularies for text differ"):
        tfengine.load([classifier, other])


def test_an_average_is_scored_and_used_but_not_stored(run, cli, capsys):
    before, model = runs.contents(run), tfengine.load(run, checkpoint=12, average=2)
    first, last = (runs.variables(run / "checkpoints" / step, "model/") for step in ("8", "12"))
    for name, weight in model._source.network.weights().items():
        (key,) = (each for each in last if each.endswith(name))
        np.testing.assert_allclose(weight, (first[key] + last[key]) / 2, atol=1e-7)
    assert cli("eval", "--model_dir", run, "--checkpoint", 12, "--average", 2) == 0
    record, scores = json.loads(capsys.readouterr().out), model.score(PAIRS)
    mean = sum(x["log_probability"] for x in scores) / sum(x["tokens"] for x in scores)
    assert record["averaged"] == [8, 12] and record["metrics"]["loss"] == pytest.approx(-mean)
    assert record["metrics"]["loss"] != pytest.approx(runs.scores(run)[12]["metrics"]["loss"])
    # Without --checkpoint it is no watcher either.
    assert cli("eval", "--model_dir", run, "--average", 2) == 0
    assert (
        json.loads(capsys.readouterr().out)["averaged"][-1]
        == runs.record(run / "best.json")["step"]
    )
    assert runs.contents(run) == before
    assert cli("predict", "--model_dir", run, "--average", 9, "--input", run / "config.yaml") == 2


def test_the_command_scores_a_table_and_embeds_lines(classifier, model, tmp_path, cli):
    (table := tmp_path / "in.csv").write_text("kind,body\nant,ant bee\nyak,cat\n")
    (lines := tmp_path / "in.txt").write_text("ant bee\n\n")
    command = ["predict", "--model_dir", classifier, "--output"]
    assert cli(*command, tmp_path / "out.csv", "--input", table, "--score") == 3
    first, second = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    (score,) = model.score([{"text": "ant bee", "label": "ant"}])
    assert float(first["log_probability"]) == pytest.approx(score["log_probability"])
    assert (first["body"], first["tokens"], second["log_probability"]) == ("ant bee", "1", "")
    assert cli(*command, tmp_path / "vectors", "--input", lines, "--embed") == 0
    assert (np.loadtxt(tmp_path / "vectors", np.float32) == model.embed(["ant bee", ""])).all()
    assert cli(*command, tmp_path / "both", "--input", lines, "--embed", "--score") == 1


def test_the_command_scores_lines_with_an_ensemble(finished_run, generator, tmp_path, cli, capsys):
    (lines := tmp_path / "in").write_text("ant\tANT\n\nbee cat\tDOG\n")
    assert cli("predict", *["--model_dir", finished_run] * 2, "--score", "--input", lines) == 0
    first, blank, last = capsys.readouterr().out.splitlines()
    (score,) = generator.score([{"source": "bee cat", "target": "DOG"}])
    assert [float(each) for each in last.split("\t")] == pytest.approx([*score.values()])
    assert blank == "" and first.endswith("\t2")


def test_only_warnings_about_tfengine_itself_are_dropped(monkeypatch):
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "3")
    notices.import_tensorflow_quietly()
    heard, handler, logger = [], logging.Handler(), logging.getLogger("absl")
    handler.emit = lambda record: heard.append(record.getMessage())
    monkeypatch.setattr(logger, "handlers", [handler])
    calls = "logger.warning(f'{__name__} warns'); logger.error(f'{__name__} fails')"
    for name in ("tfengine.module", "user"):
        exec(calls, {"__name__": name, "logger": logger})
    assert heard == ["tfengine.module fails", "user warns", "user fails"]


@pytest.mark.slow
def test_a_program_hears_itself_and_nothing_of_tensorflow(finished_run, export, monkeypatch):
    program = f"""
import sys, tfengine

class Interrupting:  # As another thread might, while standard error is held back.
    def find_spec(self, name, *_):
        if name == "tensorflow.python.framework.ops":
            print("meanwhile", file=sys.stderr)

sys.meta_path.insert(0, Interrupting())
for _ in range(6):
    tfengine.evaluate({str(finished_run)!r})
for folder in {[str(finished_run), str(export)]!r}:
    tfengine.load(folder).predict(["ant"])
print("afterwards", file=sys.stderr)
"""
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    words = [sys.executable, "-c", program]
    done = subprocess.run(words, cwd=runs.ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "meanwhile\nafterwards\n")
