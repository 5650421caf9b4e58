"""A model that is loaded once, and answers many calls from any thread."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import tensorflow as tf

from tfengine.builders.stored_run import Which
from tfengine.config.overrides import Overrides
from tfengine.core.errors import UsageError
from tfengine.data.examples import Cell
from tfengine.data.readers.frames import as_records, frame_inputs, is_frame
from tfengine.data.readers.in_memory import cell_of
from tfengine.evaluation.predictor import CLASSES, Prediction
from tfengine.inference.embedding import EMBEDDING, EmbeddingModel
from tfengine.inference.exported import ExportedModel, is_export
from tfengine.inference.predict import ERROR, InferenceModel, Row, failed
from tfengine.inference.runs import Folders, OpenModel, listed, open_runs
from tfengine.inference.scoring import ScoringModel
from tfengine.runtime.devices import advanced_on, choose_device, confined_to, on_its_device
from tfengine.storage.run_directory import local_path

_Purpose = Literal["predict", "score", "embed"]
_Model = InferenceModel | ExportedModel

_KINDS = {"predict": InferenceModel, "score": ScoringModel, "embed": EmbeddingModel}
_INPUTS = "inputs"


class Signature(NamedTuple):
    """The tensors of an export's `serving_default`, by name. The batch comes first in each."""

    inputs: dict[str, tf.TensorSpec]
    outputs: dict[str, tf.TensorSpec]


class LoadedModel:
    """What `tfengine.load` returns. Its methods may be called from several threads at once."""

    def __init__(self, source: OpenModel | ExportedModel, device: str) -> None:
        self._source = source
        self._device = device
        self._models: dict[_Purpose, _Model] = {}
        self._lock = threading.Lock()
        self.version = source.step  # of the last checkpoint, if several are averaged

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the fields that `predict` reads."""
        return self._model_for("predict").fields

    @functools.cached_property
    def signature(self) -> Signature:
        model = self._model_for("predict")
        if isinstance(model, ExportedModel):
            inputs, classes = model.input_specs, None
        else:
            inputs = {each.name: each for each in model.schema.serving_specs()}
            classes = tf.TensorSpec([None, len(model.classes)], tf.string, CLASSES)
        outputs = {
            name: classes if each is None else tf.TensorSpec(each.shape, each.dtype, name)
            for name, each in model.output_tensors.items()
        }
        return Signature(dict(inputs), outputs)

    def predict(self, inputs: Iterable[Any]) -> list[Prediction]:
        """Returns a dict of outputs for each input, in order.

        An input is a dict of the model's fields, or just the value if there is one field. One that
        is too long or malformed gets None for every output, and the reason as `error`.
        """
        return self._answers("predict", inputs)

    def score(self, pairs: Iterable[Any]) -> list[Prediction]:
        """Returns the `log_probability` of each pair's target, and its number of `tokens`.

        A pair is a dict of the fields that training read, such as `source` and `target`.
        """
        return self._answers("score", pairs)

    def embed(self, inputs: Iterable[Any]) -> np.ndarray:
        """Returns the encoder's vector for each input, as float32 [inputs, width]."""
        model, vectors = self._model_for("embed"), []
        with confined_to(self._device):
            for answer in model.answer(_rows_of(inputs, model), _INPUTS):
                if ERROR in answer:
                    raise UsageError(answer[ERROR])
                vectors.append(np.array(answer[EMBEDDING], np.float32))
        if not vectors:
            return np.zeros([0, model.output_tensors[EMBEDDING].shape[1] or 0], np.float32)
        return np.stack(vectors)

    def _answers(self, purpose: _Purpose, inputs: Iterable[Any]) -> list[Prediction]:
        model = self._model_for(purpose)
        rows = list(_rows_of(inputs, model))
        with confined_to(self._device):
            return _answer_despite_malformed(model, rows)

    def _model_for(self, purpose: _Purpose) -> _Model:
        """Traces each kind of graph at its first use, while other threads wait for that one."""
        if purpose not in self._models:
            with self._lock, confined_to(self._device):
                if purpose not in self._models:
                    self._models[purpose] = self._traced(purpose)
        return self._models[purpose]

    def _traced(self, purpose: _Purpose) -> _Model:
        if not isinstance(self._source, ExportedModel):
            model = _KINDS[purpose](self._source.builder, self._source.network, self._source.task)
            model.trace()
            return model
        if purpose != "predict":
            raise UsageError(f"An export can only predict. To {purpose}, load its run.")
        return self._source


