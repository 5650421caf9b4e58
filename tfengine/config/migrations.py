"""Stored configs of earlier formats, given the options that keep their behaviour."""

import copy
from typing import Any

from tfengine.config.schema import task_sections
from tfengine.storage.records import Record

_NOT_FILES = {"dataset", "given", "stream", "fraction", "examples"}


def stored_config_data(record: Record) -> dict[str, Any]:
    """The config in a checkpoint's state or in `metadata.json`, in today's format."""
    data = copy.deepcopy(record["config"])
    if record["format_version"] < 2:
        _from_format_1(data)
    return data


def _from_format_1(data: dict[str, Any]) -> None:
    optimizer = data["optimizer"]
    optimizer |= {"weight_decay_on": "all", "scale_updates": False}
    if optimizer["type"] == "muon":
        optimizer |= {"adam_weight_decay": optimizer["weight_decay"], "block_size": None}
    data["eval"]["loss_breaks_ties"] = False
    data["train"]["allow_padding_leak"] = True
    for task in task_sections(data).values():
        if task["objective"]["type"] == "squared_error":
            task["objective"] |= {"offset": 0.0, "scale": 1.0}
        section = task["data"]
        tokenizers = [section["tokenizer"], *(section["tokenizers"] or {}).values()]
        for tokenizer in filter(None, tokenizers):
            tokenizer["normalize"] = False
        dev = section["dev"] or {}
        named = [each for each in dev.values() if isinstance(each, dict)]
        for split in [section["train"], *(named or [dev])]:
            if split and _NOT_FILES.isdisjoint(split):
                split["as_written"] = True
        if not named and dev.keys() & {"fraction", "examples"}:
            dev["grouped"] = False
