"""The part of a config that says where one split's fields are."""

import difflib
from collections.abc import Collection
from pathlib import PurePath
from typing import Any, Literal, Self

from pydantic import ConfigDict, field_validator, model_validator

from tfengine.core.options import NonNegativeInt, Options
from tfengine.data.readers.formats import CONLL_COLUMNS, FORMATS, format_from_name
from tfengine.data.readers.lines import codec_name

Column = int | str

_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "space": " "}
_ONE_FOR_AN_EXAMPLE = {"label", "labels", "value", "weight"}
_OTHER_TARGETS = frozenset({"label", "tags", "target", "value"})
_TABLE_KEYS = ("separator", "header", "quoted", "ragged", "sheet")
_DELIMITED_KEYS = ("separator", "header", "quoted", "ragged", "encoding")
# Each format's name in a message, and the keys that it reads.
_FORMAT_KEYS = {
    "tsv": ("TSV", _DELIMITED_KEYS),
    "csv": ("CSV", _DELIMITED_KEYS),
    "jsonl": ("JSON Lines", ("encoding",)),
    "json": ("JSON", ("encoding",)),
    "parquet": ("Parquet", ()),
    "arrow": ("Arrow", ()),
    "tfrecord": ("TFRecord", ()),
    "xlsx": ("a workbook", ("header", "sheet")),
    "conll": ("CoNLL", ("header", "ragged", "encoding")),
    "conllu": ("CoNLL-U", ("encoding",)),
}


def or_set(key: str | None, option: str, how: str = "") -> str:
    """Ends a message's fix with an option to set. Without a `key`, there is none to name."""
    return f", or set {key}.{option} {how}".rstrip() if key else ""


def or_as_written(key: str | None, when: str) -> str:
    """Names the way out of a refusal, at the end of a message's fix."""
    return or_set(key, "as_written", f"to true {when}")


def has_label_sets(fields: Collection[str]) -> bool:
    """Whether `labels` is the target. Beside another target, it is an input like any other."""
    return "labels" in fields and _OTHER_TARGETS.isdisjoint(fields)


def separator_of_labels(given: object) -> str | None:
    if given is None:
        return None
    if not (given and isinstance(given, str)):
        raise ValueError("expected the text between two labels, such as '|' or space")
    return _SEPARATOR_NAMES.get(given, given)


class SplitOptions(Options):
    """Names one file for each field, or a table in `file` and a column for each field.

    Wherever it names a file, it may name shards: by a glob, or a list of files and globs.
    """

    model_config = ConfigDict(extra="allow")

    file: str | tuple[str, ...] | None = None
    format: Literal[tuple(FORMATS)] | None = None  # type: ignore[valid-type]
    separator: str | None = None
    header: bool | None = None
    quoted: bool | None = None
    ragged: bool | None = None
    sheet: NonNegativeInt | str | None = None
    encoding: str | None = None
    label_separator: str | None = None
    as_written: bool | None = None  # no cell is tidied, and no doubtful row is refused

    @property
    def fields(self) -> dict[str, Column]:
        """Maps each field to its path, or to its column if the split is a table."""
        named = dict(self.model_extra or {})
        usual = CONLL_COLUMNS.get(self.table_format, {}) if self.file else {}
        return usual | named if named.keys() <= usual.keys() else named

    @property
    def table_format(self) -> str:
        named = format_from_name(_listed(self.file or "")[0])
        fields = (self.model_extra or {}).keys()
        # With a label or a separator, each line of a CoNLL file is an example of its own.
        is_by_line = fields & _ONE_FOR_AN_EXAMPLE or self.separator or self.quoted is not None
        return self.format or (
            "tsv" if named == "conll" and fields and is_by_line else named or "tsv"
        )

    def origin(self, field: str) -> str:
        """Names the file or files that a field comes from, as the config does."""
        names = [str(name) for name in _listed(self.file or self.fields[field])]
        return ", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"

    @model_validator(mode="before")
    @classmethod
    def _accept_path_objects(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        plain = {key: _with_plain_paths(value) for key, value in data.items()}
        if plain.get("file") is not None and not _is_path(plain["file"]):
            raise ValueError("`file` must be a path, a glob or a list of them")
        return plain

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        if encoding is not None:
            codec_name(encoding)
        return encoding

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        if not separator or set(separator) & set('\r\n\0"'):
            raise ValueError("expected the text between two cells, such as ';' or tab")
        return _SEPARATOR_NAMES.get(separator, separator)

    @field_validator("label_separator")
    @classmethod
    def _check_label_separator(cls, separator: str | None) -> str | None:
        return separator_of_labels(separator)

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if not self.fields:
            raise ValueError(
                "names no field; write {source: a.en, target: a.de} "
                "or {file: pairs.tsv, source: 0, target: 1}"
            )
        if not has_label_sets(self.fields):
            self._refuse(
                ("label_separator",), "is for the target `labels`; name it, or remove this"
            )
        if self.file is None:
            self._check_parallel_files()
        else:
            self._check_table()
        return self

    def _check_parallel_files(self) -> None:
        for field, path in self.fields.items():
            if not _is_path(path):
                raise ValueError(
                    f"{field} is {path!r}, but must be a path, a list of paths, or a column of a "
                    f"table named by `file`{self._near_miss()}"
                )
        self._refuse(("format", *_TABLE_KEYS), "is for a table; name one with `file`")

    def _check_table(self) -> None:
        for field, column in self.fields.items():
            is_position = type(column) is int and (column >= 0 or self.table_format == "conll")
            if not is_position and not (isinstance(column, str) and column.strip()):
                raise ValueError(
                    f"{field} is {column!r}, but must be a column: a position from 0 "
                    f"or a name{self._near_miss()}"
                )
            if self.header is False and not is_position:
                raise ValueError(
                    f"{field} names the column {column!r}, but `header` is false; "
                    "give a position from 0, or remove `header`"
                )
            if self.table_format in CONLL_COLUMNS and field in _ONE_FOR_AN_EXAMPLE:
                raise ValueError(f"CoNLL has a cell for each word, so it holds tags and no {field}")
            if self.table_format == "tfrecord" and is_position:
                raise ValueError(f"{field} is {column}, but features have no order; give a name")
        name, read = _FORMAT_KEYS.get(self.table_format, (self.table_format, ()))
        unread = tuple(key for key in (*_TABLE_KEYS, "encoding") if key not in read)
        self._refuse(unread, f"does not apply to {name}; remove it, or set `format`")
        if self.quoted and len(self.separator or ",") > 1:
            raise ValueError("`quoted` needs a separator of one character")

    def _refuse(self, keys: tuple[str, ...], reason: str) -> None:
        for key in keys:
            if getattr(self, key) is not None:
                raise ValueError(f"`{key}` {reason}{self._near_miss()}")

    def _near_miss(self) -> str:
        """Suggests an option for a field whose name may be a misspelling of it."""
        for field in self.fields:
            if nearest := difflib.get_close_matches(field, type(self).model_fields, 1, 0.75):
                return f" (for `{field}`, did you mean `{nearest[0]}`?)"
        return ""


def _listed(named: Any) -> list[Any]:
    return list(named) if isinstance(named, list | tuple) else [named]


def _with_plain_paths(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [str(each) if isinstance(each, PurePath) else each for each in value]
    return str(value) if isinstance(value, PurePath) else value


def _is_path(value: object) -> bool:
    """Says whether the value is a path, or a list of paths."""
    paths = _listed(value)
    return bool(paths) and all(isinstance(p, str) and p.strip() and "\0" not in p for p in paths)