@on_its_device
def load(
    path: Folders,
    overrides: Overrides = (),
    *,
    checkpoint: Which | None = None,
    average: int = 1,
    task: str | None = None,
    device: str = "auto",
    trust_code: bool = False,
) -> LoadedModel:
    """Loads a run, a SavedModel that was exported from one, or a list of runs as an ensemble.

    >>> model = tfengine.load("runs/ende")
    >>> model.predict(["A dog runs."])
    """
    folders = listed(path)
    exports = [each for each in map(local_path, folders) if is_export(each)]
    if not exports:
        opened = open_runs(folders, overrides, checkpoint, average, task, trust_code)
        return LoadedModel(opened, choose_device(device))
    if len(folders) > 1:
        raise UsageError(f"{exports[0]} is an export, and an ensemble takes runs. Give its run.")
    if overrides or checkpoint is not None or average != 1 or task is not None:
        raise UsageError(
            f"{exports[0]} is an export, whose options, weights and task are fixed. To choose "
            "others, load its run."
        )
    return LoadedModel(ExportedModel(exports[0]), choose_device(device))


def predict(
    model_dir: Folders,
    inputs: Iterable[Any],
    overrides: Overrides = (),
    *,
    checkpoint: Which | None = None,
    average: int = 1,
    task: str | None = None,
    device: str = "auto",
    trust_code: bool = False,
    key_fn: Callable[[Any], Any] | None = None,
    results_fn: Callable[[Iterator[Any]], Any] = list,
) -> Any:
    """Loads a model and returns a dict of outputs for each input, in order.

    An input is a dict of the model's fields, or just the value if there is one field. With
    `key_fn`, each result is the pair `(key_fn(input), outputs)`. `results_fn` gets a lazy
    iterator of the results, and what it returns is returned: by default, their list.

    An input that cannot be answered gets None for every output, and the reason as `error`.
    """
    _check_is_a_list(inputs)
    choices: dict[str, Any] = {"checkpoint": checkpoint, "average": average, "task": task}
    loaded = load(model_dir, overrides, **choices, device=device, trust_code=trust_code)
    model = loaded._model_for("predict")
    keyed = as_records(inputs)
    if key_fn and not is_frame(inputs):
        inputs, keyed = itertools.tee(inputs)
    outputs = advanced_on(loaded._device, model.answer(_rows_of(inputs, model), _INPUTS))
    return results_fn(zip(map(key_fn, keyed), outputs, strict=True) if key_fn else outputs)


def _answer_despite_malformed(model: _Model, rows: Sequence[Row]) -> list[Prediction]:
    """A malformed row stops the reading of all, so it is found by halving."""
    try:
        return list(model.answer(rows, _INPUTS))
    except UsageError as error:
        if len(rows) == 1:
            return [failed(model.outputs, str(error))]
    halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    return [answer for half in halves for answer in _answer_despite_malformed(model, half)]


def _check_is_a_list(inputs: Iterable[Any]) -> None:
    if isinstance(inputs, str | bytes | Mapping):
        raise UsageError("`inputs` is a list of examples. For a single one, pass [example].")


def _rows_of(inputs: Iterable[Any], model: _Model) -> Iterator[Row]:
    _check_is_a_list(inputs)
    if is_frame(inputs):
        return frame_inputs(
            inputs, model.fields, model.training_split, _INPUTS, model.reads_label_sets
        )
    return ((n, _cells_of(each, model, n)) for n, each in enumerate(inputs, start=1))


def _cells_of(example: Any, model: _Model, number: int) -> list[Cell]:
    fields, place = model.fields, f"{_INPUTS}:{number}"
    if not isinstance(example, Mapping) and len(fields) == 1:
        example = {fields[0]: example}
    if not isinstance(example, Mapping) or not example.keys() >= set(fields):
        raise UsageError(f"{place}: expected a dict with {' and '.join(fields)}.")
    return [cell_of(example[field], field, place, model.reads_label_sets) for field in fields]
