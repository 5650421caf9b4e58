"""A trained model's answers to new inputs."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from tfengine.core.errors import UsageError
from tfengine.core.runtime import choose_device
from tfengine.core.variables import WEIGHTS_PREFIX, Network
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Cell, Examples
from tfengine.data.files.options import SplitOptions
from tfengine.data.given import cell_of
from tfengine.evaluation.predictor import EXAMPLES_AT_ONCE, Prediction
from tfengine.experiment.config.overrides import Overrides
from tfengine.experiment.parts import Parts, cannot_generate, choose_task
from tfengine.experiment.stored import Which, opening, parts_for, stored_config
from tfengine.storage.run_directory import RunDirectory

Row = tuple[int, Sequence[Cell]]  # a line number, and a text for each field


class Model:
    """One task of one checkpoint, ready to answer."""

    def __init__(self, parts: Parts, network: Network, task: str) -> None:
        self._schema = parts.served_schema(task)
        if (predictor := parts.predictor(network, task, self._schema)) is None:
            raise cannot_generate("Prediction")
        self._parts = parts
        self._task = task
        self._predictor = predictor
        self.main = predictor.main
        self.recipe = parts.config.recipe(task)
        self.fields = tuple(self._schema.inputs)
        self.training_split = parts.config.all_tasks[task].data.train
        if self.recipe.pair and isinstance(split := self.training_split, SplitOptions):
            # Pairs were made of one column, and that is where a table has the input.
            columns = {self.fields[0]: split.fields[self.recipe.fields[0]]}
            self.training_split = split.model_copy(update=columns)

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
        named, task = task, choose_task(config, task)
        with opening(run, checkpoint, named) as chosen:
            parts = parts_for(run, config, chosen)
            network = parts.network()
            parts.loader(network)(chosen.read(WEIGHTS_PREFIX), chosen.path)
        return cls(parts, network, task)

    def corpus(self, rows: Iterable[Row], origin: str) -> Corpus:
        examples = Examples.of(rows, dict.fromkeys(self.fields, origin))
        return self._parts.corpus(self._task, examples, self._schema)

    def answer(
        self,
        rows: Iterable[Row],
        origin: str,
        at_once: int = EXAMPLES_AT_ONCE,
        between_batches: Callable[[], None] = lambda: None,
    ) -> Iterator[Prediction]:
        rows = iter(rows)
        while chunk := list(itertools.islice(rows, at_once)):
            yield from self._predictor(self.corpus(chunk, origin), between_batches)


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
    """A dict of outputs for each input, in order.

    An input is a dict of the model's fields, or just the value if there is one field. With
    `key_fn`, each result is the pair `(key_fn(input), outputs)`. `results_fn` gets a lazy
    iterator of the results, and what it returns is returned: by default, their list.
    """
    if isinstance(inputs, str | Mapping):
        raise UsageError("`inputs` is a list of examples. For a single one, pass [example].")
    model = Model.open(model_dir, overrides, checkpoint, task, device, trust_code)
    inputs, keyed = itertools.tee(inputs) if key_fn else (inputs, ())
    rows = ((n, _cells_of(each, model.fields, n)) for n, each in enumerate(inputs, start=1))
    outputs = model.answer(rows, "inputs")
    return results_fn(zip(map(key_fn, keyed), outputs, strict=True) if key_fn else outputs)


def _cells_of(example: Any, fields: Sequence[str], number: int) -> list[Cell]:
    if not isinstance(example, Mapping) and len(fields) == 1:
        example = {fields[0]: example}
    if not isinstance(example, Mapping) or not example.keys() >= set(fields):
        raise UsageError(f"inputs:{number}: expected a dict with {' and '.join(fields)}.")
    return [cell_of(example[field], field, f"inputs:{number}") for field in fields]
