"""Makes rows of a table whose columns have names and types, as Parquet and a DataFrame do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tfengine.core.errors import UsageError
from tfengine.data.readers.class_names import namer_for
from tfengine.data.readers.delimited import without_absent_targets
from tfengine.data.readers.names import matching_positions, suggest
from tfengine.data.readers.options import Column, SplitOptions, or_set
from tfengine.data.readers.rows import TableRow
from tfengine.data.readers.typed import RecordError, plain, row_of

_FIELDS_OF_NUMBERS = ("value", "weight", "features")


class TypedTable:
    """Finds each field's column among `names`. `features` are those of a Hugging Face data set.

    Without a `key`, the table is one to predict from, and `training` is how training read its own.
    """

    def __init__(
        self,
        names: Sequence[str],
        features: Mapping[str, Any],
        split: SplitOptions,
        columns: Mapping[str, Column],
        key: str | None,
        training: SplitOptions | None = None,
        whole_rows: bool = False,
    ) -> None:
        self._names = names
        self._split = split
        self._key = key
        if key is None:
            columns = self._input_columns(columns, training)
        found = {field: self._find(field, column) for field, column in columns.items()}
        self._columns = {field: name + inner for field, (name, inner) in found.items()}
        used = (name for name, _ in found.values())
        self.wanted = list(dict.fromkeys(names if whole_rows else used))  # the columns to read
        numeric = {name for field, (name, _) in found.items() if field in _FIELDS_OF_NUMBERS}
        self._namers = {
            name: namer
            for name in self.wanted
            if name not in numeric and (namer := namer_for(features.get(name)))
        }

    def rows(self, records: Iterable[Sequence[Any]]) -> Iterator[TableRow]:
        """Numbers the records from 1. Each has a value for each of the `wanted` columns."""
        for number, values in enumerate(records, start=1):
            cells = dict(zip(self.wanted, map(plain, values), strict=True))
            try:
                for name, namer in self._namers.items():
                    cells[name] = namer(cells[name])
            except RecordError as error:
                raise UsageError(f"{self._split.file}:{number}: {error}") from None
            yield row_of(number, cells, self._split, self._columns, self._key)

    def _input_columns(
        self, columns: Mapping[str, Column], training: SplitOptions | None
    ) -> Mapping[str, Column]:
        """Tries the names in training, then the fields' own, and then the positions in training."""
        for names in (columns, {field: field for field in columns}):
            if all(isinstance(name, str) and self._matches(name)[0] for name in names.values()):
                return names
        inputs = [column for column in columns.values() if isinstance(column, int)]
        if training is None or len(inputs) < len(columns):
            return columns
        every = {column for column in training.fields.values() if isinstance(column, int)}
        moved = without_absent_targets(inputs, every, training.fields.get("id"), len(self._names))
        return dict(zip(columns, moved or columns, strict=True))

    def _matches(self, column: str) -> tuple[list[int], str]:
        """Finds the columns of this name, and the dotted key that leads on inside them."""
        if positions := matching_positions(column, self._names):
            return positions, ""
        outer, dot, inner = column.partition(".")
        return matching_positions(outer, self._names), dot + inner

    def _find(self, field: str, column: Column) -> tuple[str, str]:
        file, names = self._split.file, self._names
        positions, inner = self._matches(column) if isinstance(column, str) else ([], "")
        is_position = str(column).isdecimal() and len(str(column)) < 10
        if not positions and is_position and int(column) < len(names):
            positions = [at for at, name in enumerate(names) if name == names[int(column)]]
        if len(positions) > 1:
            raise UsageError(
                f"{file}: columns {positions[0]} and {positions[1]} are both named "
                f"{names[positions[0]]!r}; rename one"
            )
        if not positions:
            raise UsageError(
                f"{file}: no column {column!r} {suggest(str(column), names)}; add it"
                f"{or_set(self._key, field, 'to another name or a position from 0')}"
            )
        return names[positions[0]], inner
