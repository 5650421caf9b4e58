"""CTranslate2's decoder, on an export of tfengine's weights."""

import json
import math
import os
import sys
from pathlib import Path

import ctranslate2

from benchmarks.speed.drivers.decoding import Sentences, fixed_search, log_decoding
from benchmarks.speed.job import Facts, Job


def main() -> None:
    job = Job.read(sys.argv[1])
    search, cores = fixed_search(job), len(os.sched_getaffinity(0))
    device = "cuda" if ctranslate2.get_cuda_device_count() else "cpu"
    replicas = job.settings["replicas"] or (cores if device == "cpu" else 1)
    translator = ctranslate2.Translator(
        job.prepared, device, inter_threads=replicas, intra_threads=max(1, cores // replicas)
    )
    options = json.loads(Path(job.prepared, "translate.json").read_text())["search"]

    def translate(sources: Sentences) -> Sentences:
        results = translator.translate_batch(
            sources,
            max_batch_size=math.ceil(len(sources) / replicas),
            max_decoding_length=search.steps,
            return_end_token=True,
            **options,
        )
        return [result.hypotheses[0] for result in results]

    # Its parameters are tfengine's, and are not reported twice.
    job.write_facts(Facts("gpu" if device == "cuda" else "cpu", 0))
    log_decoding(job, translate)


if __name__ == "__main__":
    main()
