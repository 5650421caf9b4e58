"""The registry of table formats. A new format is one module and one line in `FORMATS`.

The module defines `read_examples` for training and `read_inputs` for prediction, as `json_lines`
does. Both get the lines of `split.file`, which are read lazily, so a binary format can ignore them.
`later` holds the lines of a pipe that may not have been written yet. If the format has numbers and
lists, `typed.row_of` makes a row of each record.
"""

import importlib
from pathlib import Path
from types import ModuleType

# Each format has a module in this package, and the suffixes of its files.
FORMATS = {
    "tsv": ("delimited", [".tsv"]),
    "csv": ("delimited", [".csv"]),
    "jsonl": ("json_lines", [".jsonl", ".ndjson", ".json"]),
}


def format_from_name(path: str | Path) -> str | None:
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    return next((name for name, (_, suffixes) in FORMATS.items() if suffix in suffixes), None)


def reader_for(name: str) -> ModuleType:
    # The import is late because the readers import the options, which import this registry.
    return importlib.import_module(f"{__package__}.{FORMATS[name][0]}")
