"""A line for each score, with its curves and sample outputs for TensorBoard."""

from pathlib import Path

from tfengine.core.console import log
from tfengine.evaluation.evaluator import EvalResult, by_data_set
from tfengine.evaluation.options import DEV
from tfengine.evaluation.scorer import Trace
from tfengine.storage.board import Board

_LONGEST_TEXT_SHOWN = 300


class ScoreReport:
    """Each data set is a TensorBoard run of its own, so that their curves share a chart."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._boards: dict[str, Board] = {}
        self._settings_shown: set[str] = set()

    def announce(self, evaluation: str, result: EvalResult, is_best: bool) -> None:
        step = result.record["step"]
        for position, (name, part) in enumerate(by_data_set(result.record).items()):
            label = name if evaluation == DEV else f"{evaluation}/{name}"
            self._show_settings(part.get("settings", {}))
            figures = "  ".join(f"{k} {score_text(v)}" for k, v in part["metrics"].items())
            figures = figures or "written"
            mark = "  (best)" if is_best and position == 0 else ""
            log.info(f"step {step}  {label}, {part['examples']:,} examples:  {figures}{mark}")
            # The training curves have the folder `train`, whatever a dev set is called.
            folder = self._folder / ("train_scores" if label == "train" else label)
            board = self._boards.setdefault(label, Board(folder))
            board.scalars(step, part["metrics"])
            for number, weights in enumerate(result.alignments.get(name, ()), start=1):
                board.picture(step, f"alignments/{number}", weights)
            if traces := "\n\n".join(map(_trace_text, result.traces[name])):
                board.text(step, "outputs", traces)
                if evaluation != DEV:
                    log.info(traces)

    def close(self) -> None:
        for board in self._boards.values():
            board.close()

    def _show_settings(self, settings: dict[str, str]) -> None:
        for metric in settings.keys() - self._settings_shown:
            log.info(f"{metric} is sacreBLEU's, with {settings[metric]}")
        self._settings_shown.update(settings)


def score_text(value: float | None) -> str:
    if value is None:
        return "nan"
    return f"{value:.4f}" if abs(value) < 10 else f"{value:.2f}"


def _trace_text(trace: Trace) -> str:
    width = max(map(len, trace))
    return "\n".join(
        f"  {name:<{width}}  {text[:_LONGEST_TEXT_SHOWN]}" for name, text in trace.items()
    )
