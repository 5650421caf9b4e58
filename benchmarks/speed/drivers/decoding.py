"""Giving a decoder work that is the same for all.

With random weights a search has no reason to end, so every beam stays full up to the length limit.
All decoders get the same limit, the references' mean length, and thus take the same steps.
"""

from collections.abc import Callable
from statistics import mean
from typing import NamedTuple

from benchmarks.speed.job import Job, append_record, read_pieces

Sentences = list[list[str]]
# A batch of sources to their outputs. END closes an output that the decoder has ended.
Translate = Callable[[Sentences], Sentences]

END = "</s>"

# TorchScript profiles a graph in its first call, and optimises it in the second.
_WARMUP_CALLS, _WARMUP_SENTENCES = 2, 4


class Search(NamedTuple):
    beam_size: int
    steps: int  # The most that the decoder takes, one for the end marker included.
    batch_size: int
    length_penalty: float = 1.0


def fixed_search(job: Job) -> Search:
    steps = round(mean(len(line) + 1 for line in read_pieces(job.files.dev_target)))
    return Search(job.yardstick.beam_size, steps, job.settings["decoding_batch"])


def log_decoding(job: Job, translate: Translate) -> None:
    sources = read_pieces(job.files.dev_source)[: job.yardstick.sentences]
    for _ in range(_WARMUP_CALLS):
        translate(sources[:_WARMUP_SENTENCES])
    append_record(job.decoding_log, {})
    for _ in range(job.yardstick.rounds):
        outputs = in_batches(translate, sources, job.settings["decoding_batch"])
        counts = {"sentences": len(outputs), "tokens": sum(map(len, outputs))}
        append_record(job.decoding_log, counts)


def in_batches(translate: Translate, sources: Sentences, size: int) -> Sentences:
    """Translates sources of like length together, and restores their order."""
    order = sorted(range(len(sources)), key=lambda i: len(sources[i]))
    outputs: dict[int, list[str]] = {}
    for start in range(0, len(order), size):
        batch = order[start : start + size]
        outputs.update(zip(batch, translate([sources[i] for i in batch]), strict=True))
    return [outputs[i] for i in range(len(sources))]
