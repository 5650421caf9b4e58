"""A trained model's answers to new inputs."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tfengine.builders.builder import Builder, cannot_generate
from tfengine.builders.stored_run import Which
from tfengine.config.overrides import Overrides
from tfengine.core.console import log
from tfengine.core.variables import Network
from tfengine.data.batching.grouping import group_by_batches
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Cell, Examples
from tfengine.data.lengths import MaxLength, key_of, limit_of, unit_of
from tfengine.data.readers.options import SplitOptions, has_label_sets
from tfengine.data.schema import Schema
from tfengine.evaluation.predictor import EXAMPLES_AT_ONCE, Prediction, Predictor
from tfengine.inference.lengths import longest_answered, longest_batched
from tfengine.inference.runs import Folders, open_runs
from tfengine.inference.small_requests import SmallRequests, takes_only_text
from tfengine.runtime.devices import choose_device
from tfengine.storage import records

Row = tuple[int, Sequence[Cell]]  # a line number, and a text for each field

ERROR = "error"  # Only an input without an answer has this key, and its outputs are all None.
NOT_FINITE = (
    "the model's output for it is not finite. Check the input's numbers, or try another checkpoint."
)


class InferenceModel:
    """One task of one checkpoint, ready to answer. A subclass asks the model something else."""

    reads_targets = False

    def __init__(self, builder: Builder, network: Network, task: str) -> None:
        self._builder = builder
        self._task = task
        self._data = builder.config.all_tasks[task].data
        self._batching = builder.config.all_tasks[task].batching
        self._has_told_of_cutting = False
        self.configs = [builder.config]  # one for each run
        self.task = builder.config.task(task)
        self._predictor = self._predictor_for(network)
        self.schema = self._schema_cut_at(None)
        self.main = self._predictor.main
        self.classes = self._predictor.classes
        self.fields = self.task.scored_fields if self.reads_targets else tuple(self.schema.inputs)
        self.reads_label_sets = self.reads_targets and has_label_sets(self.fields)
        served = self.task.served_inputs(builder.config.decode)
        # By field: the one whose limit it has, and the most tokens that are answered and batched.
        self._like = {name: served.get(name, name) for name in self.fields}
        self._most = {
            name: longest_answered(builder, task, name, alone=not self.reads_targets)
            for name in self.fields
        }
        self._most_batched = {
            name: min(self._most[name], longest_batched(self._data, like))
            for name, like in self._like.items()
        }
        split = self._data.train if isinstance(self._data.train, SplitOptions) else None
        if self.task.pair and split:
            # Pairs were made of one column, and that is where a table has the input.
            split = split.model_copy(update={self.fields[0]: split.fields[self.task.fields[0]]})
        self.training_split = split
        self._small: SmallRequests | None = None

    @classmethod
    def open(
        cls,
        model_dir: Folders,
        overrides: Overrides,
        checkpoint: Which | None,
        task: str | None,
        device: str,
        trust_code: bool = False,
        average: int = 1,
    ) -> Self:
        choose_device(device)
        opened = open_runs(model_dir, overrides, checkpoint, average, task, trust_code)
        model = cls(opened.builder, opened.network, opened.task)
        model.configs += opened.other_configs
        return model

    def _predictor_for(self, network: Network) -> Predictor:
        predictor = self._builder.predictor(network, self._task, self._schema_cut_at(None))
        if predictor is None:
            raise cannot_generate("Prediction")
        return predictor

    def _schema_cut_at(self, tokens: MaxLength | None) -> Schema:
        return self._builder.served_schema(self._task, tokens)

    def trace(self) -> None:
        """Prepares for many calls: makes the graph now, and a second one for small requests."""
        _ = self.outputs
        limits = self._max_lengths if self._truncates else self._most_batched
        fit = all(limits[name] <= self._most[name] for name in self.fields)
        if takes_only_text(self.schema) and not self.reads_targets and fit:
            schema = self._schema_cut_at(limits)
            self._small = SmallRequests(self._predictor, schema, self._batching, limits)

    @functools.cached_property
    def outputs(self) -> list[str]:
        return self._predictor.outputs

    @property
    def output_tensors(self) -> Mapping[str, Any]:
        return self._predictor.function.get_concrete_function().structured_outputs

    @property
    def submission_header(self) -> tuple[str, str] | None:
        return self.task.submission_header

    @property
    def _truncates(self) -> bool:
        return self._data.too_long == "truncate"

    @property
    def _max_lengths(self) -> dict[str, int]:
        return {name: limit_of(self._data.max_length, like) for name, like in self._like.items()}

    def for_blank(self, answer: Prediction) -> Prediction:
        """Gives what a file gets in place of the answer to a blank line."""
        return answer | {self.main: ""}

    def as_line(self, answer: Prediction) -> str:
        """Gives what the format `text` shows of an answer."""
        if isinstance(answer[self.main], list):
            return records.to_json(answer[self.main])
        several = [text.replace("\t", " ") for text in answer.get("texts", ())]
        return "\t".join(several) if any(several) else str(answer[self.main])

    def corpus(self, rows: Iterable[Row], origin: str) -> Corpus:
        examples = Examples.of(rows, dict.fromkeys(self.fields, origin))
        return self._builder.corpus(self._task, self._completed(examples), self.schema)

    def _completed(self, examples: Examples) -> Examples:
        return examples

    def answer(
        self, rows: Iterable[Row], origin: str, between_batches: Callable[[], None] = lambda: None
    ) -> Iterator[Prediction]:
        """Yields each row's outputs in order. One that cannot be answered costs no other's."""
        for chunk in group_by_batches(rows, EXAMPLES_AT_ONCE):
            cells = [each for _, each in chunk]
            found = self._small(cells, self._has_told_of_cutting) if self._small else None
            if found is None:
                yield from self._answer(self.corpus(chunk, origin), between_batches)
                continue
            for (line, texts), answer in zip(chunk, found, strict=True):
                if is_finite(answer):
                    yield self.task.readable(answer, dict(zip(self.fields, texts, strict=True)))
                else:
                    yield no_answer(self.outputs, f"{origin}:{line}", NOT_FINITE)

    def _answer(self, corpus: Corpus, between_batches: Callable[[], None]) -> Iterator[Prediction]:
        refusals, is_batched = self._refusals(corpus), np.ones(len(corpus), bool)
        for name in self.fields:
            lengths = self._lengths_as_run(corpus, name)
            for index in np.flatnonzero(lengths > self._most[name]).tolist():
                refusals[index] = (
                    f"its {self._tokens(lengths[index], name)} are over the limit of "
                    f"{self._most[name]:,}. Split it{self._ways_to_fit(name)}."
                )
            is_batched &= lengths <= self._most_batched[name]
        is_batched[list(refusals)] = False
        answers = self._predictor(corpus.select(np.flatnonzero(is_batched)), between_batches)
        for index in range(len(corpus)):
            if index in refusals:
                yield no_answer(self.outputs, corpus.place(index), refusals[index])
                continue
            if is_batched[index]:
                answer = next(answers)
            else:
                (answer,) = self._predictor(corpus.select(np.array([index])), between_batches)
            if is_finite(answer):
                texts = {name: corpus.examples.text(index, name) for name in self.fields}
                yield self.task.readable(answer, texts)
            else:
                yield no_answer(self.outputs, corpus.place(index), NOT_FINITE)

    def _refusals(self, corpus: Corpus) -> dict[int, str]:
        """Gives, by index, the reasons other than length for which examples have no answer."""
        return {}

    def _tokens(self, count: int, name: str) -> str:
        return f"{count:,} {unit_of(name)}" + (f" of {name}" if len(self.fields) > 1 else "")

    def _ways_to_fit(self, name: str) -> str:
        key, ways = f"{self._builder.config.prefix(self._task)}data", []
        positions = self._builder.longest_field(self._task, alone=not self.reads_targets)
        if positions is None or self._most[name] != limit_of(positions, name):
            ways.append(f"{key}.{key_of(self._data.max_length, self._like[name])} higher")
        if self.task.can_truncate:
            ways.append(f"{key}.too_long to truncate")
        return f", or set {', or '.join(ways)}" if ways else ""

    def _lengths_as_run(self, corpus: Corpus, name: str) -> np.ndarray:
        """Counts each example's tokens in a field, and tells of the first that is cut."""
        lengths = corpus.columns[name].tokens
        if not self._truncates:
            return lengths
        most = self._max_lengths[name]
        index = int(np.argmax(lengths > most))
        if lengths[index] > most and not self._has_told_of_cutting:
            self._has_told_of_cutting = True
            log.info(
                f"{corpus.place(index)}: reading the first {most:,} of its "
                f"{self._tokens(lengths[index], name)}, as data.max_length says. Later inputs are "
                "cut likewise."
            )
        return np.minimum(lengths, most)


def no_answer(outputs: Iterable[str], place: str, reason: str) -> Prediction:
    return failed(outputs, f"{place}: not answered, since {reason}")


def failed(outputs: Iterable[str], message: str) -> Prediction:
    log.warning(message)
    return dict.fromkeys(outputs) | {ERROR: message}


def is_finite(answer: Prediction) -> bool:
    for output in answer.values():
        numbers = output if isinstance(output, list) else [output]
        if numbers and isinstance(numbers[0], float) and not math.isfinite(sum(numbers)):
            return False
    return True
