"""A predicted value is a number for built-in metrics, and text for a user's own."""

import numpy as np
import pytest

import tfengine
from tests.support import runs


def test_values_are_scored_as_numbers_and_reach_a_users_metric_as_text(tmp_path, trusted_model):
    texts, values, received = runs.WORDS[:3], [0.5, 2, -1.25], []

    def spy(outputs, references):
        received.append((outputs, references))
        return 0

    rows = [{"text": text, "value": value} for text, value in zip(texts, values, strict=True)]
    config = {
        "model": runs.own_model("Pooled"),
        "data": {"train": rows, "dev": rows, "tokenizer": "words"},
        "train": {"max_steps": 2},
        "eval": {
            "metrics": ["mse", "mae", "spy"],
            "custom_metrics": {"spy": {"function": spy, "higher_is_better": True}},
            "every": 2,
        },
    }
    tfengine.train(tmp_path / "run", config)
    predicted = [each["value"] for each in tfengine.predict(tmp_path / "run", list(texts))]
    errors = np.subtract(predicted, values)
    expected = {"mse": np.mean(errors**2), "mae": np.mean(np.abs(errors)), "spy": 0}
    assert runs.scores(tmp_path / "run")[2]["metrics"] == pytest.approx(expected)
    assert received[-1] == (list(map(str, predicted)), ["0.5", "2", "-1.25"])
