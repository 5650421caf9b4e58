"""The reader of CoNLL-U, the format of Universal Dependencies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from tfengine.core.errors import UsageError
from tfengine.data.readers.binary import library
from tfengine.data.readers.cells import Record
from tfengine.data.readers.conll import blocks_of, inputs_of, joined
from tfengine.data.readers.names import excerpt, matching_positions, suggest
from tfengine.data.readers.options import Column, SplitOptions, or_set
from tfengine.data.readers.rows import Row, Table, TableRow

_EMPTY = "_"
_OWN_COLUMNS = "# global.columns ="  # of CoNLL-U Plus


def read_examples(
    lines: Iterator[str], split: SplitOptions, columns: Mapping[str, Column], key: str
) -> Table[Row]:
    rows = joined(_sentences(lines, split, columns, key), list(columns), str(split.file), key)
    return Table(_unless_empty(rows, split, columns, key))


def read_inputs(
    lines: Iterator[str],
    split: SplitOptions,
    columns: Mapping[str, Column],
    training: SplitOptions | None,
    later: Iterable[str],
) -> Table[TableRow]:
    sentences = _sentences(chain(lines, later), split, columns, None)
    return inputs_of(joined(sentences, list(columns), str(split.file), None), list(columns))


def _sentences(
    lines: Iterable[str], split: SplitOptions, columns: Mapping[str, Column], key: str | None
) -> Iterator[list[Record]]:
    """Yields each sentence's words, without the ranges of multiword tokens and the empty nodes."""
    parser, file = library("conllu.parser", "conllu", split), str(split.file)
    names, wanted = [name.upper() for name in parser.DEFAULT_FIELDS], None
    for block in blocks_of(lines, file):
        words: list[Record] = []
        for number, line in block:
            if line.startswith(_OWN_COLUMNS):
                names, wanted = line.removeprefix(_OWN_COLUMNS).upper().split(), None
            if line.startswith("#"):
                continue
            wanted = wanted or [_find(names, file, key, *each) for each in columns.items()]
            cells = line.rstrip().split("\t") if "\t" in line else line.split()
            try:
                if len(cells) != len(names):
                    raise parser.ParseException(
                        f"{len(names)} columns are needed, not {len(cells)}."
                    )
                word = dict(zip(names, map(str.strip, cells), strict=True))
                word_id = parser.parse_id_value(word.get("ID", str(len(words) + 1)))
            except (parser.ParseException, ValueError) as error:
                raise UsageError(
                    f"{file}:{number}: {excerpt(line)} is not CoNLL-U ({str(error)[:80]}); mend "
                    f"the line{or_set(key, 'format', 'to conll if the file has other columns')}"
                ) from None
            if isinstance(word_id, tuple):
                continue
            if word_id != len(words) + 1:
                raise UsageError(
                    f"{file}:{number}: this word has the ID {excerpt(word['ID'])}, where "
                    f"{len(words) + 1} is due; put a blank line after each sentence, and number "
                    "its words from 1"
                )
            picked = [
                (parser.parse_dict_value(word[name]) or {}).get(inner) or _EMPTY
                if inner
                else word[name]
                for name, inner in wanted
            ]
            words.append(Record(number, picked))
        if words:
            yield words


def _find(
    names: Sequence[str], file: str, key: str | None, field: str, column: Column
) -> tuple[str, str]:
    """Finds a column's name, and the key inside it if the column is such as `MISC.NER`."""
    outer, _, inner = str(column).partition(".")
    positions = matching_positions(outer, names)
    positions = positions or [at for at in range(len(names)) if str(at) == outer]
    if not positions:
        raise UsageError(
            f"{file}: no column {column!r} {suggest(outer, names)}; name it in "
            f"`{_OWN_COLUMNS}`{or_set(key, field, 'to another')}"
        )
    return names[positions[0]], inner


def _unless_empty(
    rows: Iterable[Row], split: SplitOptions, columns: Mapping[str, Column], key: str
) -> Iterator[Row]:
    """Refuses a column that the treebank has left out."""
    empty, first = dict(enumerate(columns)), None
    for row in rows:
        first = first or row.line
        empty = {at: field for at, field in empty.items() if not row.texts[at].strip(f"{_EMPTY} ")}
        yield row
    if first and empty:
        field = next(iter(empty.values()))
        raise UsageError(
            f"{split.file}:{first}: the column {columns[field]!r} is {_EMPTY!r} for every word; "
            f"name a file that fills it{or_set(key, field, 'to another column')}"
        )
