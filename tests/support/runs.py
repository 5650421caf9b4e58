"""Small data, configs and runs."""

import contextlib
import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfengine

ROOT = Path(__file__).parents[2]
WORDS = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen"]
TRANSFORMER = {"type": "transformer", "layers": 1, "width": 16, "feed_forward": 16, "heads": 2}


def pairs(count, seed=0, longest=6):
    """Sentences, each with itself in capitals."""
    draw = random.Random(seed)
    sources = [" ".join(draw.choices(WORDS, k=draw.randint(1, longest))) for _ in range(count)]
    return [(source, source.upper()) for source in sources]


def write_pairs(folder, name, rows):
    split = {}
    for field, texts in zip(["source", "target"], zip(*rows, strict=True), strict=True):
        path = Path(folder) / f"{name}.{field}"
        path.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
        split[field] = str(path)
    return split


def own_model(name, **options):
    return {"factory": f"tests.support.models:{name}", "options": options}


def config(folder, **sections):
    return {
        "import_folders": [str(ROOT)],
        "model": own_model("Bigram"),
        "data": {
            "train": write_pairs(folder, "train", pairs(40)),
            "dev": write_pairs(folder, "dev", pairs(10, seed=1)),
            "tokenizer": "words",
        },
        "batching": {"size": 6},
        "optimizer": {"type": "adam", "learning_rate": 0.05},
        "schedule": {"type": "linear", "warmup_steps": 5, "decay_steps": 40},
        "train": {"max_steps": 12, "save_every": 4, "log_every": 3},
        "eval": {"every": 4, "metrics": ["loss"], "traces": 0},
        "decode": {"beam_size": 1},
    } | sections


def config_file(folder, **sections):
    path = Path(folder) / "config.yaml"
    path.write_text(json.dumps(config(folder, **sections)))
    return path


def steps(run):
    return sorted(int(path.name) for path in (run / "checkpoints").glob("[0-9]*"))


def variables(checkpoint, prefix=""):
    reader = tf.train.load_checkpoint(str(checkpoint / "variables"))
    names = [name for name in reader.get_variable_to_shape_map() if name.startswith(prefix)]
    return {name: reader.get_tensor(name) for name in names}


def last_variables(run, prefix=""):
    return variables(run / "checkpoints" / str(steps(run)[-1]), prefix)


def record(path):
    return json.loads(path.read_text())


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def log(run):
    return [
        {k: v for k, v in each.items() if k != "seconds"} for each in lines(run / "train.jsonl")
    ]


def scores(run):
    return {int(path.stem): record(path) for path in (run / "scores").glob("[0-9]*.json")}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def assert_close(first, second, tolerance=0.0):
    assert first.keys() == second.keys() and first
    for name in first:
        np.testing.assert_allclose(first[name], second[name], 0, tolerance, False, name)


def assert_same_run(run, reference):
    assert_close(last_variables(run), last_variables(reference))
    assert log(run) == log(reference)
    assert scores(run) == scores(reference)
    for name in ("best.json", "finished.json"):
        assert record(run / name) == record(reference / name)


def served(folder, texts):
    """An export's outputs as lists, for these texts in each of its inputs."""
    exported = tf.saved_model.load(folder)
    serve = exported.signatures["serving_default"]
    outputs = serve(**dict.fromkeys(serve.structured_input_signature[1], tf.constant(texts)))
    decoded = np.frompyfunc(bytes.decode, 1, 1)
    return {
        name: (decoded(each.numpy()) if each.dtype == tf.string else each.numpy()).tolist()
        for name, each in outputs.items()
    }


def assert_export_answers_alike(run, folder, **options):
    texts = [source for source, _ in pairs(4)]
    outputs, predictions = served(folder, texts), tfengine.predict(run, texts, **options)
    assert outputs.keys() == predictions[0].keys()
    for name, values in outputs.items():
        expected = [each[name] for each in predictions]
        if np.asarray(values).dtype.kind == "U":
            assert values == expected
        else:
            np.testing.assert_allclose(values, expected, atol=1e-5)


@contextlib.contextmanager
def graph_optimiser(wanted=True):
    key = "disable_meta_optimizer"
    before = tf.config.optimizer.get_experimental_options().get(key, False)
    tf.config.optimizer.set_experimental_options({key: not wanted})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({key: before})


class Crash(BaseException):
    """Nothing catches it, so like a kill it saves nothing."""


def crash_after(updates):
    calls = iter(range(1, updates + 1))

    def should_stop():
        if next(calls) == updates:
            raise Crash
        return False

    return should_stop


def train_with_crashes(run, options, updates_between, overrides=()):
    for updates in updates_between:
        try:
            tfengine.train(run, options, overrides, should_stop=crash_after(updates))
        except Crash:
            continue
        raise AssertionError("The run ended before its crash.")
    return tfengine.train(run, options, overrides)


def start(name, *arguments, **options):
    """One of the commands, in a process of its own."""
    words = [sys.executable, "-m", f"tfengine.cli.{name}", *map(str, arguments)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(words, cwd=ROOT, text=True, **pipes | options)


def command(name, *arguments, given=""):
    process = start(name, *arguments)
    output, errors = process.communicate(given)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)
