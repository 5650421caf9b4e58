"""What a release stored, and the programs that it shipped, still work."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow_text  # noqa: F401  An export with SentencePiece needs its ops.

import tfengine
from tests.releases.make import CASES, HOME, LAST, MIDDLE
from tests.support import runs
from tests.test_families import assert_alike, serve

ARCHIVES = sorted(Path(__file__).parent.glob("format_*.tar.xz"))
# The archives come from another processor, and Adam magnifies the rounding of tiny gradients.
ROUNDING = 2e-3


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name.partition(".")[0])
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    for name in ("config.yaml", "metadata.json"):
        for path in tmp_path.glob(f"runs/*/{name}"):
            path.write_text(path.read_text().replace(str(HOME), str(tmp_path)))
    return tmp_path


def figures(record):
    others = record.get("others", {"": {"metrics": {}}})
    return record["metrics"] | {
        f"{name}.{metric}": value
        for name, each in others.items()
        for metric, value in each["metrics"].items()
    }


def assert_trained_alike(run, log, variables):
    assert [each["learning_rate"] for each in runs.log(run)] == [x["learning_rate"] for x in log]
    assert [each["tokens"] for each in runs.log(run)] == [each["tokens"] for each in log]
    now, before = ([each["loss"] or 0 for each in records] for records in (runs.log(run), log))
    assert now == pytest.approx(before, rel=ROUNDING)
    assert runs.last_variables(run).keys() == variables.keys()
    weights = {name: each for name, each in variables.items() if name.startswith("model/")}
    runs.assert_close(runs.last_variables(run, "model/"), weights, ROUNDING)


def assert_serves(folder, expected):
    inputs = expected["inputs"]
    if isinstance(inputs[0], dict):
        request = {field: [each[field] for each in inputs] for field in inputs[0]}
    else:
        request = dict.fromkeys(["source", "text", "tree"], inputs)
    (served,) = serve(folder, [request])
    for row, outputs in enumerate(expected["outputs"]):
        assert_alike(outputs, {name: each[row] for name, each in served.items()})


# The others are slow. Predicting, which all do, already shows that their weights are found.
QUICK = ("transformer", "classifier", "tree_lstm", "language_model", "own_regression")


@pytest.mark.parametrize("name", CASES)
def test_a_stored_run_predicts_as_it_did(release, name):
    expected = runs.record(release / f"{name}.json")
    options = {"checkpoint": LAST, "trust_code": name == "own_regression"}
    predictions = tfengine.predict(release / "runs" / name, expected["inputs"], **options)
    for prediction, outputs in zip(predictions, expected["outputs"], strict=True):
        assert_alike(prediction, outputs)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in QUICK else pytest.mark.slow) for n in CASES]
)
def test_a_stored_run_opens_whole(release, name, subtests):
    run, expected = release / "runs" / name, runs.record(release / f"{name}.json")
    options = {"checkpoint": LAST, "trust_code": name == "own_regression"}
    log, scores, variables = runs.log(run), runs.scores(run), runs.last_variables(run)
    stored = runs.contents(run)
    with subtests.test("its export serves"):
        assert_serves(release / "exports" / name, expected)
    with subtests.test("it exports"):
        assert_serves(tfengine.export(run, release / "export", **options), expected)
    with subtests.test("it scores"):
        record = tfengine.evaluate(run, **options)
        assert figures(record) == pytest.approx(figures(scores[LAST]), rel=1e-4)
    with subtests.test("its first config finds it finished"):
        assert tfengine.train(run, release / f"{name}.yaml").step == LAST
        assert runs.contents(run) == stored
    with subtests.test("it resumes"):
        tfengine.train(run, resume_from=MIDDLE, trust_code=options["trust_code"])
        assert_trained_alike(run, log, variables)
        # Muon took each matrix whole, which models this narrow cannot show.
        assert runs.record(run / "metadata.json")["config"]["optimizer"].get("block_size") is None


@pytest.mark.parametrize("config", [pytest.param(None, marks=pytest.mark.slow), "stopped.yaml"])
def test_a_stopped_run_goes_on_with_the_defaults_that_it_began_with(release, config):
    run, left_alone = release / "runs/stopped", release / "runs/left_alone"
    config, ledger = config and release / config, runs.lines(run / "watchers/dev/ledger.jsonl")
    with pytest.raises(runs.Crash):  # The second start meets a run of today's format.
        tfengine.train(run, config, {"train.save_every": 5}, should_stop=runs.crash_after(3))
    steps = iter(range(6, LAST + 1))
    tfengine.train(run, config, should_stop=lambda: next(steps) == LAST)
    assert_trained_alike(run, runs.log(left_alone), runs.last_variables(left_alone))
    for section in ("schedule", "eval"):
        before, now = (runs.record(r / "metadata.json")["config"] for r in (left_alone, run))
        assert before[section].items() <= now[section].items()
    assert now["train"]["max_steps"] == before["train"]["max_steps"]
    watched = tfengine.watch(run)
    assert watched[0] == ledger[0] and [each["step"] for each in watched] == [3, 5, LAST]
    assert figures(watched[-1]) == pytest.approx(figures(runs.scores(left_alone)[LAST]), rel=1e-3)


def test_a_new_run_starts_from_a_stored_one(release):
    origin = release / "runs/classifier"
    data = {"train": {"text": release / "text", "label": release / "one_label"}}
    (release / "one_label").write_text("spam\n" * 48)
    config = {"init_from": origin / "checkpoints" / str(LAST), "data": data}
    tfengine.train(release / "new", config, {"train.max_steps": 0})
    expected = json.loads((release / "classifier.json").read_text())
    np.testing.assert_allclose(
        [each["probabilities"] for each in tfengine.predict(release / "new", expected["inputs"])],
        [each["probabilities"] for each in expected["outputs"]],
        atol=1e-5,
    )


def test_the_released_examples_are_those_that_the_tests_run(release):
    """Before an example changes, give its released form a test here."""
    released = sorted((release / "examples").glob("*.py"))
    assert len(released) >= 5
    for path in released:
        assert path.read_text() == (runs.ROOT / "examples" / path.name).read_text()
