"""Progress, as a bar on a terminal, as plain lines in a pipe, and as TensorBoard curves."""

import datetime
from collections import deque
from pathlib import Path
from typing import Self

import rich.progress

from tfengine.core.console import console, log
from tfengine.storage.board import Board
from tfengine.storage.records import Record
from tfengine.training.accumulator import OBJECTIVE
from tfengine.training.metrics_logger import Callback
from tfengine.training.step import StepInfo

_RECENT_UPDATES = 100
_SKIPS = ("nonfinite", "noisy")


class Progress(Callback):
    def __init__(self, board_folder: Path, step: int, last_step: int | None, unit: str) -> None:
        """`unit` is what the speed counts: `tokens` of the targets, or `examples`."""
        self._unit = unit
        self._counted = "target_tokens" if unit == "tokens" else unit
        self._board = Board(board_folder)
        self._last_step = last_step
        self._recent: deque[tuple[float, int]] = deque(maxlen=_RECENT_UPDATES)  # time, tokens
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("step"),
            rich.progress.MofNCompleteColumn(),
            rich.progress.BarColumn(bar_width=None),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=console,
            refresh_per_second=2,
            redirect_stdout=False,
            disable=not console.is_interactive,
        )
        self._row = self._bar.add_task("starting", total=last_step, completed=step)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        self._board.close()

    def on_step(self, info: StepInfo) -> None:
        tokens = sum(sums.counts[self._counted] for sums in info.metrics.values())
        self._recent.append((info.time, tokens))
        if self._bar.disable or len(self._recent) < 2:
            return
        means = next(iter(info.metrics.values())).means()
        speed = sum(count for _, count in list(self._recent)[1:]) / self._recent_seconds()
        status = [
            f"loss {_figure(means.get('loss', means.get(OBJECTIVE)))}",
            f"{speed:,.0f} {self._unit}/s",
        ]
        text = "  ".join(status + self._time_left(info.step))
        self._bar.update(self._row, completed=info.step, description=text)

    def on_log(self, record: Record) -> None:
        step, speed = record["step"], record[self._counted] / max(record["seconds"], 1e-9)
        tasks = record.get("tasks", {})
        curves = {k: v for k, v in record.items() if isinstance(v, float) and k != "seconds"}
        for name, figures in tasks.items():
            curves |= {f"{name}/{k}": v for k, v in figures.items() if isinstance(v, float)}
        self._board.scalars(step, curves | {f"{self._unit}_per_second": speed})
        if not self._bar.disable:
            return
        losses = [
            f"{name} loss {_figure(each.get('loss', each.get(OBJECTIVE)))}"
            for name, each in tasks.items()
        ]
        parts = [
            f"step {step}" + (f"/{self._last_step}" if self._last_step else ""),
            f"epoch {record['epoch']}",
            *(losses or [f"loss {_figure(record['loss'])}"]),
            *([f"reward {_figure(record['reward'])}"] if "reward" in record else []),
            f"rate {record['learning_rate']:.2e}",
            f"{speed:,.0f} {self._unit}/s",
            f"{record['clipped_steps']} clipped",
            *(f"{record[f'{kind}_steps']} {kind}" for kind in _SKIPS if record[f"{kind}_steps"]),
            *self._time_left(step),
        ]
        log.info("  ".join(parts))

    def _recent_seconds(self) -> float:
        return max(self._recent[-1][0] - self._recent[0][0], 1e-9)

    def _time_left(self, step: int) -> list[str]:
        if self._last_step is None or step >= self._last_step or len(self._recent) < 2:
            return []
        seconds = (self._last_step - step) * self._recent_seconds() / (len(self._recent) - 1)
        return [f"{datetime.timedelta(seconds=round(seconds))} left"]


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
