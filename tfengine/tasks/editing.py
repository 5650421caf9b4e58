"""A sentence from a similar one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.examples import Examples
from tfengine.data.options import DataOptions, PrototypeOptions
from tfengine.decoding.noise import KEYS, row_keys
from tfengine.decoding.search import DecodeOptions
from tfengine.models.editor import EDIT_FIELDS
from tfengine.tasks.prototypes import find_prototypes
from tfengine.tasks.sequences import Sequences
from tfengine.tasks.task import Task, TaskPredictStep, Tensors

PLAIN_TEXT = "text"


@dataclass(frozen=True)
class Editing(Sequences):
    prototypes: PrototypeOptions | None  # if the splits hold plain text and no pairs

    default_metrics = ("loss",)
    tokenizers = ("words", "sentencepiece", "characters")
    needs_shared_vocabulary = True
    objectives = ("likelihood", "custom")

    @classmethod
    def from_options(cls, model: Any, data: DataOptions) -> Task:
        if PLAIN_TEXT in data.train.fields:
            return cls(cls.default_inputs, data.prototypes or PrototypeOptions())
        return cls(cls.default_inputs, None)

    @property
    def fields(self) -> tuple[str, ...]:
        return (PLAIN_TEXT,) if self.prototypes else super().fields

    @property
    def scored_fields(self) -> tuple[str, ...]:
        return (*self.inputs, self.target)

    @property
    def pair(self) -> Callable[[Examples, Examples, str], Examples] | None:
        return self._with_prototypes if self.prototypes else None

    def _with_prototypes(self, examples: Examples, training: Examples, key: str) -> Examples:
        """Pairs each sentence, a dev sentence too, with its prototypes in the training data."""
        assert self.prototypes is not None
        pool = training.texts[PLAIN_TEXT]
        found = find_prototypes(examples.texts[PLAIN_TEXT], pool, self.prototypes)
        paired = examples.select(np.repeat(np.arange(len(found)), list(map(len, found))))
        counts = f"{sum(map(bool, found)):,} of {len(found):,} texts have a prototype"
        if not len(paired):
            raise UsageError(f"{key}: {counts}. Raise data.prototypes.max_distance, or add text.")
        log.info(f"{key}: {counts}, which makes {len(paired):,} pairs. The others are left out.")
        paired = paired.with_field("source", [pool[n] for each in found for n in each], PLAIN_TEXT)
        paired = paired.with_field("target", paired.texts[PLAIN_TEXT], PLAIN_TEXT)
        return paired.only(name for name in paired.texts if name != PLAIN_TEXT)

    def decode_keys(self, decode: DecodeOptions) -> set[str]:
        return super().decode_keys(decode) | {"edit", "seed"}

    def served_inputs(self, decode: DecodeOptions) -> dict[str, str]:
        shown = dict.fromkeys(EDIT_FIELDS if decode.edit == "given" else (), "source")
        return super().served_inputs(decode) | shown

    def predict(self, model: keras.Model, inputs: Tensors, step: TaskPredictStep) -> Tensors:
        keys = row_keys(inputs, step.decode.seed, step.special_ids.pad)
        return super().predict(model, inputs | {KEYS: keys}, step)
