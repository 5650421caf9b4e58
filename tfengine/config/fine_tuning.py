"""The defaults of a run that starts from a published model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tfengine.config.schema import Config, task_sections
from tfengine.core.errors import UsageError
from tfengine.core.spec import Template
from tfengine.data.batching.sampler import BATCH_LIMITS
from tfengine.data.lengths import MaxLength, as_written, highest, key_of, limit_of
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
        _check_lengths(config.task(task), options.data, published, config.prefix(task), name)


def _check_lengths(
    task: Task, data: DataOptions, published: Published, prefix: str, model: str
) -> None:
    limits = data.window or data.max_length
    if (most := longest_field(task, published, limits)) is None:
        return
    room, sharing = _room(task, published)
    for field in task.limited_fields:
        if (limit := limit_of(limits, field)) <= limit_of(most, field):
            continue
        if field in sharing and not isinstance(limits, int):
            raise UsageError(
                f"{prefix}data.max_length is {as_written(limits)}, but {model} has positions for "
                f"at most {room} tokens in {' and '.join(sharing)} together. Lower one of them."
            )
        key = "window" if data.window else key_of(limits, field)
        raise UsageError(
            f"{prefix}data.{key} is {limit}, but {model} has positions for at most "
            f"{limit_of(most, field)} tokens in a field. Lower it."
        )


def longest_field(
    task: Task, published: Published, limits: MaxLength, alone: bool = False
) -> MaxLength | None:
    """The most tokens that each field may have, if the model limits them.

    Two fields that are read as one sequence each get their own limit, and half of what is left.
    A prompt that comes `alone`, without its target, may take that one's positions too.
    """
    room, sharing = _room(task, published)
    if room is None or not sharing or (alone and task.target in sharing):
        return room
    if isinstance(limits, int):
        return room // 2
    spare = room - sum(limit_of(limits, field) for field in sharing)
    shares = {field: limit_of(limits, field) + spare // 2 for field in sharing}
    return dict.fromkeys(task.limited_fields, room // 2) | shares


def _room(task: Task, published: Published) -> tuple[int | None, tuple[str, ...]]:
    """Counts the tokens that fit in a sequence, and names the two fields that share it, if any."""
    positions, template = published.architecture.positions, published.template
    if positions is None:
        return None, ()
    if published.architecture.encoder is None:
        if len(task.fields) == 1:
            return positions - 1, ()
        return positions - min(_LONGEST_SEPARATOR, positions // 4), task.fields
    if "text_pair" in task.inputs:
        markers = template.markers + len(template.pair_before + template.pair_after)
        return positions - markers, ("text", "text_pair")
    return positions - template.markers, ()


def _max_length(task: Task, published: Published, stated: MaxLength | None) -> MaxLength:
    """Fills in what is not stated. Of two fields in a sequence, one gets what the other leaves."""
    room, sharing = _room(task, published)
    usual = min(_USUAL_LENGTH, room // (len(sharing) or 1)) if room else _USUAL_LENGTH
    if not isinstance(stated, Mapping):
        return stated or usual
    limits = dict.fromkeys(task.limited_fields, usual)
    if room and (taken := sum(stated.get(field, 0) for field in sharing)):
        limits |= dict.fromkeys(sharing, min(_USUAL_LENGTH, max(1, room - taken)))
    return limits | dict(stated)


def _fill_task(
    sections: dict[str, Any], config: Config, name: str, published: Published | None
) -> None:
    task, options = config.task(name), config.all_tasks[name]
    data = sections["data"] = dict(sections["data"])
    if not (options.data.tokenizer or options.data.tokenizers):
        data["tokenizer"] = "pretrained"
    if published and not options.data.window:
        stated = options.data.max_length if "max_length" in data else None
        data["max_length"] = _max_length(task, published, stated)
    batching = _section(sections.get("batching"), "")
    if all(batching.get(key) is None for key in BATCH_LIMITS):
        longest = highest(data["max_length"]) if published and not options.data.window else 0
        sections["batching"] = batching | _limits(task, options.data, longest)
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
