"""The state of several runs, as tables for a terminal or as JSON."""

import json
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from tfengine.api.status import Status, differences
from tfengine.storage import records

_BARS = "▁▂▃▄▅▆▇█"
_NOTHING = "-"


def as_json(statuses: Sequence[Status]) -> str:
    """It is all ASCII, so every control character is escaped."""
    runs = [{k: v for k, v in vars(each).items() if k != "config"} for each in statuses]
    return json.dumps(records.finite({"runs": runs, "differences": differences(statuses)}))


def as_lines(statuses: Sequence[Status]) -> list[str]:
    rows = [[s.path, _state(s), _progress(s), _best(s), _curve(s)] for s in statuses]
    lines = _table([["run", "state", "progress", "best", "training loss"], *rows])
    compared = [each for each in statuses if each.config]
    if differing := differences(compared):
        rows = [[key, *map(_value, values)] for key, values in differing.items()]
        lines += ["", *_table([["key", *(each.path for each in compared)], *rows])]
    elif len(compared) > 1:
        lines += ["", "The configs are the same."]
    return lines


def on_one_line(text: str) -> str:
    """Spells out all that a terminal would obey, such as escape codes and line breaks."""
    return "".join(x if x.isprintable() else x.encode("unicode_escape").decode() for x in text)


def _table(rows: list[list[str]]) -> list[str]:
    """Never cuts or wraps a cell, so that a path can be copied and a line can be searched."""
    rows = [list(map(on_one_line, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = (
        [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        for row in rows
    )
    return ["  ".join(row).rstrip() for row in padded]


def _state(status: Status) -> str:
    return f"{status.state} ({status.reason})" if status.reason else status.state


def _progress(status: Status) -> str:
    if status.step is None:
        return _NOTHING
    parts = [f"step {_out_of(status.step, status.max_steps)}"]
    if status.epoch is not None:
        parts.append(f"epoch {_out_of(status.epoch, status.max_epochs)}")
    if status.seconds_left is not None:
        minutes, seconds = divmod(round(status.seconds_left), 60)
        parts.append(f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left")
    if status.state == "stopped" and status.checkpoint != status.step:
        saved = status.checkpoint
        parts.append("not saved" if saved is None else f"saved at {saved}")
    return ", ".join(parts)


def _out_of(count: int, limit: int | None) -> str:
    return str(count) if limit is None else f"{count}/{limit}"


def _best(status: Status) -> str:
    if status.best is None:
        return _NOTHING
    return f"{status.best['metric']} {_figure(status.best['value'])} at {status.best['step']}"


def _curve(status: Status) -> str:
    losses = [loss for _, loss in status.curve]
    if not losses:
        return _NOTHING
    low, span = min(losses), max(losses) - min(losses) or 1
    bars = "".join(_BARS[round((loss - low) / span * (len(_BARS) - 1))] for loss in losses)
    return f"{_figure(losses[0])} {bars} {_figure(losses[-1])}"


def _figure(value: float | None) -> str:
    return _NOTHING if value is None else f"{value:.4g}"


def _value(value: Any) -> str:
    if value is None:
        return _NOTHING
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
