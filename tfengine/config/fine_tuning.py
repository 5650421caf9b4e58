"""The defaults of a run that starts from a published model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tfengine.config.schema import Config, task_sections
from tfengine.core.errors import UsageError
from tfengine.core.spec import Template
from tfengine.data.batching.sampler import BATCH_LIMITS
from tfengine.data.options import DataOptions
from tfengine.models.pretrained.architecture import Architecture
from tfengine.tasks.task import Task

_USUAL_LENGTH = 512
_LONGEST_SEPARATOR = 32
_LORA_GAIN, _SLOWEST, _FASTEST = 10, 1e-5, 1e-3
_NEW_HEAD_GAIN = 10.0


class Published(NamedTuple):
    """What a config has to know of its published model."""

    architecture: Architecture
    template: Template


def with_fine_tuning_defaults(
    written: dict[str, Any], config: Config, published: Published | None
) -> dict[str, Any]:
    """Returns `written` with the defaults that differ from those of training from nothing.

    `config` is `written` after validation. Until the model has been read, some stay open.
    """
    data = dict(written)
    if config.tasks:
        data["tasks"] = {name: dict(task) for name, task in written["tasks"].items()}
    for name, sections in task_sections(data).items():
        _fill_task(sections, config, name, published)
    optimizer = _section(written.get("optimizer"), "type")
    if optimizer.setdefault("type", "adam") in ("adam", "adamw", "muon"):
        optimizer = {"beta_2": 0.999, "epsilon": 1e-8} | optimizer
        if published:
            optimizer.setdefault("learning_rate", _learning_rate(config, published.architecture))
    model = dict(written["model"])
    if model.get("head_rate_scale") is None:
        model["head_rate_scale"] = 1.0 if config.model.lora else _NEW_HEAD_GAIN
    return data | {"optimizer": optimizer, "model": model}


def check_fits(config: Config, published: Published) -> None:
    """Refuses sizes and lengths that contradict the model."""
    architecture, name = published.architecture, config.model.pretrained.name
    sizes = architecture.encoder or architecture.decoder
    for key in ("layers", "width", "feed_forward", "heads"):
        stated, actual = getattr(config.model, key, None), getattr(sizes, key, architecture.width)
        if stated not in (None, actual):
            raise UsageError(f"model.{key} is {stated}, but {name} has {actual}. Remove the key.")
    if "gate" in (getattr(config.model.lora, "targets", None) or ()) and not architecture.gated:
        raise UsageError(f"model.lora.targets: {name} has no gate. Remove that target.")
    for task, options in config.all_tasks.items():
        key = "window" if options.data.window else "max_length"
        most = longest_field(config.task(task), published)
        if most is not None and getattr(options.data, key) > most:
            raise UsageError(
                f"{config.prefix(task)}data.{key} is {getattr(options.data, key)}, but {name} "
                f"has positions for at most {most} tokens in a field. Lower it."
            )


def longest_field(task: Task, published: Published, alone: bool = False) -> int | None:
    """The most tokens that each field may have, if the model limits them.

    A prompt that comes `alone`, without its target, may take that one's positions too.
    """
    architecture, template = published
    if architecture.positions is None:
        return None
    if architecture.encoder is None:
        if len(task.fields) == 1:
            return architecture.positions - 1
        shared = architecture.positions - min(_LONGEST_SEPARATOR, architecture.positions // 4)
        return shared if alone else shared // 2
    if "text_pair" in task.inputs:
        return (
            architecture.positions
            - template.markers
            - len(template.pair_before + template.pair_after)
        ) // 2
    return architecture.positions - template.markers


def _fill_task(
    sections: dict[str, Any], config: Config, name: str, published: Published | None
) -> None:
    task, options = config.task(name), config.all_tasks[name]
    data = sections["data"] = dict(sections["data"])
    if not (options.data.tokenizer or options.data.tokenizers):
        data["tokenizer"] = "pretrained"
    if published and "max_length" not in data and not options.data.window:
        data["max_length"] = min(_USUAL_LENGTH, longest_field(task, published) or _USUAL_LENGTH)
    batching = _section(sections.get("batching"), "")
    if all(batching.get(key) is None for key in BATCH_LIMITS):
        sections["batching"] = batching | _limits(task, options.data, data.get("max_length", 0))
    objective = _section(sections.get("objective"), "type")
    kind = options.objective.type if options.objective else task.objectives[0]
    if kind == "likelihood" and task.target_kind != "labels":
        sections["objective"] = {"label_smoothing": 0} | objective


def _limits(task: Task, data: DataOptions, max_length: int) -> dict[str, int]:
    """Long texts come in smaller batches, so that the memory suffices."""
    writes = task.target_kind == "text" and "likelihood" in task.objectives
    budget = 2048 if writes else 4096
    if data.window:
        return {"max_tokens": max(budget, data.window)}
    return {"size": 32, "max_tokens": max(budget, 2 * max_length)}


def _learning_rate(config: Config, architecture: Architecture) -> float:
    """It follows the rates that are usual for these models, which fall as the models grow."""
    rate = max(5e-5 * (768 / architecture.width) ** 2, _SLOWEST)
    if architecture.model_type == "t5":  # Its weights are much larger than the others'.
        rate *= 3
    elif architecture.encoder:
        rate *= min(1, 12 / architecture.encoder.layers)
    if config.model.type == "retriever":
        rate /= 2
    return float(f"{min(rate * (_LORA_GAIN if config.model.lora else 1), _FASTEST):.1g}")


def _section(written: Any, short_for: str) -> dict[str, Any]:
    return (
        dict(written) if isinstance(written, Mapping) else {short_for: written} if written else {}
    )
