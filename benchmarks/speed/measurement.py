"""What one run of one trainer achieved, counted the same way for all."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.speed.errors import BenchmarkError
from benchmarks.speed.yardstick import Yardstick


@dataclass(frozen=True)
class Measurement:
    """Real tokens include the end marker and exclude padding."""

    tokens_per_second: float  # Real target tokens.
    tokens_per_update: float  # Real target tokens.
    real_share: float  # Over both sides of a batch.
    parameters: int
    device: str
    first_step_seconds: float  # From the command to the end of the first update.
    peak_bytes: int  # Resident in the host's memory, while training.
    sentences_per_second: float | None = None
    output_length: float | None = None  # The mean, with the end marker if there is one.


def measure(log: Path, yardstick: Yardstick, **facts: Any) -> Measurement:
    """Sums the timed steps of a log in the form of tfengine's train.jsonl."""
    records = [json.loads(line) for line in log.read_text().splitlines()]
    if not {yardstick.warmup_steps, yardstick.steps} <= {record["step"] for record in records}:
        raise BenchmarkError(f"{log} lacks step {yardstick.warmup_steps} or {yardstick.steps}.")
    timed = [r for r in records if yardstick.warmup_steps < r["step"] <= yardstick.steps]

    def total(key: str) -> float:
        return sum(record[key] for record in timed)

    return Measurement(
        tokens_per_second=total("target_tokens") / total("seconds"),
        tokens_per_update=total("target_tokens") / yardstick.timed_steps,
        real_share=total("tokens") / total("padded_tokens"),
        **facts,
    )
