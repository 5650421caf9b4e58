"""A model in Hugging Face's format: `config.json`, safetensors files and a tokenizer.

Nothing here unpickles or imports what a folder holds.
"""

import functools
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It gives NumPy bfloat16.
import numpy as np
import safetensors

from tfengine.core.errors import UsageError

CONFIG, WEIGHTS, WEIGHTS_INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
# Sentence Transformers describes its pooling in these.
MODULES, POOLING = "modules.json", "1_Pooling/config.json"

_FLOATS = ("F64", "F32", "F16", "BF16")


class ModelFolder:
    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        self.name = name  # as the user knows it

    def json(self, file: str, kind: type = dict) -> Any:
        """Returns an empty `kind` if there is no such file."""
        if not (path := self.path / file).exists():
            return kind()
        try:
            content = json.loads(path.read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise self._unreadable(file, error) from None
        if not isinstance(content, kind):
            raise self._unreadable(file, f"it is no JSON {'object' if kind is dict else 'list'}")
        return content

    @functools.cached_property
    def weight_files(self) -> list[str]:
        if (self.path / WEIGHTS).exists():
            return [WEIGHTS]
        shards = self.json(WEIGHTS_INDEX).get("weight_map", {})
        files = sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else []
        for file in files:
            if Path(file).name != file or not file.endswith(".safetensors"):
                raise self._unreadable(WEIGHTS_INDEX, f"{file!r:.60} is no shard in that folder")
        return files

    @functools.cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each tensor of floats."""
        return {name: shape for name, (_, shape) in self._tensors.items()}

    def read(self, name: str) -> np.ndarray:
        # Each opening maps the file anew, so that what was read does not stay in memory twice.
        with safetensors.safe_open(self.path / self._tensors[name][0], "numpy") as file:
            return file.get_tensor(name).astype(np.float32, copy=False)

    def digests(self, files: Iterable[str]) -> dict[str, str]:
        """Gives the SHA-256 of each of these files that exists."""
        found = {}
        for name in filter(lambda name: (self.path / name).is_file(), files):
            with (self.path / name).open("rb") as file:
                found[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return found

    @functools.cached_property
    def _tensors(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        tensors = {}
        for name in self.weight_files:
            try:
                with safetensors.safe_open(self.path / name, "numpy") as file:
                    for key in file.offset_keys():
                        if (tensor := file.get_slice(key)).get_dtype() in _FLOATS:
                            tensors[key] = name, tuple(tensor.get_shape())
            except (OSError, safetensors.SafetensorError) as error:
                raise self._unreadable(name, error) from None
        return tensors

    def _unreadable(self, file: str, cause: object) -> UsageError:
        return UsageError(
            f"model.pretrained: {self.path / file} is missing, cut short or damaged ({cause}). "
            f"Delete it, and get {self.name} again."
        )
