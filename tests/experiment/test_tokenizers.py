"""Tokenizers in whole runs and their exports."""

import json
import subprocess
import sys
import unicodedata

import pytest

import tfengine

CLASSIFIER = {"type": "classifier", "layers": 1, "width": 8, "feed_forward": 8, "heads": 2}
TEXTS = ["die große tür", "οδός προς café", "где мой счёт"]
SERVE = """
import json, sys
sys.modules["tfengine"] = sys.modules["tensorflow_text"] = None
import tensorflow as tf
for folder in sys.argv[2:]:
    serve = tf.saved_model.load(folder).signatures["serving_default"]
    outputs = serve(text=tf.constant(json.loads(sys.argv[1])))
    print(json.dumps(outputs["probabilities"][:, 0].numpy().tolist()))
"""


def classifier(texts, tokenizer):
    train = [{"text": text, "label": "ab"[row % 2]} for row, text in enumerate(texts)]
    data = {"train": train, "tokenizer": tokenizer}
    return {"model": CLASSIFIER, "data": data, "train": {"max_steps": 0}}


def test_exports_ignore_case_and_decomposition_without_tensorflow_text(tmp_path):
    variants = [*TEXTS, *map(str.upper, TEXTS)]
    variants += [unicodedata.normalize("NFD", text.title()) for text in TEXTS]
    exports, expected = [], []
    for kind in ("words", "characters"):
        tfengine.train(tmp_path / kind, classifier(TEXTS * 2, {"type": kind, "lowercase": True}))
        exports.append(tfengine.export(tmp_path / kind, tmp_path / f"{kind}.export"))
        expected.append([x["probabilities"][0] for x in tfengine.predict(tmp_path / kind, TEXTS)])
    command = [sys.executable, "-c", SERVE, json.dumps(variants), *map(str, exports)]
    served = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for line, chances in zip(served.splitlines(), expected, strict=True):
        assert len(set(chances)) == len(TEXTS)
        assert json.loads(line) == pytest.approx(chances * 3, abs=1e-6)
