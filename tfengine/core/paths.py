"""Paths as users type them."""

import os
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """Unlike pathlib, this takes `~name` for a plain name when there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
