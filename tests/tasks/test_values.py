"""A value is learnt alike in any units."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfengine
from tests.support import runs
from tests.test_families import serve
from tfengine.core.standardization import Standardization

pytestmark = pytest.mark.usefixtures("trusted_model")

WORTH = {word: 2 + 5 * index / 7 for index, word in enumerate(runs.WORDS)}


def config(scale, offset, **sections):
    texts = [text for text, _ in runs.pairs(120, longest=3)]
    rows = [
        {"text": text, "value": offset + scale * np.mean([WORTH[w] for w in text.split()])}
        for text in texts
    ]
    return {
        "model": runs.own_model("Pooled"),
        "data": {"train": rows[20:], "dev": rows[:20], "tokenizer": "words"},
        "optimizer": {"learning_rate": 0.05},
        "train": {"max_steps": 100},
        "eval": {"metrics": ["mse", "loss"], "every": 100},
    } | sections


@pytest.mark.parametrize(("scale", "offset"), [(1e5, 0), (1e-6, 0), (1, -1.7e9)])
def test_units_do_not_matter(tmp_path, scale, offset):
    run = tmp_path / "run"
    tfengine.train(run, config(scale, offset))
    predicted = [each["value"] for each in tfengine.predict(run, list(WORTH))]
    assert (np.array(predicted) - offset) / scale == pytest.approx(list(WORTH.values()), abs=0.1)
    figures = runs.scores(run)[100]["metrics"]
    assert figures["loss"] == pytest.approx(figures["mse"], rel=0.05, abs=0)
    (served,) = serve(tfengine.export(run, tmp_path / "export"), [{"text": list(WORTH)}])
    np.testing.assert_allclose(served["value"], predicted, 0, 1e-4 * scale)


def test_fine_tuning_keeps_the_units_that_the_weights_have_learnt(tmp_path):
    def units(name, **options):
        tfengine.train(tmp_path / name, config(**options, train={"max_steps": 0}))
        objective = runs.record(tmp_path / name / "metadata.json")["config"]["objective"]
        return objective["offset"], objective["scale"]

    first, origin = units("first", scale=1e5, offset=0), {"init_from": tmp_path / "first"}
    assert units("dearer", scale=3e5, offset=0, **origin) == first
    assert units("ratings", scale=1, offset=0, **origin) == (0, 1)


@given(st.floats(-12, 12), st.floats(-1e6, 1e6), st.integers(0, 99))
def test_any_values_come_out_of_a_size_that_a_model_can_learn(exponent, shift, seed):
    values = 10**exponent * (np.random.default_rng(seed).uniform(-1, 1, 50) + shift)
    learnt = Standardization.fit(values).apply(values)
    assert np.abs(learnt).max() <= 10 and learnt.std() >= 0.1


@pytest.mark.parametrize("values", [[0, 0.2, 0.9, 1], [1, 4, 5, 5], [3, 3]])
def test_shares_and_ratings_reach_the_model_as_they_are(values):
    assert Standardization.fit(np.array(values, float)) == (0, 1)
