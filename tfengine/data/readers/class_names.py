"""Gives classes the names that a Hugging Face data set keeps in its features."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from tfengine.data.readers.typed import RecordError

Namer = Callable[[Any], Any]

_NO_LABEL = -1


def features_in(metadata: Mapping[bytes, bytes] | None) -> dict[str, Any]:
    """Reads the features from the metadata of an Arrow schema, if it has any."""
    stored = json.loads((metadata or {}).get(b"huggingface", b"{}"))
    return stored.get("info", {}).get("features") or {}


def namer_for(feature: Any, in_list: bool = False) -> Namer | None:
    """Makes the function that names the classes in a cell, if the feature has a `ClassLabel`."""
    if isinstance(feature, list):
        return namer_for(feature[0], True) if feature else None
    if not isinstance(feature, dict):
        return None
    if feature.get("_type") == "ClassLabel":
        names = [str(name) for name in feature.get("names") or ()]
        return (lambda cell: _named(cell, names, in_list)) if names else None
    if "_type" in feature:
        return namer_for(feature.get("feature"), True)
    namers = {key: namer for key in feature if (namer := namer_for(feature[key], in_list))}
    return (lambda cell: _named_within(cell, namers)) if namers else None


def _named(cell: Any, names: list[str], in_list: bool) -> Any:
    if isinstance(cell, list):
        return [_named(item, names, True) for item in cell]
    # A negative tag keeps its place in the list, and the check of the classes explains it.
    if type(cell) is not int or (in_list and cell < 0):
        return cell
    if not _NO_LABEL <= cell < len(names):
        raise RecordError(
            f"the class {cell} has no name, since the ClassLabel has only {len(names)}; correct "
            "the number or the names"
        )
    return None if cell == _NO_LABEL else names[cell]


def _named_within(cell: Any, namers: Mapping[str, Namer]) -> Any:
    if isinstance(cell, list):
        return [_named_within(item, namers) for item in cell]
    if not isinstance(cell, dict):
        return cell
    return {key: namers[key](value) if key in namers else value for key, value in cell.items()}
