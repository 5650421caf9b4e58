"""An exported SavedModel's answers, in the form in which its run gives them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401  It registers the ops of SentencePiece.

from tfengine.core.errors import RunError, UsageError
from tfengine.data.batching.grouping import group_by_batches
from tfengine.data.batching.sampler import BatchingOptions, BatchSampler
from tfengine.data.examples import Examples
from tfengine.data.fields import FeatureField
from tfengine.data.readers.in_memory import FEATURES
from tfengine.data.signals.audio_field import AudioField
from tfengine.evaluation.predictor import EXAMPLES_AT_ONCE, Prediction, columns_of, row_of
from tfengine.inference.lengths import ALWAYS_ANSWERED
from tfengine.inference.predict import NOT_FINITE, Row, is_finite, no_answer
from tfengine.runtime.out_of_memory import cause_of
from tfengine.storage import records, tensors
from tfengine.tasks.fine_tuning import with_entities_parsed
from tfengine.tasks.labelling import with_labels_parsed

_DESCRIPTION = "assets.extra/tfengine.json"
# The tokenizer is inside the graph, so a text's length is judged by its characters.
_CHARACTERS_IN_A_TOKEN = 4
_BATCHING = BatchingOptions()


def is_export(folder: Path) -> bool:
    return (folder / "saved_model.pb").exists()


class ExportedModel:
    training_split = None  # An export does not record it.
    reads_label_sets = False

    def __init__(self, folder: Path) -> None:
        description = records.read_record(folder / _DESCRIPTION, "Export the run again.")
        if description is None:
            raise UsageError(f"{folder} lacks {_DESCRIPTION}, so tfengine_export did not write it.")
        records.check_format_version(description, folder / _DESCRIPTION)
        self.step: int = description["steps"][-1]
        try:
            with tensors.plain_path(folder) as plain:
                self._module = tf.saved_model.load(str(plain))  # It owns the variables.
        except (tf.errors.OpError, OSError, RuntimeError, ValueError, IndexError) as error:
            cause = str(error).strip().partition("\n")[0][:200]
            raise records.DamagedError(f"{folder} is damaged: {cause} Export it again.") from None
        self._serve = self._module.signatures["serving_default"]
        self.input_specs: dict[str, tf.TensorSpec] = self._serve.structured_input_signature[1]
        self.output_tensors: dict[str, Any] = self._serve.structured_outputs
        self.outputs = sorted(self.output_tensors)
        self._texts = sorted(n for n, each in self.input_specs.items() if each.dtype == tf.string)
        spec = self.input_specs.get(FEATURES)
        self._features = None if spec is None else _field_for(spec)
        self.fields = (*self._texts, *([FEATURES] if self._features else []))
        if self.input_specs.keys() - {*self.fields, f"{FEATURES}_mask"}:
            raise UsageError(
                f"{folder} takes the schedules of graphs, which only your GraphLanguage can make. "
                "Load the run instead."
            )
        # A graph of format 1 refuses no length. That of a classifier or a regression cuts texts.
        cuts = not {"label", "value"}.isdisjoint(self.outputs)
        self._is_bounded = description["format_version"] > 1 or cuts

    def answer(self, rows: Iterable[Row], origin: str) -> Iterator[Prediction]:
        """Yields each row's outputs in order. One that cannot be answered costs no other's."""
        for chunk in group_by_batches(rows, EXAMPLES_AT_ONCE):
            examples = Examples.of(chunk, dict.fromkeys(self.fields, origin))
            found: dict[int, Prediction] = {}
            for indices in self._batches(examples):
                found |= zip(indices, self._answer(examples, indices), strict=True)
            yield from (found[index] for index in range(len(chunk)))

    def _batches(self, examples: Examples) -> list[list[int]]:
        if len(examples) == 1:
            return [[0]]
        widths = [
            [1 + len(t) // _CHARACTERS_IN_A_TOKEN for t in examples.texts[n]] for n in self._texts
        ]
        if self._features:
            widths.append(np.maximum(self._features.column(examples, FEATURES).lengths, 1).tolist())
        batches = BatchSampler(_BATCHING, np.array(widths).T).evaluation_batches()
        return [each.tolist() for each in batches]

    def _answer(self, examples: Examples, indices: Sequence[int]) -> list[Prediction]:
        """One bad input fails a whole call, so a batch that fails is run again in halves."""
        reason = self._over_the_limit(examples, indices)
        if reason is None:
            try:
                columns = columns_of(self._serve(**self._inputs(examples, indices)))
            except tf.errors.InvalidArgumentError as error:
                reason = _refusal_in(error)
            except tf.errors.ResourceExhaustedError:
                reason = "it does not fit in memory. Split it."
            except tf.errors.OpError as error:
                raise RunError(f"The exported model failed: {cause_of(error)}") from error
            else:
                return [self._read(row_of(columns, r), examples, i) for r, i in enumerate(indices)]
        if len(indices) == 1:
            return [no_answer(self.outputs, examples.place(indices[0]), reason)]
        half = len(indices) // 2
        return self._answer(examples, indices[:half]) + self._answer(examples, indices[half:])

    def _over_the_limit(self, examples: Examples, indices: Sequence[int]) -> str | None:
        if self._is_bounded:
            return None
        for name in self._texts:
            if max(len(examples.texts[name][i].split()) for i in indices) > ALWAYS_ANSWERED:
                return f"{name} is over the limit of {ALWAYS_ANSWERED:,} words. Split it."
        return None

    def _inputs(self, examples: Examples, indices: Sequence[int]) -> dict[str, tf.Tensor]:
        inputs: dict[str, Any] = {n: [examples.texts[n][i] for i in indices] for n in self._texts}
        if self._features:
            column = self._features.column(examples.select(np.array(indices)), FEATURES)
            inputs |= self._features.request(FEATURES, column, np.arange(len(indices)), 1)
        return {name: tf.constant(each) for name, each in inputs.items()}

    def _read(self, answer: Prediction, examples: Examples, index: int) -> Prediction:
        if not is_finite(answer):
            return no_answer(self.outputs, examples.place(index), NOT_FINITE)
        tagged = "text" if "text" in self.fields else self.fields[0]
        return with_entities_parsed(with_labels_parsed(answer), examples.texts[tagged][index])


def _field_for(spec: tf.TensorSpec) -> FeatureField:
    return AudioField() if spec.shape.rank == 2 else FeatureField(spec.shape[2])


def _refusal_in(error: tf.errors.OpError) -> str:
    """Finds the message of the graph's own assertion."""
    _, is_assertion, rest = (cause := cause_of(error)).partition("assertion failed: [")
    message = rest.removesuffix("]").replace("] [", " ") if is_assertion else cause
    return f"the export refuses it: {message}"
