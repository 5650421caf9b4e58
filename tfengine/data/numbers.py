"""Parses the numbers in examples: values, weights and features."""

import json
import math
import re
from typing import Any

import numpy as np

from tfengine.core.errors import UsageError
from tfengine.data.examples import Examples, is_blank

_LARGEST = float(np.finfo(np.float32).max)
# 1,234 could be either a thousand or a decimal, so it is not taken for one.
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,(\d{1,2}|\d{4,})|[+-]?0,\d+")


def number_in(text: str) -> float:
    """Parses a number, or returns NaN if the text is none that float32 can hold."""
    text = text.strip().replace("\u2212", "-")
    try:
        number = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return math.nan
    return number if abs(number) <= _LARGEST else math.nan


def numbers_of(examples: Examples, name: str, dtype: type = np.float32) -> np.ndarray:
    """Parses a field into one number for each example, with NaN for a blank."""
    numbers: np.ndarray = np.array([number_in(text) for text in examples.texts[name]], dtype)
    for index in np.flatnonzero(np.isnan(numbers)).tolist():
        if text := examples.texts[name][index].strip():
            raise UsageError(
                f"{examples.place(index, name)}: {name} is {text[:40]!r}, which is not a "
                "finite number. Write it as in 1234.5, or leave it empty to drop the example."
            )
    return numbers


def features_of(examples: Examples, name: str, index: int, count: int | None = None) -> np.ndarray:
    """Parses a cell into float32 [time, count]. A flat list has one feature at each step."""
    cell = examples.texts[name][index]
    features = np.zeros((0, 1), np.float32) if is_blank(cell) else _array_of(cell)
    if features is not None and not features.size:
        return np.zeros((0, count or 1), np.float32)
    place = examples.place(index, name)
    if features is None or features.ndim > 2 or not np.isfinite(features).all():
        raise UsageError(
            f"{place}: {name} must be a list of steps, each with the same number of finite "
            "numbers, as in [[0.1, 2], [0.3, 4]], or the path of a .npy or .wav file."
        )
    features = features.reshape(len(features), -1)
    if count is not None and features.shape[1] != count:
        raise UsageError(
            f"{place}: {name} has {features.shape[1]} numbers at each step, where the first "
            f"training example has {count}. Give every step the same number."
        )
    return features


def _array_of(cell: Any) -> np.ndarray | None:
    try:
        with np.errstate(over="ignore"):
            return np.atleast_1d(
                np.asarray(json.loads(cell) if isinstance(cell, str) else cell, np.float32)
            )
    except (ValueError, TypeError, RecursionError, OverflowError):
        return None
