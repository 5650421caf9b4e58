"""A trained model's answers to new inputs."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tfengine.core.errors import UsageError
from tfengine.core.runtime import choose_device
from tfengine.core.variables import WEIGHTS_PREFIX
from tfengine.data.examples import Cell, Examples
from tfengine.data.given import cell_of
from tfengine.evaluation.predictor import EXAMPLES_AT_ONCE, Prediction
from tfengine.experiment.config.overrides import Overrides
from tfengine.experiment.parts import cannot_generate, choose_task
from tfengine.experiment.stored import Which, opening, parts_for, stored_config
from tfengine.storage.run_directory import RunDirectory


class Model:
    """One task of one checkpoint, ready to answer."""

    def __init__(
        self,
        model_dir: str | os.PathLike[str],
        overrides: Overrides,
        checkpoint: Which | None,
        task: str | None,
        device: str,
    ) -> None:
        choose_device(device)
        run = RunDirectory(model_dir)
        config = stored_config(run, overrides)
        self._task = choose_task(config, task)
        with opening(run, checkpoint, task) as chosen:
            self._parts = parts_for(run, config, chosen)
            network = self._parts.network()
            chosen.restore(network.weights(), WEIGHTS_PREFIX)
        predictor = self._parts.predictor(network, self._task)
        if predictor is None:
            raise cannot_generate("Prediction")
        self._predictor = predictor
        self.main = predictor.main
        self.fields = config.recipe(self._task).inputs
        self.training_split = config.all_tasks[self._task].data.train

    def answer(
        self,
        rows: Iterable[tuple[int, Sequence[Cell]]],
        origin: str,
        at_once: int = EXAMPLES_AT_ONCE,
    ) -> Iterator[Prediction]:
        """rows: a line number, and a text for each field."""
        rows, origins = iter(rows), dict.fromkeys(self.fields, origin)
        while chunk := list(itertools.islice(rows, at_once)):
            yield from self._predictor(self._parts.corpus(self._task, Examples.of(chunk, origins)))


def predict(
    model_dir: str | os.PathLike[str],
    inputs: Iterable[Any],
    overrides: Overrides = (),
    *,
    checkpoint: Which | None = None,
    task: str | None = None,
    device: str = "auto",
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
    model = Model(model_dir, overrides, checkpoint, task, device)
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
