"""`index/`: the training examples that a model looks up, and their vectors."""

from pathlib import Path

import numpy as np

from tfengine.storage import atomic, records, tensors
from tfengine.storage.records import DamagedError, Record

_FIX = "Restore it, or run tfengine_train again to rebuild it."


class IndexFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries_file = folder / "entries.json"

    def write_entries(self, entries: Record) -> None:
        records.write_record(
            self.entries_file, {"format_version": records.FORMAT_VERSION, **entries}
        )

    def entries(self) -> Record:
        if (entries := records.read_record(self.entries_file, _FIX)) is None:
            raise DamagedError(f"{self.entries_file} is missing. {_FIX}")
        records.check_format_version(entries, self.entries_file)
        return entries

    def write_arrays(self, key: str, arrays: dict[str, np.ndarray]) -> None:
        """`key` stands for all that they were computed from. Those of other keys go."""
        for path in [path for path in self.folder.glob("[!.]*") if path.is_dir()]:
            atomic.remove(path)
        with atomic.staged_directory(self.folder / key) as staging:
            tensors.write_tensors(staging, arrays)

    def arrays(self, key: str) -> dict[str, np.ndarray]:
        """None at all if they are missing or damaged, since they can be computed again."""
        try:
            return tensors.read_tensors(self.folder / key) if (self.folder / key).is_dir() else {}
        except ValueError:
            return {}
