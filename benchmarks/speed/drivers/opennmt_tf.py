"""OpenNMT-tf's own training loop and decoder."""

import importlib
from pathlib import Path
from typing import Any

import opennmt
import tensorflow as tf

from benchmarks.speed.drivers.decoding import END, Search, Sentences, Translate
from benchmarks.speed.drivers.harness import Counts, Updated, drive
from benchmarks.speed.job import Job
from benchmarks.speed.yardstick import Yardstick


class OpenNmtTf:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._trainer: Any = None
        self._saved: dict[int, list[Any]] = {}
        self._infer: dict[Search, Any] = {}
        self.device = "gpu" if tf.config.list_physical_devices("GPU") else "cpu"
        tf.config.threading.set_intra_op_parallelism_threads(job.settings["intra_op_threads"])
        tf.config.threading.set_inter_op_parallelism_threads(job.settings["inter_op_threads"])
        self._learning_rate = tf.Variable(float(job.yardstick.learning_rate), trainable=False)

    def train(self, updated: Updated) -> None:
        _count_padding()
        steps = opennmt.training.Trainer._steps

        def counted_steps(trainer: Any, *others: Any, **named: Any) -> Any:
            self._trainer, stats = trainer, trainer._training_stats
            trainer._optimizer.learning_rate = self._learning_rate  # Its own is a constant.
            for loss in steps(trainer, *others, **named):
                trainer._optimizer.iterations.numpy()  # Waits for the device.
                counts = {name: int(count) for name, count in stats._get_words_counters().items()}
                stats.reset_throughput()
                target = counts["target"]
                updated(Counts(target, counts["source"] + target, counts["padded"]))
                yield loss

        opennmt.training.Trainer._steps = counted_steps
        # It would save after the first update, which no other trainer spends time on.
        opennmt.training.Trainer._save_checkpoint = lambda *_, **__: None
        job = self._job
        opennmt.Runner(lambda: _build_model(job.yardstick), _config(job), seed=1).train()

    def parameters(self) -> int:
        return int(self._trainer._model.count_params())

    def set_learning_rate(self, rate: float) -> None:
        self._learning_rate.assign(rate)

    def randomize(self) -> None:
        for seed, weight in enumerate(self._trainer._model.trainable_variables):
            if weight.shape.rank > 1:
                weight.assign(tf.keras.initializers.GlorotUniform(seed)(weight.shape))

    def save(self, number: int) -> None:
        self._saved[number] = self._trainer._model.get_weights()

    def load(self, number: int, search: Search) -> Translate:
        model = self._trainer._model
        model.set_weights(self._saved[number])
        model.params.update(
            beam_width=search.beam_size,
            length_penalty=search.length_penalty,
            maximum_decoding_length=search.steps,
        )
        infer = self._infer.setdefault(search, model.serve_function())

        def translate(sources: Sentences) -> Sentences:
            longest = max(map(len, sources))
            tokens = [source + [""] * (longest - len(source)) for source in sources]
            found = infer({"tokens": tokens, "length": [len(source) for source in sources]})
            rows = zip(found["tokens"][:, 0].numpy(), found["length"][:, 0].numpy(), strict=True)
            outputs = [[piece.decode() for piece in row[:length]] for row, length in rows]
            return [each if len(each) == search.steps else [*each, END] for each in outputs]

        return translate


def _config(job: Job) -> dict[str, Any]:
    given, vocabulary = job.yardstick, job.path("vocabulary.txt")
    # It appends the unknown token itself.
    vocabulary.write_bytes(b"<blank>\n<s>\n</s>\n" + Path(job.files.pieces).read_bytes())
    adam = {"beta_1": given.beta_1, "beta_2": given.beta_2, "epsilon": given.epsilon}
    return {
        "model_dir": str(job.path("run")),
        "data": {
            "train_features_file": job.files.source,
            "train_labels_file": job.files.target,
            "source_vocabulary": str(vocabulary),
            "target_vocabulary": str(vocabulary),
            "source_sequence_controls": {"start": False, "end": True},
        },
        "params": {
            "optimizer": "Adam",
            "optimizer_params": adam
            | ({"global_clipnorm": given.clip_norm} if given.clip_norm else {}),
            "learning_rate": given.learning_rate,
            "label_smoothing": given.label_smoothing,
            "average_loss_in_time": True,
        },
        "train": {
            "batch_type": "tokens",
            "batch_size": round(given.max_tokens * job.settings["batch_scale"]),
            "length_bucket_width": job.settings["bucket_width"],
            "sample_buffer_size": -1,
            "maximum_features_length": given.max_length,
            "maximum_labels_length": given.max_length,
            "save_summary_steps": 10**9,
            "save_checkpoints_steps": None,
        },
    }


def _build_recurrent(yardstick: Yardstick) -> Any:
    width, dropout, cell = yardstick.width, yardstick.dropout, tf.keras.layers.GRUCell
    return opennmt.models.SequenceToSequence(
        *(opennmt.inputters.WordEmbedder(embedding_size=width, dropout=dropout) for _ in range(2)),
        opennmt.encoders.RNNEncoder(
            1,
            width // 2,
            True,
            dropout=0.0,
            reducer=opennmt.layers.ConcatReducer(),
            cell_class=cell,
        ),
        opennmt.decoders.AttentionalRNNDecoder(
            1,
            width,
            bridge_class=opennmt.layers.DenseBridge,
            attention_mechanism_class=importlib.import_module(
                "tensorflow_addons"
            ).seq2seq.BahdanauAttention,
            cell_class=cell,
            dropout=dropout,
        ),
        share_embeddings=opennmt.models.EmbeddingsSharingLevel.ALL,
    )


def _build_model(yardstick: Yardstick) -> Any:
    if yardstick.network == "recurrent":
        return _build_recurrent(yardstick)

    def embedder() -> Any:
        # The encoder and decoder already drop out their embeddings.
        return opennmt.inputters.WordEmbedder(embedding_size=yardstick.width, dropout=0.0)

    return opennmt.models.Transformer(
        embedder(),
        embedder(),
        num_layers=yardstick.layers,
        num_units=yardstick.width,
        num_heads=yardstick.heads,
        ffn_inner_dim=yardstick.feed_forward,
        dropout=yardstick.dropout,
        attention_dropout=yardstick.dropout,
        ffn_dropout=yardstick.dropout,
        share_embeddings=opennmt.models.EmbeddingsSharingLevel.ALL,
        output_layer_bias=False,
    )


def _count_padding() -> None:
    """Adds a counter of all positions, real or padded, to its two counters of real tokens."""
    count_real = opennmt.training.TrainingStats.update_on_example

    def count(stats: Any, source: dict[str, tf.Tensor], target: dict[str, tf.Tensor]) -> None:
        count_real(stats, source, target)
        positions = tf.size(source["ids"]) + tf.size(target["ids"])
        stats._update_words_counter("padded", {"length": positions})

    opennmt.training.TrainingStats.update_on_example = count


if __name__ == "__main__":
    drive(OpenNmtTf)
