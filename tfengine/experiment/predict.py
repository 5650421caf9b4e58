"""A trained model's answers to new inputs."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tfengine.core.errors import UsageError
from tfengine.core.runtime import choose_device
from tfengine.core.variables import WEIGHTS_PREFIX
from tfengine.data.examples import Examples
from tfengine.evaluation.predictor import EXAMPLES_AT_ONCE, Prediction
from tfengine.experiment.config.overrides import Overrides
from tfengine.experiment.parts import choose_task
from tfengine.experiment.stored import Which, opening, parts_for, stored_config
from tfengine.storage.run_directory import RunDirectory

Input = str | Sequence[str] | Mapping[str, str]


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
        with opening(run, checkpoint) as chosen:
            self._parts = parts_for(run, config, chosen)
            network = self._parts.network()
            chosen.restore(network.weights(), WEIGHTS_PREFIX)
        predictor = self._parts.predictor(network, self._task)
        if predictor is None:
            raise cannot_answer()
        self._predictor = predictor
        self.main = predictor.main
        self.fields = config.recipe(self._task).inputs
        self.training_split = config.all_tasks[self._task].data.train

    def answer(
        self,
        rows: Iterable[tuple[int, Sequence[str]]],
        origin: str,
        at_once: int = EXAMPLES_AT_ONCE,
    ) -> Iterator[Prediction]:
        """rows: a line number, and a text for each field."""
        rows, origins = iter(rows), dict.fromkeys(self.fields, origin)
        while chunk := list(itertools.islice(rows, at_once)):
            yield from self._predictor(self._parts.corpus(self._task, Examples.of(chunk, origins)))


def predict(
    model_dir: str | os.PathLike[str],
    inputs: Iterable[Input],
    overrides: Overrides = (),
    *,
    checkpoint: Which | None = None,
    task: str | None = None,
    device: str = "auto",
) -> list[Prediction]:
    """One dict of outputs for each input: a text, or a text for each of the model's fields."""
    if isinstance(inputs, str):
        raise UsageError("`inputs` is a list of examples. For a single text, pass [text].")
    model = Model(model_dir, overrides, checkpoint, task, device)
    rows = ((n, _texts_of(each, model.fields, n)) for n, each in enumerate(inputs, start=1))
    return list(model.answer(rows, "inputs"))


def cannot_answer() -> UsageError:
    return UsageError(
        "This model cannot generate text. Give it the methods start_decoding and decode_step."
    )


def _texts_of(example: Input, fields: Sequence[str], number: int) -> Sequence[str]:
    texts: Sequence[object]
    if isinstance(example, Mapping):
        texts = [example.get(field) for field in fields]
    else:
        texts = example if isinstance(example, list | tuple) else [example]
    strings = [text for text in texts if isinstance(text, str)]
    if not len(strings) == len(texts) == len(fields):
        raise UsageError(f"inputs:{number}: expected a string for each of {', '.join(fields)}.")
    return strings
