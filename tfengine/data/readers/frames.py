"""Reads a pandas DataFrame or a Hugging Face data set as a table. Neither library is imported."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.examples import Examples
from tfengine.data.readers.label_sets import LABELS, with_label_sets
from tfengine.data.readers.names import excerpt, matching_positions
from tfengine.data.readers.options import Column, SplitOptions, has_label_sets, separator_of_labels
from tfengine.data.readers.rows import Row
from tfengine.data.readers.split import tidied
from tfengine.data.readers.typed import plain
from tfengine.data.readers.typed_tables import TypedTable

_USUAL_INPUTS = ("text", "text_pair", "source", "tree", "features")
_USUAL_TARGETS = ("label", LABELS, "tags", "target", "value")
_OPTIONS = ("as_written", "label_separator")
_ROWS_AT_ONCE = 1000


class TableExamples(Examples):
    """Examples in memory whose labels are checked as those of a file are."""


def is_frame(value: Any) -> bool:
    return _is_a(value, "pandas", "DataFrame") or _is_a(
        value, "datasets", "Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict"
    )


def frame_examples(frame: Any, options: Mapping[str, Any], key: str) -> Examples:
    """Reads the columns that `options` name for the fields, or else those named like fields."""
    if isinstance(frame, Mapping):
        raise UsageError(
            f"{key} is a DatasetDict of {', '.join(map(str, frame))}. Pass one of its splits."
        )
    columns = {name: column for name, column in options.items() if name not in _OPTIONS}
    for name in columns:
        if name in SplitOptions.model_fields:
            raise UsageError(f"{key}.{name} is for a file, and this table is in memory. Remove it.")
    source = _source_of(frame)
    columns = columns or _own_columns(source.names, key)
    split = SplitOptions.model_construct(
        file=key,
        as_written=options.get("as_written"),
        label_separator=_label_separator(options, key),
    ).model_copy(update=columns)
    rows = _rows(source, split, columns, key)
    if not split.as_written:
        rows = tidied(rows, dict.fromkeys(columns, key), key, has_numbers=True)
    if has_label_sets(columns):
        rows = with_label_sets(rows, list(columns).index(LABELS), key, split, key)
    read = Examples.of(rows, dict.fromkeys(columns, key))
    if not len(read):
        raise UsageError(f"{key} is empty. Pass a table that has rows and columns.")
    return read if split.as_written else TableExamples(read.texts, read.lines, read.origins)


def frame_inputs(
    frame: Any, fields: Sequence[str], training: SplitOptions | None, origin: str, label_sets: bool
) -> Iterator[Row]:
    """Reads a model's `fields` from the columns that training named, or else from their own."""
    trained = training.fields if training and training.file else {}
    names = {field: name for field, name in trained.items() if isinstance(name, str)}
    as_written = training.as_written if training else None
    split = SplitOptions.model_construct(file=origin, as_written=as_written)
    columns = {field: names.get(field, field) for field in fields}
    if not label_sets:
        return _rows(_source_of(frame), split, columns)
    rows = _rows(_source_of(frame), split.model_copy(update=columns), columns)
    return with_label_sets(rows, fields.index(LABELS), origin, training, key=None)


def as_records(inputs: Iterable[Any]) -> Iterable[Any]:
    """Gives a DataFrame's rows as dicts, since it iterates over its names. Others are unchanged."""
    if not _is_a(inputs, "pandas", "DataFrame"):
        return inputs
    source = _DataFrame(inputs)
    rows = source.records(source.names)
    return (dict(zip(source.names, map(plain, row), strict=True)) for row in rows)


def _source_of(frame: Any) -> "_DataFrame | _Dataset":
    return _DataFrame(frame) if _is_a(frame, "pandas", "DataFrame") else _Dataset(frame)


def _rows(
    source: "_DataFrame | _Dataset",
    split: SplitOptions,
    columns: Mapping[str, Column],
    key: str | None = None,
) -> Iterator[Row]:
    table = TypedTable(source.names, source.features, split, columns, key)
    for row in table.rows(source.records(table.wanted)):
        yield Row(row.line, tuple(text.encode(errors="replace").decode() for text in row.texts))


def _label_separator(options: Mapping[str, Any], key: str) -> str | None:
    try:
        return separator_of_labels(options.get("label_separator"))
    except ValueError as error:
        raise UsageError(f"{key}.label_separator: {error}.") from None


def _is_a(value: Any, library: str, *names: str) -> bool:
    module = sys.modules.get(library)
    return isinstance(value, tuple(getattr(module, n) for n in names if hasattr(module, n)))


def _own_columns(names: Sequence[str], key: str) -> dict[str, Column]:
    """Takes every column for a field, unless some are named like an input and a target."""
    usual = (*_USUAL_INPUTS, *_USUAL_TARGETS, "weight")
    found = {field: names[at[0]] for field in usual if (at := matching_positions(field, names))}
    others = [name for name in names if name not in found.values()]
    is_complete = found.keys() & _USUAL_INPUTS and found.keys() & _USUAL_TARGETS
    if others:
        log.info(
            f"{key}: {'leaving out' if is_complete else 'taking for fields'} "
            f"{', '.join(map(excerpt, others[:12]))}. To choose the columns, pass the table as "
            "`file`, beside a column for each field."
        )
    return dict(found) if is_complete else {**found, **{name: name for name in others}}


class _DataFrame:
    def __init__(self, frame: Any) -> None:
        self._columns = [frame.iloc[:, at] for at in range(frame.shape[1])]
        self.names = [str(name) for name in frame.columns]
        self.features: dict[str, Any] = {}
        for level, name in enumerate(frame.index.names):
            if name is not None and str(name) not in self.names:
                self._columns.append(frame.index.get_level_values(level))
                self.names.append(str(name))

    def records(self, names: Sequence[str]) -> Iterable[Sequence[Any]]:
        return zip(*(self._values(self.names.index(name)) for name in names), strict=True)

    def _values(self, position: int) -> Iterator[Any]:
        column = self._columns[position]
        pairs = zip(column.array, column.isna(), strict=True)
        return (None if is_missing else value for value, is_missing in pairs)


class _Dataset:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._rows: Iterable[Mapping[str, Any]] | None = None
        self.features = dataset.features.to_dict() if dataset.features else {}
        self.names = list(self.features)
        # A stream, or a data set with a transform, shows its columns only in its rows.
        if not _is_a(dataset, "datasets", "Dataset") or dataset.format["type"] == "custom":
            rows = iter(dataset)
            first: Mapping[str, Any] = next(rows, {})
            self._rows, self.names = chain([first] if first else [], rows), list(first)

    def records(self, names: Sequence[str]) -> Iterator[Sequence[Any]]:
        from tfengine.data.readers.record_batches import values_of

        if self._rows is not None:
            yield from ([row.get(name) for name in names] for row in self._rows)
            return
        for batch in self._dataset.with_format("arrow", columns=list(names)).iter(_ROWS_AT_ONCE):
            yield from zip(*(values_of(batch[name]) for name in names), strict=True)
