"""Generating sequences from a model, wholly inside the graph."""

from typing import Annotated, Literal, Self

import tensorflow as tf
from pydantic import Field, model_validator

from tfengine.core.options import (
    NonNegativeFloat,
    NonNegativeInt,
    Options,
    PositiveFloat,
    PositiveInt,
)
from tfengine.core.protocols import StepwiseModel
from tfengine.core.spec import SpecialIds
from tfengine.decoding.beam import beam_search
from tfengine.decoding.greedy import greedy_search
from tfengine.decoding.loop import Hypotheses, SearchInputs, trimmed
from tfengine.decoding.noise import row_keys
from tfengine.decoding.sampling import sample


class DecodeOptions(Options):
    method: Literal["beam", "sampling", "score"] = "beam"  # The last searches nothing.
    beam_size: PositiveInt = 5  # 1 is greedy search
    # A score is the log-probability / length ** length_penalty, end marker included.
    length_penalty: Annotated[NonNegativeFloat, Field(le=10)] = 1.0
    n_best: PositiveInt = 1
    temperature: PositiveFloat = 1.0  # for sampling
    top_k: PositiveInt | None = None  # for sampling
    seed: NonNegativeInt = 0  # for sampling, and for edits from the prior
    edit: Literal["prior", "given"] = "prior"  # for a model that applies one
    iob1: bool | None = None  # for a tagger; the first start derives it
    max_length: PositiveInt | None = None
    max_length_ratio: PositiveFloat | None = None

    @model_validator(mode="after")
    def _beam_holds_n_best(self) -> Self:
        if self.method == "beam" and self.n_best > self.beam_size:
            raise ValueError(
                f"n_best ({self.n_best}) exceeds beam_size ({self.beam_size}); "
                "lower the first or raise the second"
            )
        return self


def search(
    model: StepwiseModel,
    inputs: dict[str, tf.Tensor],
    options: DecodeOptions,
    limits: tf.Tensor,
    special_ids: SpecialIds,
) -> Hypotheses:
    """Decodes each row of `inputs`, unaffected by the other rows or the padding.

    limits: int32 [batch], the most tokens each row may emit. The end marker is then forced, and
    its probability counts, so a score is always what teacher forcing would give.
    """
    limits = tf.convert_to_tensor(limits, tf.int32)
    n_best = options.n_best

    def decode() -> Hypotheses:
        state = model.start_decoding(inputs)
        start = SearchInputs(model, state, limits, special_ids, options.length_penalty)
        if options.method == "sampling":
            keys = row_keys(inputs, options.seed, special_ids.pad)
            found = sample(start, keys, n_best, options.temperature, options.top_k)
        elif options.beam_size == 1:
            found = greedy_search(start)
        else:
            found = beam_search(start, options.beam_size, n_best)
        return trimmed(found, special_ids.pad)

    def nothing() -> Hypotheses:
        return Hypotheses(tf.zeros([0, n_best, 0], tf.int32), tf.zeros([0, n_best]))

    # No model has to cope with an empty batch.
    ids, scores = tf.cond(tf.size(limits) > 0, decode, nothing)
    return Hypotheses(
        tf.ensure_shape(ids, [None, n_best, None]), tf.ensure_shape(scores, [None, n_best])
    )
