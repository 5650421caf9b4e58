"""A user's own model as a `.keras` file."""

import hashlib
import os
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tfengine.builders.builder import Builder
from tfengine.builders.evaluators import EvalModel
from tfengine.config.schema import Config
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.core.imports import wrap_user_errors
from tfengine.core.spec import RESERVED_IDS
from tfengine.core.standardization import Standardization
from tfengine.data.tokenizers.labels import Labels
from tfengine.data.tokenizers.pieces import SentencePieceTokenizer
from tfengine.data.tokenizers.tokens import ListTokenizer
from tfengine.inference.output_files import check_outside_runs
from tfengine.storage import atomic, records
from tfengine.storage.records import Record
from tfengine.storage.run_directory import local_path
from tfengine.tasks.custom import OnlyInput, trial_inputs

_DESCRIPTION = "tfengine.json"
_OTHERWISE = "Or export it as a SavedModel, which needs none of this."
_TO_SAVE = (
    "Give the class a get_config that returns its arguments, which must be plain values. Let the "
    f"factory be a function that passes the class what it needs of `spec`. {_OTHERWISE}"
)
_TO_LOAD = (
    "Decorate your own classes and functions with @keras.saving.register_keras_serializable(), "
    f"let get_config return all of a class's arguments, and use no lambda. {_OTHERWISE}"
)


def new_file(output: str | os.PathLike[str]) -> Path:
    path = local_path(output)
    check_outside_runs(path)
    if path.suffix != ".keras":
        raise UsageError(f"--output {output} must end in .keras, or Keras would not open it.")
    _check_absent(path)
    return path.resolve()


def check_exportable(config: Config, task: str) -> None:
    head = config.all_tasks[task].head
    for key, options in {"model": config.model, f"tasks.{task}.head": head}.items():
        if options is not None and options.type != "custom":
            raise UsageError(
                f"--format keras is for a model that a factory of yours builds, and {key}.type is "
                f"{options.type}. Export this one as a SavedModel."
            )
    for key in ("pretrained", "language"):
        if getattr(config.model, key) is not None:
            raise UsageError(
                f"--format keras cannot hold a model with model.{key}, since Keras could not "
                "rebuild tfengine's layers in it. Export this one as a SavedModel."
            )


def write_file(path: Path, loaded: EvalModel, task: str, description: Record) -> None:
    """The file appears only once Keras has given the same model back from it."""
    model = loaded.network.models[task]
    inputs: Any = trial_inputs(loaded.builder.schema(task))
    if isinstance(model, OnlyInput):
        model, inputs = model.network, inputs[model.field]
    description = description | _meanings(loaded.builder, task)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Whatever matters shows in the copy.
        draft = Path(scratch) / "model.keras"
        with wrap_user_errors("Saving the model", _TO_SAVE), atomic.explaining_failure(draft):
            model.save(draft)
            with zipfile.ZipFile(draft, "a") as archive:
                archive.writestr(_DESCRIPTION, records.to_json(description, indent=1))
        with wrap_user_errors("Loading the saved model, as a check,", _TO_LOAD):
            _check_alike(keras.models.load_model(draft), model, inputs)
        with atomic.staged(path) as staging:
            shutil.copyfile(draft, staging)
            _check_absent(path)
    if (units := Standardization(**description.get("value", {}))) != Standardization():
        log.info(f"A value in your units is the model's output * {units.scale} + {units.offset}.")


def _check_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"--output {path} exists. Name a new file.")


def _meanings(builder: Builder, task: str) -> Record:
    """What the model's ids and outputs stand for. Reserved ids have no spelling."""
    names: dict[str, list[Any]] = {}
    for field, vocabulary in builder.vocabularies.of_task(task).items():
        if isinstance(vocabulary, Labels):
            names[field] = vocabulary.names
        elif isinstance(vocabulary, ListTokenizer | SentencePieceTokenizer):
            names[field] = [None] * RESERVED_IDS + vocabulary.tokens()
    units = getattr(builder.config.objective_of(task), "standardization", None)
    return {"vocabularies": names} | ({"value": units._asdict()} if units else {})


def _check_alike(copy: keras.Model, model: keras.Model, inputs: Any) -> None:
    if _digests(copy) != _digests(model):
        raise UsageError(f"The saved model comes back with other weights. {_TO_LOAD}")
    first, second, copied = (np.asarray(m(inputs, training=False)) for m in (model, model, copy))
    is_repeatable = np.allclose(first, second, atol=1e-5)  # A model may sample outside training.
    if first.shape != copied.shape or (is_repeatable and not np.allclose(first, copied, atol=1e-5)):
        raise UsageError(f"The saved model comes back with other outputs. {_TO_LOAD}")


def _digests(model: keras.Model) -> list[bytes]:
    """Sorted, since Keras does not promise a copy's weights in the same order."""
    return sorted(hashlib.sha256(weight.numpy().tobytes()).digest() for weight in model.weights)
