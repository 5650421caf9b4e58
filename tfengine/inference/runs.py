"""Opens the model of one run, or those of several as an ensemble."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tfengine.builders.averaging import load_averaged
from tfengine.builders.builder import Builder, choose_task
from tfengine.builders.stored_run import Which, is_path, stored_config
from tfengine.config.overrides import Overrides
from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.core.variables import Network
from tfengine.data.fields import ValueField
from tfengine.data.tokenizers.base import Tokenizer
from tfengine.storage.run_directory import RunDirectory

Folders = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class OpenModel(NamedTuple):
    """One task of some weights. An ensemble has the config of its first run."""

    builder: Builder
    network: Network
    task: str
    step: int
    other_configs: tuple[Config, ...] = ()  # those of an ensemble's later runs


def listed(folders: Folders) -> list[str | os.PathLike[str]]:
    found = [folders] if isinstance(folders, str | os.PathLike) else list(folders)
    if not found:
        raise UsageError("The list of runs is empty. Name at least one.")
    return found


def open_runs(
    folders: Folders,
    overrides: Overrides,
    checkpoint: Which | None,
    average: int,
    task: str | None,
    trust_code: bool,
) -> OpenModel:
    """Each run gets the same `overrides`, `checkpoint`, `average` and `task`."""
    runs, members = [RunDirectory(folder, trust_code) for folder in listed(folders)], []
    if len(runs) > 1 and is_path(checkpoint):
        raise UsageError(
            f"--checkpoint {checkpoint} would give every run of the ensemble the same weights. "
            "Choose best, latest or a step."
        )
    for run in runs:
        config = stored_config(run, overrides)
        name = choose_task(config, task)
        with load_averaged(run, config, checkpoint, task, average) as (model, chosen):
            members.append(OpenModel(model.builder, model.network, name, chosen[-1].step))
        if len(members) > 1:
            _check_alike(members[0], members[-1], f"{runs[0].path} and {run.path}")
    first = members[0]
    if len(members) == 1:
        return first
    models = [each.network.models[each.task] for each in members]
    ensemble = first.builder.config.task(first.task).ensemble(models)
    others = tuple(each.builder.config for each in members[1:])
    return first._replace(network=Network({first.task: ensemble}), other_configs=others)


def _check_alike(first: OpenModel, other: OpenModel, names: str) -> None:
    for (problem, ours), (_, theirs) in zip(_traits(first), _traits(other), strict=True):
        if ours != theirs:
            raise UsageError(f"{names} make no ensemble, since {problem}")


def _traits(model: OpenModel) -> Iterator[tuple[str, Any]]:
    """Yields all that decides what a model's inputs and outputs mean, the most general first."""
    builder, schema = model.builder, model.builder.schema(model.task)
    yield (
        "they do not read the same fields in the same way. Choose runs of one kind of task.",
        ([(n, type(f)) for n, f in schema.fields.items()], schema.teacher_forced),
    )
    task = builder.config.task(model.task)
    yield "only one of them retrieves.", task.remembers_examples
    if not schema.is_padded:
        yield "their graphs differ in language, width or labels. Give both the same.", task
    vocabularies = builder.vocabularies.of_task(model.task)
    for name, vocabulary in vocabularies.items():
        if isinstance(vocabulary, Tokenizer):
            fix = (
                "Train them on the same data with the same tokenizer, or give both one vocabulary."
            )
            yield f"their vocabularies for {name} differ. {fix}", vocabulary.identity
        else:
            kind = "sizes" if name in schema.inputs else "classes"
            yield f"their {kind} for {name} differ. Train them on the same.", vocabulary.fingerprint
    if isinstance(schema.target, ValueField):
        fix = "Give both the same objective.offset and objective.scale."
        yield f"they standardise the value differently. {fix}", schema.target.identity
    yield (
        "their published models have different numbers of positions. Choose runs of one model.",
        builder.pretrained and builder.pretrained.architecture.positions,
    )
