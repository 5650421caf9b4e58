"""Python objects in a config: functions, examples and tables in memory, and Datasets."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfengine.config.overrides import Keys
from tfengine.core.imports import import_path_of
from tfengine.data.examples import Examples
from tfengine.data.readers.frames import frame_examples, is_frame
from tfengine.data.readers.in_memory import FEATURES, examples_from
from tfengine.data.readers.label_sets import LABELS


class Objects:
    """Replaces each with plain data that stands for it, so that the config can be stored."""

    def __init__(self) -> None:
        self.examples: dict[str, Examples] = {}  # by fingerprint
        self.has_functions = False
        self.has_token_lists = False

    def plain(self, value: Any, keys: Keys = ()) -> Any:
        is_split = keys[-2:] in (("data", "train"), ("data", "dev")) or keys[-3:-1] == (
            "data",
            "dev",
        )
        if is_split and isinstance(value, tf.data.Dataset):
            return self.plain({"stream": value}, keys)
        # A DatasetDict is a mapping, which as `dev` names several dev sets.
        if is_split and is_frame(value) and not (keys[-1] == "dev" and isinstance(value, Mapping)):
            return self._kept(frame_examples(value, {}, ".".join(keys)))
        if is_split and isinstance(value, Mapping) and is_frame(value.get("file")):
            options = {name: option for name, option in value.items() if name != "file"}
            return self._kept(frame_examples(value["file"], options, ".".join(keys)))
        if isinstance(value, Mapping):
            self.has_token_lists |= _streams_tokens(value.get("stream"))
            return {k: self.plain(v, (*keys, k)) for k, v in _with_stream_fields(value).items()}
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.generic):
            return value.item()
        if is_split and isinstance(value, Iterable) and not isinstance(value, str):
            return self._given(list(value), ".".join(keys))
        if callable(value):
            self.has_functions = True
            return import_path_of(value)
        if isinstance(value, list | tuple):
            return [self.plain(each, (*keys, "")) for each in value]
        return value

    def _given(self, rows: list[Any], key: str) -> Any:
        if not rows or not isinstance(rows[0], Mapping):
            return rows  # for validation to refuse
        examples = examples_from(rows, key)
        self.has_token_lists |= any(
            name not in (FEATURES, LABELS) and np.ndim(value) > 0 for name, value in rows[0].items()
        )
        return self._kept(examples)

    def _kept(self, examples: Examples) -> dict[str, Any]:
        self.examples[examples.fingerprint] = examples
        return {"given": examples.fingerprint, "fields": list(examples.texts)}


def _streams_tokens(dataset: Any) -> bool:
    specs = dataset.element_spec if isinstance(dataset, tf.data.Dataset) else None
    return isinstance(specs, Mapping) and any(
        (spec.shape.rank or 0) > 1 and not spec.dtype.is_floating and spec.dtype != tf.bool
        for name, spec in specs.items()
        if name not in ("label", LABELS)
    )


def _with_stream_fields(section: Mapping[str, Any]) -> Mapping[str, Any]:
    dataset = section.get("stream")
    if not isinstance(dataset, tf.data.Dataset):
        return section
    names = dataset.element_spec if isinstance(dataset.element_spec, Mapping) else ()
    fields = [name for name in names if not name.endswith("_mask")]
    return {"fields": fields, **section, "stream": lambda: dataset}
