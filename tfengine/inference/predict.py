"""A trained model's answers to new inputs."""

import functools
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tfengine.builders.builder import Builder, cannot_generate, choose_task
from tfengine.builders.stored_run import Which, load_run, stored_config
from tfengine.config.overrides import Overrides
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.core.variables import Network
from tfengine.data.batching.grouping import group_by_batches
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Cell, Examples
from tfengine.data.readers.frames import as_records
from tfengine.data.readers.in_memory import cell_of
from tfengine.data.readers.options import SplitOptions
from tfengine.evaluation.predictor import EXAMPLES_AT_ONCE, Prediction
from tfengine.inference.lengths import longest_answered, longest_batched
from tfengine.runtime.devices import advanced_on, choose_device, on_its_device
from tfengine.storage.run_directory import RunDirectory

Row = tuple[int, Sequence[Cell]]  # a line number, and a text for each field

ERROR = "error"  # Only an input without an answer has this key, and its outputs are all None.


class InferenceModel:
    """One task of one checkpoint, ready to answer."""

    def __init__(self, builder: Builder, network: Network, task: str) -> None:
        self._schema = builder.served_schema(task)
        if (predictor := builder.predictor(network, task, self._schema)) is None:
            raise cannot_generate("Prediction")
        self._builder = builder
        self._task = task
        self._predictor = predictor
        self._data = builder.config.all_tasks[task].data
        self._has_told_of_cutting = False
        self.config = builder.config
        self.main = predictor.main
        self.classes = predictor.classes
        self.task = builder.config.task(task)
        self.fields = tuple(self._schema.inputs)
        split = self._data.train if isinstance(self._data.train, SplitOptions) else None
        if self.task.pair and split:
            # Pairs were made of one column, and that is where a table has the input.
            split = split.model_copy(update={self.fields[0]: split.fields[self.task.fields[0]]})
        self.training_split = split

    @functools.cached_property
    def outputs(self) -> list[str]:
        return self._predictor.outputs

    @classmethod
    def open(
        cls,
        model_dir: str | os.PathLike[str],
        overrides: Overrides,
        checkpoint: Which | None,
        task: str | None,
        device: str,
        trust_code: bool = False,
    ) -> Self:
        choose_device(device)
        run = RunDirectory(model_dir, trust_code)
        config = stored_config(run, overrides)
        name = choose_task(config, task)
        with load_run(run, config, checkpoint, task) as (model, _):
            return cls(model.builder, model.network, name)

    def corpus(self, rows: Iterable[Row], origin: str) -> Corpus:
        examples = Examples.of(rows, dict.fromkeys(self.fields, origin))
        return self._builder.corpus(self._task, examples, self._schema)

    def answer(
        self, rows: Iterable[Row], origin: str, between_batches: Callable[[], None] = lambda: None
    ) -> Iterator[Prediction]:
        """Yields each row's outputs in order. One that cannot be answered costs no other's."""
        for chunk in group_by_batches(rows, EXAMPLES_AT_ONCE):
            yield from self._answer(self.corpus(chunk, origin), between_batches)

    def _answer(self, corpus: Corpus, between_batches: Callable[[], None]) -> Iterator[Prediction]:
        lengths = self._lengths_as_run(corpus)
        most = longest_answered(self._builder, self._task)
        most_batched = min(most, longest_batched(self._data))
        batched = corpus.select(np.flatnonzero(lengths <= most_batched))
        answers = self._predictor(batched, between_batches)
        for index, length in enumerate(lengths.tolist()):
            if length > most:
                yield self._no_answer(
                    f"{corpus.place(index)}: not answered, since its {length:,} tokens are over "
                    f"the limit of {most:,}. Split it, or set {self._ways_to_fit(most)}."
                )
                continue
            if length > most_batched:
                (answer,) = self._predictor(corpus.select(np.array([index])), between_batches)
            else:
                answer = next(answers)
            if not all(map(_is_finite, answer.values())):
                answer = self._no_answer(
                    f"{corpus.place(index)}: not answered, since the model's output for it is "
                    "not finite. Check the input's numbers, or try another checkpoint."
                )
            else:
                texts = {name: corpus.examples.text(index, name) for name in self.fields}
                answer = self.task.readable(answer, texts)
            yield answer

    def _ways_to_fit(self, most: int) -> str:
        key, ways = f"{self.config.prefix(self._task)}data", []
        if most != self._builder.longest_field(self._task, alone=True):
            ways.append(f"{key}.max_length higher")
        if self.task.can_truncate:
            ways.append(f"{key}.too_long to truncate")
        return ", or ".join(ways)

    def _lengths_as_run(self, corpus: Corpus) -> np.ndarray:
        """Counts the tokens of each example's longest input, and tells of the first that is cut."""
        lengths = np.max([corpus.columns[name].tokens for name in self.fields], axis=0)
        if self._data.too_long != "truncate":
            return lengths
        most, index = self._data.max_length, int(np.argmax(lengths > self._data.max_length))
        if lengths[index] > most and not self._has_told_of_cutting:
            self._has_told_of_cutting = True
            log.info(
                f"{corpus.place(index)}: reading the first {most:,} of its {lengths[index]:,} "
                "tokens, as data.max_length says. Later inputs are cut likewise."
            )
        return np.minimum(lengths, most)

    def _no_answer(self, reason: str) -> Prediction:
        log.warning(reason)
        return dict.fromkeys(self.outputs) | {ERROR: reason}


def _is_finite(output: Any) -> bool:
    numbers = output if isinstance(output, list) else [output]
    return not (numbers and isinstance(numbers[0], float)) or math.isfinite(sum(numbers))


@on_its_device
def predict(
    model_dir: str | os.PathLike[str],
    inputs: Iterable[Any],
    overrides: Overrides = (),
    *,
    checkpoint: Which | None = None,
    task: str | None = None,
    device: str = "auto",
    trust_code: bool = False,
    key_fn: Callable[[Any], Any] | None = None,
    results_fn: Callable[[Iterator[Any]], Any] = list,
) -> Any:
    """Returns a dict of outputs for each input, in order.

    An input is a dict of the model's fields, or just the value if there is one field. With
    `key_fn`, each result is the pair `(key_fn(input), outputs)`. `results_fn` gets a lazy
    iterator of the results, and what it returns is returned: by default, their list.

    An input that cannot be answered gets None for every output, and the reason as `error`.
    """
    if isinstance(inputs, str | Mapping):
        raise UsageError("`inputs` is a list of examples. For a single one, pass [example].")
    model = InferenceModel.open(model_dir, overrides, checkpoint, task, device, trust_code)
    inputs = as_records(inputs)
    inputs, keyed = itertools.tee(inputs) if key_fn else (inputs, ())
    rows = ((n, _cells_of(each, model.fields, n)) for n, each in enumerate(inputs, start=1))
    outputs = advanced_on(choose_device(device), model.answer(rows, "inputs"))
    return results_fn(zip(map(key_fn, keyed), outputs, strict=True) if key_fn else outputs)


def _cells_of(example: Any, fields: Sequence[str], number: int) -> list[Cell]:
    if not isinstance(example, Mapping) and len(fields) == 1:
        example = {fields[0]: example}
    if not isinstance(example, Mapping) or not example.keys() >= set(fields):
        raise UsageError(f"inputs:{number}: expected a dict with {' and '.join(fields)}.")
    return [cell_of(example[field], field, f"inputs:{number}") for field in fields]
