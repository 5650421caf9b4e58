"""What one trainer achieved, counted the same way for all."""

from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.speed.processes import Turn


class Training(NamedTuple):
    """Real tokens include the end marker and exclude padding."""

    tokens_per_second: float  # Real target tokens.
    tokens_per_update: float  # Real target tokens.
    real_share: float  # Over both sides of a batch.

    @classmethod
    def of(cls, turn: Turn) -> "Training":
        """The records are in the form of tfengine's train.jsonl, one for each update."""
        target = _total(turn, "target_tokens")
        share = _total(turn, "tokens") / _total(turn, "padded_tokens")
        return cls(target / turn.seconds, target / len(turn.records), share)


class Decoding(NamedTuple):
    sentences_per_second: float
    output_length: float  # The mean, with the end marker if there is one.

    @classmethod
    def of(cls, turn: Turn) -> "Decoding":
        sentences = _total(turn, "sentences")
        return cls(sentences / turn.seconds, _total(turn, "tokens") / sentences)


@dataclass
class Measurements:
    device: str
    parameters: int
    first_step_seconds: list[float]  # From the command to the end of the first update.
    peak_bytes: int = 0  # Until the end of training.
    training: list[Training] = field(default_factory=list)  # One for each round.
    decoding: list[Decoding] = field(default_factory=list)


def _total(turn: Turn, key: str) -> float:
    return sum(record[key] for record in turn.records)
