"""A small run in which everything happens often: saves, scores, decays and reloads."""

import json
import random
from pathlib import Path
from typing import Any

# Each gets its family's default optimizer and lanes.
FAMILIES: dict[str, dict[str, Any]] = {
    "transformer": {"layers": 1, "feed_forward": 32, "heads": 2},
    "recurrent": {},
    "tree_lstm": {"word_dropout": 0.1},
    "lora": {},
}
_LORA = {"type": "classifier", "pretrained": "sentence-transformers/all-MiniLM-L6-v2", "lora": True}


def write_experiment(folder: Path, family: str, steps: int, precision: str) -> Path:
    """Writes the data and the config, and returns the config's path."""
    draw, has_trees = random.Random(0), family == "tree_lstm"
    data: dict[str, Any] = {"tokenizer": "words" if has_trees else "characters"}
    for name, count in [("train", 300), ("dev", 40)]:
        words = ["".join(draw.choices("abcdefgh", k=draw.randint(1, 10))) for _ in range(count)]
        if has_trees:
            file, lines = f"{name}.txt", [_tree(word, draw) for word in words]
            data[name] = {"tree": file}
        else:
            file, lines = f"{name}.tsv", [f"{word}\t{word[::-1]}" for word in words]
            data[name] = {"file": file, "source": 0, "target": 1, "header": False}
        (folder / file).write_text("".join(f"{line}\n" for line in lines))
    config: dict[str, Any] = {
        "model": {"type": family, "width": 16, "dropout": 0.1, **FAMILIES[family]},
        "data": data,
        "batching": {"size": 16} if has_trees else {"max_tokens": 128},
        "optimizer": {"learning_rate": 0.02, "clip_norm": "adaptive", "skip_noisy": True},
        "schedule": {"type": "plateau", "factor": 0.95, "patience": 2, "reload_best": True},
        "train": {
            "max_steps": steps,
            "update_every": 2,
            "log_every": 3,
            "save_every": 4,
            "keep": 2,
            "precision": precision,
        },
        # So strict a threshold brings decays among the first steps, where the kills fall.
        "eval": {"every": 10, "lag": 1, "threshold": 0.7, "metrics": ["loss"], "traces": 0},
    }
    if family == "lora":
        config |= _with_lora(config, folder)
    path = folder / "config.yaml"
    path.write_text(json.dumps(config))  # JSON is YAML.
    return path


def _with_lora(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A published model learns to tell a word's first letter."""
    data = {}
    for name in ("train", "dev"):
        path = folder / f"{name}.tsv"
        path.write_text(
            "".join(f"{line.split()[0]}\t{line[0]}\n" for line in path.read_text().splitlines())
        )
        data[name] = {"file": path.name, "text": 0, "label": 1, "header": False}
    optimizer = config["optimizer"] | {"learning_rate": 1e-3}
    return {"model": _LORA, "data": data, "batching": {"size": 4}, "optimizer": optimizer}


def _tree(letters: str, draw: random.Random) -> str:
    """A tree of any shape, in which each node is labelled by its number of vowels, modulo 3."""
    label = sum(letter in "ae" for letter in letters) % 3
    if len(letters) == 1:
        return f"({label} {letters})"
    cut = draw.randrange(1, len(letters))
    return f"({label} {_tree(letters[:cut], draw)} {_tree(letters[cut:], draw)})"
