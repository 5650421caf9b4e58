"""Defaults and rules that span several sections."""

from collections.abc import Collection, Mapping
from typing import Any

from tfengine.config.errors import nearest
from tfengine.config.schema import Config, task_sections
from tfengine.core.errors import UsageError
from tfengine.data.batching.sampler import BATCH_LIMITS
from tfengine.data.lengths import limit_of
from tfengine.data.options import DEFAULT_MAX_LENGTH
from tfengine.data.readers.options import SplitOptions
from tfengine.data.schema import ID, WEIGHT
from tfengine.tasks.families import default_optimizer, defaults_for
from tfengine.tasks.task import Task, TaskSettings
from tfengine.tasks.validation import check_settings
from tfengine.training.schedules import Plateau


def with_optimizer_type(written: dict[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """The family chooses the type, which must be known before the section's keys are checked."""
    stated = written.get("optimizer", {})
    if not isinstance(stated, dict) or "type" in stated:
        return written
    if earlier:
        return written | {"optimizer": stated | {"type": earlier["optimizer"]["type"]}}
    config = Config.model_validate({key: written[key] for key in written if key != "optimizer"})
    return written | {"optimizer": stated | {"type": default_optimizer(config.model)}}


def completed(config: Config, written: dict[str, Any]) -> Config:
    """Checks the whole, and fills in every default that needs no data.

    `written` is the config without defaults.
    """
    for name in config.all_tasks:
        _check_fields(config, name)
    _check_regimen(config)
    _check_dev_data(config)

    data = config.as_data()
    first = config.task(config.first_task)
    data["eval"]["metrics"] = data["eval"]["metrics"] or list(first.default_metrics)
    # The most restricted kind of task chooses, since the tasks share a vocabulary.
    tokenizer = min((config.task(name).tokenizers for name in config.all_tasks), key=len)[0]
    for name, sections in task_sections(data).items():
        task = config.task(name)
        stated = task_sections(written)[name]
        sections["objective"] = sections.get("objective") or {"type": task.objectives[0]}
        defaults = defaults_for(config.all_tasks[name].head or config.model, task)
        _fill(sections, stated, defaults, "data")
        _fill_max_length(sections["data"], task, defaults, config.prefix(name))
        if sections["objective"]["type"] == task.objectives[0]:
            _fill(sections, stated, task.defaults, "objective")
        sections["batching"] = sections.get("batching") or {}
        _fill_batching(sections["batching"], _keys(stated.get("batching")), defaults)
        if sections["data"]["train"].get("fields") == []:
            sections["data"]["train"]["fields"] = list(task.fields)
        too_long = task.default_too_long if task.can_truncate else "drop"
        sections["data"]["too_long"] = sections["data"]["too_long"] or too_long
        if type(task) is not type(first):
            sections["metrics"] = sections["metrics"] or list(task.default_metrics)
        if not (sections["data"]["tokenizer"] or sections["data"]["tokenizers"]):
            sections["data"]["tokenizers"] = first.defaults.get("tokenizers")
        if task.text_fields and not sections["data"]["tokenizers"]:
            sections["data"]["tokenizer"] = sections["data"]["tokenizer"] or tokenizer
        lowercases = all(config.task(each).default_lowercase for each in config.all_tasks)
        if lowercases and not config.pretrained:
            _lowercase(sections["data"], stated["data"])
    if "method" not in _keys(written.get("decode")):
        data["decode"]["method"] = first.decode_methods[0]
    for section in ("decode", "eval"):
        _fill(data, written, first.defaults, section)
    if config.tasks:
        data.setdefault("regimen", {})
    if config.eval.at_start is None:
        data["eval"]["at_start"] = config.init_from is not None
    own_limits = all(each.max_steps or each.max_epochs for each in config.all_tasks.values())
    if own_limits and "max_steps" not in _keys(written.get("train")):
        data["train"]["max_steps"] = None
    _share_tokenizers(config, data)
    config = Config.model_validate(data)
    for name in config.all_tasks:
        _check_fit(config, name)
    return config


def _fill(
    data: dict[str, Any], written: dict[str, Any], defaults: Mapping[str, Any], section: str
) -> None:
    stated = _keys(written.get(section))
    data[section] |= {k: v for k, v in defaults.get(section, {}).items() if k not in stated}


def _fill_batching(batching: dict[str, Any], stated: set[str], defaults: Mapping[str, Any]) -> None:
    """One stated limit takes the place of every default limit."""
    if "batching" not in defaults:
        return
    kept = stated if stated.isdisjoint(BATCH_LIMITS) else stated | set(BATCH_LIMITS)
    usual = dict.fromkeys(BATCH_LIMITS) | defaults["batching"]
    batching |= {key: value for key, value in usual.items() if key not in kept}


def _fill_max_length(
    data: dict[str, Any], task: Task, defaults: Mapping[str, Any], prefix: str
) -> None:
    """A field that a mapping leaves out keeps its default."""
    stated, fields, key = data["max_length"], task.limited_fields, f"{prefix}data.max_length"
    if not isinstance(stated, dict):
        return
    for name in stated:
        if name == task.target and name not in fields:
            raise UsageError(
                f"{key}.{name}: this field has no limit of its own. Set that of "
                f"{' or '.join(fields)}."
            )
        if name not in fields:
            raise UsageError(f"{key}.{name}: this model has no such field; {nearest(name, fields)}")
    default = defaults.get("data", {}).get("max_length", DEFAULT_MAX_LENGTH)
    data["max_length"] = {name: stated.get(name, limit_of(default, name)) for name in fields}


def _lowercase(data: dict[str, Any], stated: Mapping[str, Any]) -> None:
    """A supplied vocabulary is left alone, since it may hold a word only with its capitals."""
    written = {"tokenizer": stated.get("tokenizer"), **(stated.get("tokenizers") or {})}
    section = data["tokenizers"] or data
    for name in data["tokenizers"] or ["tokenizer"]:
        tokenizer = {"type": section[name]} if isinstance(section[name], str) else section[name]
        if (
            tokenizer
            and not tokenizer.get("vocabulary")
            and "lowercase" not in _keys(written.get(name))
        ):
            section[name] = tokenizer | {"lowercase": True}


def _keys(section: Any) -> set[str]:
    return set(section) if isinstance(section, dict) else set()


def _check_fit(config: Config, name: str) -> None:
    options, key, task = config.all_tasks[name], config.prefix(name), config.task(name)
    own = (options.data, options.batching, config.objective_of(name))
    check_settings(task, TaskSettings(key, config.model, *own, config.decode, config.train))
    if getattr(options.head, "pretrained", None):
        raise UsageError(
            f"{key}head.pretrained: a head shares the model's encoder. Remove the key."
        )
    if options.head is None and task != config.task(config.first_task):
        raise UsageError(
            f"{key}data.train has other fields than the first task, whose model it would share. "
            f"Give it the same fields, or a {key}head."
        )


def _share_tokenizers(config: Config, data: dict[str, Any]) -> None:
    """A task that names no tokenizer takes those of the first that does."""
    stating = [n for n, t in config.all_tasks.items() if t.data.tokenizer or t.data.tokenizers]
    if not stating:
        return
    sections = task_sections(data)
    for task in sections.keys() - stating:
        stated, own = sections[stating[0]]["data"], sections[task]["data"]
        fields = config.task(task).text_fields
        if fields and stated["tokenizers"]:
            first = stated["tokenizers"][config.task(stating[0]).text_fields[0]]
            own["tokenizers"] = {name: stated["tokenizers"].get(name, first) for name in fields}
        else:
            own["tokenizers"] = None
        own["tokenizer"] = stated["tokenizer"] if fields else None


def _check_fields(config: Config, task_name: str) -> None:
    data, task, key = (
        config.all_tasks[task_name].data,
        config.task(task_name),
        config.prefix(task_name),
    )
    splits = {"dev" + (f".{name}" if name else ""): s for name, s in data.dev_splits().items()}
    for name, split in {"train": data.train, **splits}.items():
        fields = [field for field in split.fields or task.fields if field not in (WEIGHT, ID)]
        _check_names(f"{key}data.{name}", fields, task.fields, task.needed_fields)
    if data.tokenizers:
        _check_names(f"{key}data.tokenizers", data.tokenizers, *[task.text_fields] * 2)


def _check_names(
    key: str, given: Collection[str], wanted: Collection[str], needed: Collection[str]
) -> None:
    for name in given:
        if name not in wanted:
            options = [*SplitOptions.model_fields, "fraction", WEIGHT]
            close = nearest(name, [*wanted, *options])
            hint = close if close.endswith("?") else f"this model reads {', '.join(wanted)}."
            if (name, *wanted) == ("label", "tree"):
                hint = "for trees without labels of their own, set data.node_labels to false."
            raise UsageError(f"{key}.{name}: unknown key; {hint}")
    for name in needed:
        if name not in given:
            raise UsageError(f"{key}.{name} is missing; this model reads {', '.join(wanted)}.")


def _check_regimen(config: Config) -> None:
    tasks = config.all_tasks
    if tasks[config.first_task].head is not None:
        raise UsageError(
            f"tasks.{config.first_task}.head: the first task trains `model` itself, and heads go "
            "on its encoder. Remove this one, or reorder the tasks."
        )
    for name, task in tasks.items():
        if (task.max_steps or task.max_epochs) and not config.is_serial:
            raise UsageError(
                f"tasks.{name} has limits of its own, which need regimen.type: serial. Otherwise "
                "set train.max_steps or train.max_epochs."
            )
    if config.regimen is None or config.regimen.weights is None:
        return
    weights = config.regimen.weights
    if config.regimen.type != "alternating":
        raise UsageError(
            "regimen.weights are the chances of a draw, which need regimen.type: alternating. To "
            "weigh a task's loss, set tasks.NAME.weight."
        )
    if len(weights) != len(tasks) or (isinstance(weights, dict) and weights.keys() != tasks.keys()):
        raise UsageError(f"regimen.weights needs one weight for each of {', '.join(tasks)}.")
    if not (weights[config.first_task] if isinstance(weights, dict) else weights[0]):
        raise UsageError("regimen.weights: the first task governs the run, so give it a weight.")


def _check_dev_data(config: Config) -> None:
    tasks = config.all_tasks
    with_dev = [name for name, task in tasks.items() if task.data.dev is not None]
    if config.first_task in with_dev or (with_dev and config.is_serial):
        return
    key = f"{config.prefix(config.first_task)}data.dev"
    if with_dev:
        raise UsageError(
            f"The first task's dev scores govern a run, and only {with_dev[0]} has dev data. Set "
            f"{key}, or put {with_dev[0]} first."
        )
    needing = {
        "schedule.patience": isinstance(config.schedule, Plateau) and config.schedule.patience,
        "train.stop_after_misses": config.train.stop_after_misses,
        "eval.combine": config.eval.combine,
    }
    for option, is_set in needing.items():
        if is_set:
            raise UsageError(f"{option} acts on dev scores. Set {key}, such as {{fraction: 0.05}}.")
