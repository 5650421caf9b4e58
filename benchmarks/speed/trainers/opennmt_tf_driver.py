"""Runs OpenNMT-tf's own training loop inside its environment, where tfengine is not installed."""

import importlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import opennmt  # type: ignore[import-not-found]
import tensorflow as tf


def _build_recurrent(yardstick: dict[str, Any]) -> Any:
    width, dropout, cell = yardstick["width"], yardstick["dropout"], tf.keras.layers.GRUCell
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


def _build_model(yardstick: dict[str, Any]) -> Any:
    if yardstick["network"] == "recurrent":
        return _build_recurrent(yardstick)

    def embedder() -> Any:
        # The encoder and decoder already drop out their embeddings.
        return opennmt.inputters.WordEmbedder(embedding_size=yardstick["width"], dropout=0.0)

    return opennmt.models.Transformer(
        embedder(),
        embedder(),
        num_layers=yardstick["layers"],
        num_units=yardstick["width"],
        num_heads=yardstick["heads"],
        ffn_inner_dim=yardstick["feed_forward"],
        dropout=yardstick["dropout"],
        attention_dropout=yardstick["dropout"],
        ffn_dropout=yardstick["dropout"],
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


def _log_counts_to(log: Path) -> None:
    """Replaces its log line, which gives rounded rates, with the exact counts behind it."""

    def write_record(stats: Any, is_master: bool = True) -> None:
        counts = {name: int(count) for name, count in stats._get_words_counters().items()}
        record = {
            "step": stats._last_step,
            "seconds": time.time() - stats._last_logged_time,
            "target_tokens": counts["target"],  # With the end marker.
            "tokens": counts["source"] + counts["target"],
            "padded_tokens": counts["padded"],
            "parameters": int(stats._model.count_params()),
        }
        with log.open("a") as file:
            print(json.dumps(record), file=file)

    opennmt.training.TrainingStats.log = write_record


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    tf.config.threading.set_intra_op_parallelism_threads(job["settings"]["intra_op_threads"])
    tf.config.threading.set_inter_op_parallelism_threads(job["settings"]["inter_op_threads"])
    _count_padding()
    _log_counts_to(Path(job["log"]))
    # Nothing after the last step is timed, and shutting down takes it many seconds.
    opennmt.training.TrainingStats.log_final = lambda *_: os._exit(0)
    opennmt.Runner(lambda: _build_model(job["yardstick"]), job["config"], seed=1).train()


if __name__ == "__main__":
    main()
