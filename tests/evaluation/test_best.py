"""Which checkpoint becomes the best."""

import random
import signal
from itertools import pairwise

import pytest

import tfengine
from tests.support import runs
from tfengine.evaluation import class_metrics
from tfengine.evaluation.metrics import EvalPrediction

pytestmark = pytest.mark.usefixtures("trusted_model")


def constant(outputs, references):
    return 0.0


def test_the_dev_loss_breaks_a_tie(tmp_path, finished_run):
    losses = {step: each["metrics"]["loss"] for step, each in runs.scores(finished_run).items()}
    own = {"flat": {"function": f"{__name__}:constant", "higher_is_better": True}}
    config = runs.config(tmp_path, eval={"every": 4, "metrics": ["flat"], "custom_metrics": own})
    result = tfengine.train(tmp_path / "run", config)
    assert result.best["step"] == min(losses, key=losses.get) != 4
    tfengine.watch(tmp_path / "run")
    state = runs.record(tmp_path / "run/watchers/dev/best/state.json")
    assert state["step"] == result.best["step"]


@pytest.mark.parametrize("stop", ["signal", "max_minutes"])
def test_the_checkpoint_at_a_stop_is_scored_and_leaves_no_trace_on_a_resume(
    tmp_path, finished_run, monkeypatch, stop
):
    run, config, steps = tmp_path / "run", runs.config_file(tmp_path), iter(range(1, 99))

    def at_step_7():
        if next(steps) == 7 and stop == "signal":
            signal.raise_signal(signal.SIGTERM)
        return False

    if stop == "signal":
        with pytest.raises(KeyboardInterrupt):
            tfengine.train(run, config, should_stop=at_step_7)
    else:
        with monkeypatch.context() as patch:
            is_late = property(lambda _: next(steps) == 7)
            patch.setattr("tfengine.runtime.signals.Interruptions.out_of_time", is_late)
            assert tfengine.train(run, config).best["step"] == 7
    assert runs.scores(run)[7]["metrics"] == tfengine.evaluate(run, checkpoint=7)["metrics"]
    assert tfengine.evaluate(run)["step"] == 7
    tfengine.train(run, config)
    runs.assert_same_run(run, finished_run)


def test_a_checkpoint_that_a_kill_left_unscored_is_named(run, messages):
    (run / "scores/12.json").unlink()
    (run / "best.json").write_text('{"step": 8, "metric": "loss", "value": 1}')
    tfengine.predict(run, ["ant"])
    assert any("before it scored step 12" in each for each in messages)


def tagged(spans, length, roles, form):
    """`roles` are those of a span's first word, its middle, its last, and a word on its own."""
    tags = ["O"] * length
    for start, end, name in spans:
        marks = roles[3] if end - start == 1 else roles[0] + roles[1] * (end - start - 2) + roles[2]
        tags[start:end] = [form.format(role=role, name=name) for role in marks]
    return tags


@pytest.mark.parametrize("roles", ["BIIB", "IIEE", "BIES", "BILU", "BMES", "BMEW", "biib"])
def test_spans_come_back_from_every_scheme(roles):
    draw = random.Random(0)
    for _ in range(200):
        cuts = sorted(draw.sample(range(13), draw.randint(2, 8)))
        pieces = [(a, b, draw.choice(["LOC", "creative-work"])) for a, b in pairwise(cuts)]
        spans = [each for each in pieces if draw.random() < 0.7]
        for form in ("{role}-{name}", "{role}_{name}", *["{name}-{role}"] * roles.isupper()):
            assert list(class_metrics.spans(tagged(spans, 12, roles, form))) == spans


def test_span_f1_of_bmes_tags():
    scored = EvalPrediction({}, ["B-LOC M-LOC E-LOC S-PER"], ["S-LOC B-LOC E-LOC S-PER"])
    assert class_metrics.span_f1().compute(scored) == 40
