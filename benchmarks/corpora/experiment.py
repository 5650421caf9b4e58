"""A repeated corpus, its config, and a run that is put late into its epoch."""

import json
import multiprocessing
from pathlib import Path


def write_experiment(folder: Path, text: bytes, repeats: int, tokenizer: str) -> Path:
    """Holding out and dropping are both on, since each could tempt a copy of the corpus."""
    folder.mkdir()
    with (folder / "pairs.tsv").open("wb") as file:
        for _ in range(repeats):
            file.write(text)
    config = {
        "model": {
            "type": "transformer",
            "layers": 4,
            "width": 128,
            "feed_forward": 256,
            "heads": 4,
        },
        "data": {
            "train": {"file": "pairs.tsv", "source": 0, "target": 1, "header": False},
            "dev": {"examples": 200},
            "tokenizer": {"type": tokenizer, "size": 8000},
            "max_length": 50,
        },
        "batching": {"max_tokens": 2048},
        "optimizer": "adam",
        "schedule": {"type": "inverse_sqrt"},
        "train": {"log_every": 1},
        "eval": {"metrics": ["loss"], "traces": 0},
        "cache": {"folder": "cache"},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    return folder / "config.yaml"


def move_cursor(run: Path, batch: int) -> None:
    """Training that far would take hours. A child's peak memory starts from its parent's, so
    TensorFlow is kept out of this process."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(_move_cursor, (run, batch))


def _move_cursor(run: Path, batch: int) -> None:
    from tfengine.runtime.devices import start_tensorflow

    start_tensorflow()
    import tensorflow as tf

    from tfengine.storage.run_directory import RunDirectory

    checkpoints = RunDirectory(run).checkpoints
    with checkpoints.reading(checkpoints.steps()[-1]) as newest:
        variables = {name: tf.Variable(value) for name, value in newest.read().items()}
    state = {key: value for key, value in newest.record.items() if key not in ("id", "checksum")}
    for cursor in state["cursors"].values():
        cursor["batch"] = batch
    checkpoints.remove_unless_read(newest.step)
    checkpoints.commit(newest.step, variables, state, state["earlier"])
