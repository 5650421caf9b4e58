"""What is fine-tuned. The peer's environment reads this, so it needs no other package."""

import csv
import gzip
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Rows = list[dict[str, str]]

BATCH_SIZE = 32
LORA_RANK, LORA_ALPHA = 8, 16


class Case(NamedTuple):
    model: str
    kind: str  # the `model.type`
    read: Callable[[Path], Rows]  # from the folder of the data sets
    lora: bool = False


def _banking77(data: Path) -> Rows:
    with (data / "banking77/train.csv").open(encoding="utf-8", newline="") as file:
        return [{"text": row["text"], "label": row["category"]} for row in csv.DictReader(file)]


def _captions(data: Path, language: str) -> list[str]:
    with gzip.open(data / f"multi30k/raw/train.{language}.gz", "rt", encoding="utf-8") as file:
        return [line.strip() for line in file]


def _translations(data: Path) -> Rows:
    pairs = zip(_captions(data, "en"), _captions(data, "de"), strict=True)
    return [{"source": source, "target": target} for source, target in pairs]


def _english(data: Path) -> Rows:
    return [{"text": text} for text in _captions(data, "en")]


CASES = {
    "minilm": Case("sentence-transformers/all-MiniLM-L6-v2", "classifier", _banking77),
    "distilbert": Case("distilbert/distilbert-base-uncased", "classifier", _banking77),
    "t5": Case("google-t5/t5-small", "transformer", _translations),
    "gpt2_lora": Case("distilbert/distilgpt2", "language_model", _english, lora=True),
}
