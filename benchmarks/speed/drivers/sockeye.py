"""Sockeye's own training loop and decoder."""

import json
import sys
from pathlib import Path
from typing import Any

from sockeye import arguments, constants, inference, model, train, training

from benchmarks.speed.drivers import torch_models
from benchmarks.speed.drivers.decoding import END, Search, Sentences, Translate
from benchmarks.speed.drivers.harness import Counts, Updated, drive
from benchmarks.speed.job import Job

_NEVER = 10**9


class Sockeye:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._run = job.path("run")
        self._trainer: Any = None
        self.device = torch_models.device()
        if job.settings["flush_denormals"]:
            torch_models.flush_denormals()

    def train(self, updated: Updated) -> None:
        step = training.EarlyStoppingTrainer._step

        def counted_step(trainer: Any, batch: Any) -> bool:
            if self._trainer is None:
                self._trainer = trainer
                if self._job.settings["fused_adam"]:
                    torch_models.fuse(trainer.optimizer)
            with torch_models.autocast(self._job.settings["bfloat16"]):
                step(trainer, batch)
            torch_models.wait_for_device()
            source, target = batch.source[..., 0], batch.labels[constants.TARGET_LABEL_NAME]
            real = int(target.count_nonzero())
            positions = source.numel() + target.numel()
            updated(Counts(real, real + int(source.count_nonzero()), positions))
            return True

        training.EarlyStoppingTrainer._step = counted_step
        parser = arguments.ConfigArgumentParser()
        arguments.add_train_cli_args(parser)
        train.train(parser.parse_args(_flags(_options(self._job, self._run))))

    def parameters(self) -> int:
        return torch_models.count_parameters(self._trainer.sockeye_model)

    def set_learning_rate(self, rate: float) -> None:
        for group in self._trainer.optimizer.param_groups:
            group["lr"] = rate

    def randomize(self) -> None:
        torch_models.randomize(self._trainer.sockeye_model)

    def save(self, number: int) -> None:
        self._trainer.sockeye_model.save_parameters(
            str(self._run / (constants.PARAMS_NAME % number))
        )

    def load(self, number: int, search: Search) -> Translate:
        device = self._trainer.device
        models, source_vocabularies, target_vocabularies = model.load_models(
            device, [str(self._run)], [number], inference_only=True
        )
        translator = inference.Translator(
            device=device,
            ensemble_mode="linear",
            scorer=inference.CandidateScorer(search.length_penalty, 0.0, 0.0),
            batch_size=search.batch_size,
            beam_size=search.beam_size,
            beam_search_stop=constants.BEAM_SEARCH_STOP_ALL,
            models=[each.eval() for each in models],
            source_vocabs=source_vocabularies,
            target_vocabs=target_vocabularies,
            constant_length_ratio=-1.0,
            max_output_length=search.steps - 1,  # It then forces the end marker.
        )

        def translate(sources: Sentences) -> Sentences:
            inputs = [inference.TranslatorInput(*each) for each in enumerate(sources)]
            outputs = translator.translate(inputs, fill_up_batches=False)
            return [[*output.translation.split(), END] for output in outputs]

        return translate


def _options(job: Job, run: Path) -> dict[str, Any]:
    given = job.yardstick
    return _data_options(job) | {
        "prepared-data": job.prepared,
        "validation-source": job.files.dev_source,
        "validation-target": job.files.dev_target,
        "output": run,
        "num-layers": given.layers,
        "transformer-model-size": given.width,
        "transformer-attention-heads": given.heads,
        "transformer-feed-forward-num-hidden": given.feed_forward,
        "transformer-dropout-attention": given.dropout,
        "transformer-dropout-act": given.dropout,
        "transformer-dropout-prepost": given.dropout,  # The embeddings' too.
        "label-smoothing": given.label_smoothing,
        "label-smoothing-impl": job.settings["label_smoothing"],
        "batch-type": "word",
        "batch-size": round(given.max_tokens * job.settings["batch_scale"]),
        "batch-sentences-multiple-of": 1,
        "initial-learning-rate": given.learning_rate,
        "learning-rate-scheduler-type": "none",
        "optimizer-betas": f"{given.beta_1}:{given.beta_2}",
        "optimizer-eps": given.epsilon,
        "gradient-clipping-type": "norm" if given.clip_norm else "none",
        "gradient-clipping-threshold": given.clip_norm or 1,
        "max-updates": _NEVER,
        "checkpoint-interval": _NEVER,
        "decode-and-evaluate": 0,
    }


def _data_options(job: Job) -> dict[str, Any]:
    return {
        "shared-vocab": None,
        "max-seq-len": job.yardstick.max_length,
        "bucket-width": job.settings["bucket_width"],
    }


def _flags(options: dict[str, Any]) -> list[str]:
    return [f"--{key}" if value is None else f"--{key}={value}" for key, value in options.items()]


def _prepare(job: Job) -> None:
    from sockeye import prepare_data

    pieces = [*constants.VOCAB_SYMBOLS, *Path(job.files.pieces).read_text("utf-8").split()]
    vocabulary = job.path("vocabulary.json")
    vocabulary.write_text(json.dumps({piece: i for i, piece in enumerate(pieces)}))
    options = _data_options(job) | {
        "source": job.files.source,
        "target": job.files.target,
        "source-vocab": vocabulary,
        "target-vocab": vocabulary,
        "output": job.prepared,
    }
    parser = arguments.ConfigArgumentParser()
    arguments.add_prepare_data_cli_args(parser)
    prepare_data.prepare_data(parser.parse_args(_flags(options)))


if __name__ == "__main__":
    if sys.argv[2:] == ["prepare"]:
        _prepare(Job.read(sys.argv[1]))
    else:
        drive(Sockeye)
