"""Matches the name of a column to the names in a file."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

_FILLERS = re.compile(r"[\s_#\-\u200b\ufeff]+")
_LISTED_NAMES = 12


def plain_name(name: str) -> str:
    """Normalises a name, so that `Gold Label`, ` gold_label` and `goldLabel` are equal."""
    return _FILLERS.sub("", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


def matching_positions(name: str, names: Sequence[str]) -> list[int]:
    """Finds where the name is spelt exactly or, failing that, nearly."""
    exact = [index for index, other in enumerate(names) if other.strip() == name.strip()]
    wanted = plain_name(name)
    return exact or [index for index, other in enumerate(names) if plain_name(other) == wanted]


def suggest(name: str, names: Sequence[str]) -> str:
    """Lists the names for a message, with the nearest to `name` if any is near."""
    listed = ", ".join(map(excerpt, names[:_LISTED_NAMES])) or "nothing"
    if len(names) > _LISTED_NAMES:
        listed += ", ..."
    by_plain_name = {plain_name(other[:100]): other for other in names[:1000]}
    nearest = difflib.get_close_matches(plain_name(name), by_plain_name, n=1)
    question = f" (did you mean {excerpt(by_plain_name[nearest[0]])}?)" if nearest else ""
    return f"among {listed}{question}"


def excerpt(text: str) -> str:
    """Quotes a piece of a file for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
