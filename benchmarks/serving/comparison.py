"""Compares the server's answers with those of tfengine_predict."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from benchmarks.serving.clients import Reply

# The shape of a batch changes the order of sums, and so the last digits of a score.
_TOLERANCE = 1e-4


def differing(replies: Iterable[Reply], expected: Mapping[str, Any]) -> set[str]:
    """Finds the sentences for which any reply differs."""
    found = set()
    for reply in replies:
        outputs = expected[reply.sentence]
        wanted = outputs if len(outputs) > 1 else next(iter(outputs.values()))
        if not _is_same(json.loads(reply.body)["predictions"], [wanted]):
            found.add(reply.sentence)
    return found


def _is_same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(_is_same(ours[k], theirs[k]) for k in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_is_same, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return ours == theirs
