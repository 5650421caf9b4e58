"""tfengine's decoder, and on request the facts of a run.

The decoder is an export, since `tfengine.predict` would trace the same search anew in each call.
"""

import math
import sys

import tensorflow as tf

from benchmarks.speed.drivers.decoding import END, Sentences, Translate, log_decoding
from benchmarks.speed.job import Facts, Job


def _facts(job: Job) -> Facts:
    variables = tf.train.list_variables(job.path("run/checkpoints/0/variables"))
    parameters = sum(math.prod(shape) for name, shape in variables if name.startswith("model/"))
    return Facts("gpu" if tf.config.list_physical_devices("GPU") else "cpu", parameters)


def _load(export: str) -> Translate:
    model = tf.saved_model.load(export)

    def translate(sources: Sentences) -> Sentences:
        lines = tf.constant([" ".join(source) for source in sources])
        texts = model.signatures["serving_default"](source=lines)["text"].numpy()
        return [[*text.decode().split(), END] for text in texts]

    return translate


def main() -> None:
    job = Job.read(sys.argv[1])
    if sys.argv[2:] == ["facts"]:
        job.write_facts(_facts(job))
    else:
        log_decoding(job, _load(job.prepared))


if __name__ == "__main__":
    main()
