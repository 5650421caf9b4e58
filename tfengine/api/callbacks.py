"""The functions through which a program follows and stops a trainer or a watcher."""

from collections.abc import Callable

from tfengine.storage.records import Record
from tfengine.training.metrics_logger import Callback


class Callbacks(Callback):
    def __init__(
        self,
        should_stop: Callable[[], bool] | None,
        report_loss: Callable[[int, float], object] | None,
        report_done: Callable[[], object] | None,
    ) -> None:
        self.should_stop = should_stop or (lambda: False)
        self.report_done = report_done or (lambda: None)
        self._report_loss = report_loss or (lambda step, loss: None)

    def scored(self, record: Record) -> None:
        """The first metric stands in when the loss is not among them."""
        metrics = record["metrics"]
        self._report_loss(record["step"], metrics.get("loss", next(iter(metrics.values()))))

    def on_log(self, record: Record) -> None:
        if record["loss"] is not None:  # The governing task may not have been drawn.
            self._report_loss(record["step"], record["loss"])
