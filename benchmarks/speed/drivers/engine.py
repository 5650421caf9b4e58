"""Counts the weights of a finished run of tfengine, and times its decoder.

That is an export, since `tfengine.predict` would trace the same search anew within the timing.
"""

import json
import math
import os
import sys
from typing import Any

import tensorflow as tf

from benchmarks.speed.drivers.decoding import END, Sentences, Translate, time_decoding
from benchmarks.speed.job import Job


def _count_parameters(job: Job) -> int:
    variables = tf.train.list_variables(
        job.path(f"run/checkpoints/{job.yardstick.steps}/variables")
    )
    return sum(math.prod(shape) for name, shape in variables if name.startswith("model/"))


def _load(export: str) -> Translate:
    model = tf.saved_model.load(export)

    def translate(sources: Sentences) -> Sentences:
        lines = tf.constant([" ".join(source) for source in sources])
        texts = model.signatures["serving_default"](source=lines)["text"].numpy()
        return [[*text.decode().split(), END] for text in texts]

    return translate


def main() -> None:
    job = Job.read(sys.argv[1])
    result: dict[str, Any] = {
        "parameters": _count_parameters(job),
        "device": "gpu" if tf.config.list_physical_devices("GPU") else "cpu",
    }
    if job.yardstick.sentences:
        result |= time_decoding(job, _load(job.prepared))
    job.result.write_text(json.dumps(result))
    os._exit(0)  # Shutting down takes seconds.


if __name__ == "__main__":
    main()
