"""`--set KEY=VALUE`."""

from collections.abc import Iterable, Mapping
from typing import Any

from tfengine.config.yaml_text import parse_value
from tfengine.core.errors import UsageError
from tfengine.data.batching.sampler import BATCH_LIMITS

Overrides = Mapping[str, Any] | Iterable[str]
Keys = tuple[str, ...]

# Setting one of these in its section removes the others, which would contradict it.
_RIVALS = {"batching": BATCH_LIMITS, "data": ("tokenizer", "tokenizers")}
_HELD_OUT = {"fraction", "examples"}
_MOST_KEYS = 16


def parse_overrides(overrides: Overrides) -> list[tuple[Keys, Any]]:
    if isinstance(overrides, Mapping):
        return [(_keys(key), value) for key, value in overrides.items()]
    parsed = []
    for text in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, value = text.partition("=")
        if not equals:
            raise UsageError(f"--set {text}: write KEY=VALUE, as in --set train.max_steps=500.")
        parsed.append((_keys(key), parse_value(value, f"--set {key}")))
    return parsed


def apply_override(data: dict[str, Any], keys: Keys, value: Any) -> None:
    *parents, last = keys
    section = data
    for depth, key in enumerate(parents, start=1):
        held = section.get(key)
        if isinstance(held, str):  # A bare name stands for its type.
            held = {"type": held}
        if not isinstance(held, dict | None):
            parent = ".".join(keys[:depth])
            raise UsageError(f"--set {'.'.join(keys)}: {parent} has no keys; set it as a whole.")
        section[key] = section = dict(held or {})
    parent = parents[-1] if parents else ""
    if value is not None and last in _RIVALS.get(parent, ()):
        for rival in _RIVALS[parent]:
            section.pop(rival, None)
    if parent == "dev" and last != "grouped":
        # A size to hold out replaces files or another size, and files replace a size.
        grouped = {key: section[key] for key in section.keys() & {"grouped"} if last in _HELD_OUT}
        if last in _HELD_OUT or section.keys() <= {*_HELD_OUT, "grouped"}:
            section.clear()
        section |= grouped
    section[last] = value


def _keys(dotted: str) -> Keys:
    keys = tuple(key.strip() for key in dotted.split("."))
    if not all(keys) or len(keys) > _MOST_KEYS:
        raise UsageError(f"--set {dotted[:200]}: expected a dotted key, such as train.max_steps.")
    return keys
