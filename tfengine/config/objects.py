"""Python objects in a config: functions, examples and tables in memory, and Datasets."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfengine.config.overrides import Keys
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.core.imports import import_path_of
from tfengine.data.examples import Examples
from tfengine.data.readers.frames import frame_examples, is_frame
from tfengine.data.readers.in_memory import FEATURES, examples_from
from tfengine.data.readers.label_sets import LABELS
from tfengine.data.readers.options import has_label_sets
from tfengine.data.readers.tf_datasets import OpenedDataset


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
            return self._dataset(value, keys)
        if isinstance(value, Mapping) and isinstance(value.get("stream"), tf.data.Dataset):
            opened = OpenedDataset(value["stream"], value.get("fields"), ".".join(keys))
            return self.plain(self._stream(opened, value), keys)
        # A DatasetDict is a mapping, which as `dev` names several dev sets.
        if is_split and is_frame(value) and not (keys[-1] == "dev" and isinstance(value, Mapping)):
            return self._kept(frame_examples(value, {}, ".".join(keys)))
        if is_split and isinstance(value, Mapping) and is_frame(value.get("file")):
            options = {name: option for name, option in value.items() if name != "file"}
            return self._kept(frame_examples(value["file"], options, ".".join(keys)))
        if isinstance(value, Mapping):
            return {k: self.plain(v, (*keys, k)) for k, v in value.items()}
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

    def _dataset(self, dataset: tf.data.Dataset, keys: Keys) -> Any:
        """Holds a Dataset of examples in memory if it fits, and makes a stream of any other."""
        key, is_train = ".".join(keys), keys[-2:] == ("data", "train")
        opened = OpenedDataset(dataset, None, key)
        if opened.holds_batches(may_be_stream=is_train):
            if is_train:
                return self.plain(self._stream(opened, {}), keys)
            raise UsageError(f"{key} yields batches. Pass its examples, before they are batched.")
        if opened.is_endless and not is_train:
            raise UsageError(f"{key} never ends. Remove .repeat(), or add .take(1000).")
        if opened.read_examples():
            return self._given(opened.head, key)
        count, fix = len(opened.head), "If it ends and fits in memory, pass list(dataset)."
        if not is_train:
            raise UsageError(f"{key} has over {count:,} examples. Add .take({count}). {fix}")
        if not opened.is_endless:
            log.warning(f"{key} has over {count:,} examples, so an epoch is that many. {fix}")
        return self.plain(self._stream(opened, {"examples_per_epoch": count}), keys)

    def _stream(self, opened: OpenedDataset, section: Mapping[str, Any]) -> dict[str, Any]:
        first, stream = opened.head[0], {"fields": opened.fields, **section}
        is_stated = stream.get("examples_per_epoch") or stream.get("batches_per_epoch")
        if not (is_stated or opened.holds_batches(may_be_stream=True)):
            opened.read_examples()
            stream["examples_per_epoch"] = len(opened.head)
        is_batched = not stream.get("examples_per_epoch")
        self.has_token_lists |= _streams_tokens(opened.fields, first, is_batched)
        # A lambda's name tells other processes that they cannot import it.
        return stream | {"stream": lambda: opened.elements()}

    def _given(self, rows: list[Any], key: str) -> Any:
        if not rows or not isinstance(rows[0], Mapping):
            return rows  # for validation to refuse
        examples = examples_from(rows, key)
        others = (FEATURES, LABELS) if has_label_sets(rows[0]) else (FEATURES,)
        self.has_token_lists |= any(
            name not in others and np.ndim(value) > 0 for name, value in rows[0].items()
        )
        return self._kept(examples)

    def _kept(self, examples: Examples) -> dict[str, Any]:
        self.examples[examples.fingerprint] = examples
        return {"given": examples.fingerprint, "fields": list(examples.texts)}


def _streams_tokens(fields: Collection[str], element: Mapping[str, Any], is_batched: bool) -> bool:
    target = LABELS if has_label_sets(fields) else "label"
    return any(
        len(getattr(value, "shape", ())) > is_batched and not _is_signal_or_mask(value)
        for name, value in element.items()
        if name in fields and name != target
    )


def _is_signal_or_mask(value: Any) -> bool:
    dtype = tf.as_dtype(value.dtype)
    return dtype.is_floating or dtype.is_bool
