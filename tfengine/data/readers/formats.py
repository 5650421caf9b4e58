"""The registry of table formats. A new format is one module and one line in `FORMATS`.

The module defines `read_examples` for training and `read_inputs` for prediction, as `json_lines`
does. Both get the lines of `split.file`, which are read lazily, so a binary format can ignore them.
`later` holds the lines of a pipe that may not have been written yet. If the format has numbers and
lists, `typed.row_of` makes a row of each record.
"""

import importlib
import re
from pathlib import Path
from types import ModuleType

from tfengine.data.readers.limits import MAX_JSON_CHARACTERS, MAX_LINE_CHARACTERS

# Each format has a module in this package, and the suffixes of its files.
FORMATS = {
    "tsv": ("delimited", [".tsv"]),
    "csv": ("delimited", [".csv"]),
    "jsonl": ("json_lines", [".jsonl", ".ndjson"]),
    "json": ("json_documents", [".json"]),
    "parquet": ("parquet", [".parquet", ".pq"]),
    "arrow": ("arrow", [".arrow", ".arrows", ".feather", ".ipc"]),
    "tfrecord": ("tfrecord", [".tfrecord", ".tfrecords", ".tfrec"]),
    "xlsx": ("xlsx", [".xlsx", ".xlsm"]),
    "conll": ("conll", [".conll"]),
    "conllu": ("conll_u", [".conllu"]),
}
BINARY_FORMATS = ("parquet", "arrow", "tfrecord", "xlsx")
FORMATS_WITH_NUMBERS = ("jsonl", "json", *BINARY_FORMATS)
# These have a word on each line, and need no columns named.
CONLL_COLUMNS: dict[str, dict[str, int | str]] = {
    "conll": {"text": 0, "tags": -1},
    "conllu": {"text": "FORM", "tags": "UPOS"},
}

# What may follow the suffix, as in train.csv.gz or train.tfrecord-00003-of-00016.
_ENDING = re.compile(r"((?<=\.tfrecord)s?-\d+-of-\d+)?(\.gz|\.gzip|\.zlib)?$")


def format_from_name(path: str | Path) -> str | None:
    suffix = Path(_ENDING.sub("", Path(path).name.lower(), count=1)).suffix
    return next((name for name, (_, suffixes) in FORMATS.items() if suffix in suffixes), None)


def longest_line(name: str | None) -> int:
    """Gives a format's limit on a line. Programs write a whole JSON document on one."""
    return MAX_JSON_CHARACTERS if name == "json" else MAX_LINE_CHARACTERS


def reader_for(name: str) -> ModuleType:
    # The import is late because the readers import the options, which import this registry.
    return importlib.import_module(f"{__package__}.{FORMATS[name][0]}")
