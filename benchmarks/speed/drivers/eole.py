"""eole's own training loop and decoder."""

from pathlib import Path
from typing import Any

from eole.bin.run.train import train
from eole.config.run import PredictConfig, TrainConfig
from eole.trainer import Trainer

from benchmarks.speed.drivers import torch_models
from benchmarks.speed.drivers.decoding import END, Search, Sentences, Translate
from benchmarks.speed.drivers.harness import Counts, Updated, drive
from benchmarks.speed.job import Job

_NEVER = 10**9


class Eole:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._trainer: Any = None
        self.device = torch_models.device()
        if job.settings["flush_denormals"]:
            torch_models.flush_denormals()
        self._running = {
            "gpu_ranks": [0] if self.device == "gpu" else [],
            "compute_dtype": "fp32",
            "self_attn_backend": "pytorch",  # The other needs half precision.
        }

    def train(self, updated: Updated) -> None:
        step = Trainer._train_step

        def counted_step(trainer: Any, batches: list[Any], *others: Any, **named: Any) -> None:
            if self._trainer is None:
                self._trainer = trainer
                if self._job.settings["fused_adam"]:
                    torch_models.fuse(trainer.optim._optimizer)
            with torch_models.autocast(self._job.settings["bfloat16"]):
                step(trainer, batches, *others, **named)
            torch_models.wait_for_device()
            (batch,) = batches
            target = batch["tgt"][:, 1:]
            real = int(target.ne(trainer.train_loss.padding_idx).sum())
            positions = batch["src"].numel() + target.numel()
            updated(Counts(real, real + int(batch["srclen"].sum()), positions))

        Trainer._train_step = counted_step
        config = _config(self._job)
        config["training"] |= self._running
        train(TrainConfig(**config))

    def parameters(self) -> int:
        return torch_models.count_parameters(self._trainer.model)

    def set_learning_rate(self, rate: float) -> None:
        self._trainer.optim._learning_rate = rate

    def randomize(self) -> None:
        torch_models.randomize(self._trainer.model)

    def save(self, number: int) -> None:
        self._trainer.model_saver.save(number)

    def load(self, number: int, search: Search) -> Translate:
        from eole.inference_engine import InferenceEnginePY  # Late: training does not pay for it.

        config = PredictConfig(
            model_path=str(self._job.path(f"run/step_{number}")),
            src=self._job.files.dev_source,
            beam_size=search.beam_size,
            alpha=search.length_penalty,
            max_length=search.steps,
            max_length_ratio=0,
            batch_size=search.batch_size,
            **self._running,
        )
        engine = InferenceEnginePY(config)

        def translate(sources: Sentences) -> Sentences:
            _, _, found = engine.infer_list([" ".join(source) for source in sources])
            outputs = [best.split() for best, *_ in found]
            return [each if len(each) == search.steps else [*each, END] for each in outputs]

        return translate


def _config(job: Job) -> dict[str, Any]:
    given, settings = job.yardstick, job.settings
    with Path(job.files.source).open("rb") as file:
        examples = sum(1 for _ in file)
    return {
        "seed": 1,
        "data": {"train": {"path_src": job.files.source, "path_tgt": job.files.target}},
        "src_vocab": job.files.pieces,
        "src_vocab_size": given.vocabulary_size,
        "share_vocab": True,
        "vocab_size_multiple": 1,
        "report_every": _NEVER,
        "model": {
            "architecture": "transformer",
            "layers": given.layers,
            "hidden_size": given.width,
            "heads": given.heads,
            "transformer_ff": given.feed_forward,
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "generator_bias": False,
            "embeddings": {
                "word_vec_size": given.width,
                "position_encoding_type": "SinusoidalInterleaved",
            },
        },
        "training": {
            "model_path": str(job.path("run")),
            "batch_type": "tokens",
            "batch_size": round(given.max_tokens * settings["batch_scale"]),
            "normalization": "tokens",
            "bucket_size": examples,  # It sorts one epoch at a time, as the others do.
            "num_workers": settings["workers"],
            "torch_compile": settings["compile"],
            "log_attention_entropy": False,
            "param_init_method": "xavier_uniform",
            "dropout": [given.dropout],
            "attention_dropout": [given.dropout],
            "label_smoothing": given.label_smoothing,
            "optim": "adam",
            "learning_rate": given.learning_rate,
            "adam_beta1": given.beta_1,
            "adam_beta2": given.beta_2,
            "adam_eps": given.epsilon,
            "max_grad_norm": given.clip_norm or 0,
            "start_decay_steps": _NEVER,
            "train_steps": _NEVER,
            "valid_steps": _NEVER,
            "save_checkpoint_steps": _NEVER,
        },
    }


if __name__ == "__main__":
    drive(Eole)
