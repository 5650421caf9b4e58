"""Stores tiny runs and exports with the tfengine that is imported, as a fixture of its release.

    git archive COMMIT | tar -x -C RELEASE
    PYTHONPATH=RELEASE python tests/releases/make.py tests/releases/format_N.tar.xz

It uses public names only, so it runs under any release. An archive is never made twice.
"""

import json
import os
import platform
import random
import shutil
import signal
import sys
import tarfile
from pathlib import Path

import tfengine

# Stored configs hold absolute paths. The tests put their own folder in place of this one.
HOME = Path("/tmp/tfengine-release")
MIDDLE, LAST = 4, 8
WORDS = ["ant", "Bee", "cat", "dog", "eel", "fox", "café", "cafe\u0301", "½"]
SIZES = {"width": 8}
BLOCKS = SIZES | {"layers": 1, "feed_forward": 8, "heads": 2}
TEXTS = ["ant Bee cat", "ANT bee", "cafe\u0301 ½ dog\uff0c  fox", "", "猫 eel"]
TREES = ["(0 ant)", "(4 (1 Bee) (3 cat))", "(3 (3 cat) (0 ant) (2 (2 dog) (1 Bee)))"]

OWN_CODE = """\
import keras
import tensorflow as tf


class Mean(keras.Model):
    def __init__(self, spec):
        super().__init__()
        self.embedding = keras.layers.Embedding(spec.vocabulary_sizes["text"], 8)
        self.readout = keras.layers.Dense(1)

    def call(self, inputs):
        return self.readout(tf.reduce_mean(self.embedding(inputs["text"]), 1))  # leaks padding
"""


def write_data():
    draw = random.Random(0)
    texts = [" ".join(draw.choices(WORDS, k=draw.randint(1, 5))) for _ in range(24)] * 2
    labels = [["spam", "Spam", "1", "1.0"][len(text) % 4] for text in texts]
    tags = [" ".join("B-X" if "a" in word else "O" for word in text.split()) for text in texts]
    rows = [f'"{text} ""x"""\t{label}' for text, label in zip(texts, labels, strict=True)]
    files = {
        "text": texts,
        "backwards": [" ".join(text.split()[::-1]) for text in texts],
        "label": [str(len(text) % 3) for text in texts],
        "tags": tags,
        "value": [str(len(text) / 2) for text in texts],
        "tree": TREES * 4,
        "untidy.tsv": ["Kundenanfrage\tRubrik", *rows, "Total\t48"],
        "vectors": [f"{w} {' '.join(f'{draw.random():.2f}' for _ in range(8))}" for w in WORDS],
    }
    for name, lines in files.items():
        Path(name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    Path("release_models.py").write_text(OWN_CODE)


def case(model, split, inputs=TEXTS, data=None, **sections):
    data = {"train": split, "dev": {"fraction": 0.25}, **(data or {})}
    return {"model": model, "data": data, "batching": {"size": 4}, **sections}, inputs


PAIRS, LABELLED = {"source": "text", "target": "backwards"}, {"text": "text", "label": "label"}
BY_WORDS = {"tokenizer": "words"}
CASES = {
    "transformer": case({"type": "transformer", **BLOCKS}, PAIRS),
    "classifier": case(
        {"type": "classifier", **BLOCKS}, {"file": "untidy.tsv", "text": 0, "label": 1}
    ),
    "tagger": case(
        {"type": "tagger", **BLOCKS},
        {"text": "text", "tags": "tags"},
        data={"tokenizer": {"vectors": {"file": "vectors", "gradient_scale": 0.1}}},
        optimizer={"type": "adamw", "weight_decay": 0.3, "learning_rate": 0.03},
    ),
    "recurrent": case({"type": "recurrent", **SIZES}, PAIRS, data=BY_WORDS),
    "character": case({"type": "character", **SIZES}, PAIRS),
    "planning": case({"type": "planning", "plan_steps": 3, **SIZES}, PAIRS, data=BY_WORDS),
    "language_model": case(
        {"type": "language_model", "layers": 1, **SIZES},
        {"text": "text"},
        data={"tokenizer": "characters", "window": 5},
    ),
    "sentence_pair": case(
        {"type": "sentence_pair", "layers": 1, "filters": 2, "filter_widths": [3], **SIZES},
        LABELLED | {"text_pair": "backwards"},
        [{"text": text, "text_pair": "dog"} for text in TEXTS],
    ),
    "tree_lstm": case(
        {"type": "tree_lstm", **SIZES}, {"tree": "tree"}, [*TREES, "(2 (1 BEE) (0 bee))"]
    ),
    "editor": case({"type": "editor", "edit": 4, **SIZES}, PAIRS),
    "retriever": case({"type": "retriever", **SIZES}, PAIRS, data=BY_WORDS),
    "retrieve_and_edit": case(
        {"type": "retrieve_and_edit", "vector": 8, "copy_positions": 6, **SIZES}, PAIRS
    ),
    "own_regression": case(
        {"factory": "release_models:Mean"}, {"text": "text", "value": "value"}, TEXTS[:1], BY_WORDS
    ),
    "tasks": (
        {
            "model": {"type": "transformer", **BLOCKS},
            "regimen": "alternating",
            "tasks": {
                "translate": {"data": {"train": PAIRS, "dev": PAIRS, **BY_WORDS}},
                "topic": {"head": "classifier", "data": {"train": LABELLED, "dev": LABELLED}},
            },
        },
        TEXTS,
    ),
}
COMMON = {
    "optimizer": {"learning_rate": 0.03},
    "schedule": {"warmup_steps": 2},
    "train": {"max_steps": LAST, "log_every": 2, "lanes": 1},
    "eval": {"every": MIDDLE, "traces": 0},
    "decode": {"max_length": 6},
}


def store(name, config, inputs):
    run = Path("runs", name)
    Path(f"{name}.yaml").write_text(json.dumps(COMMON | config))
    tfengine.train(run, f"{name}.yaml")
    tfengine.export(run, Path("exports", name), checkpoint=LAST)
    expected = {"inputs": inputs, "outputs": tfengine.predict(run, inputs, checkpoint=LAST)}
    Path(f"{name}.json").write_text(json.dumps(expected))


def store_stopped_run():
    """With every default, and a watcher. `left_alone` shows how it was going to go on."""
    config, _ = case({"type": "classifier", **BLOCKS}, LABELLED, train={"log_every": 2})
    Path("stopped.yaml").write_text(json.dumps(config))
    steps = iter(range(1, LAST + 1))
    tfengine.train("runs/left_alone", "stopped.yaml", should_stop=lambda: next(steps) == LAST)
    steps = iter(range(1, LAST + 1))
    try:
        tfengine.train(
            "runs/stopped",
            "stopped.yaml",
            should_stop=lambda: next(steps) == 3 and signal.raise_signal(signal.SIGTERM),
        )
    except KeyboardInterrupt:
        tfengine.watch("runs/stopped", once=True)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(archive):
    platform.node = lambda: "release"
    sys.argv, sys.dont_write_bytecode = ["tfengine_train"], True
    HOME.mkdir()
    os.chdir(HOME)
    write_data()
    for name, (config, inputs) in CASES.items():
        store(name, config, inputs)
    store_stopped_run()
    shutil.copytree(Path(tfengine.__file__).parents[1] / "examples", "examples")
    for number, events in enumerate(HOME.rglob("events.out.tfevents.*")):
        events.rename(events.with_name(f"events.out.tfevents.{number}.release"))  # named by host
    with tarfile.open(archive, "x:xz") as file:
        file.add(".", filter=anonymous)
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
