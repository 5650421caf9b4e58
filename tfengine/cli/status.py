"""tfengine_status"""

import io
import sys
from collections.abc import Sequence

from absl import flags

from tfengine.api.reports.status import as_json, as_lines, on_one_line
from tfengine.api.status import read_status
from tfengine.cli.command import FINISHED, REFUSED, Command, print_lines
from tfengine.core.console import log


class _StatusCommand(Command):
    """Takes its runs without a flag, and starts no TensorFlow."""

    runs: Sequence[str] = ()

    def _define_common_flags(self) -> None:
        pass

    def _take_arguments(self, arguments: Sequence[str]) -> None:
        if not arguments:
            raise flags.Error("Name one or more run directories.")
        self.runs = arguments

    def _start(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # Not every encoding has the curve's bars.
            sys.stdout.reconfigure(errors="replace")


command = _StatusCommand(
    "tfengine_status",
    "tfengine_status RUN... shows how far each run has come, and in which keys the runs differ.",
)
command.switch("json", "Print one JSON object in place of the tables.")


def main(given: flags.FlagValues) -> int:
    statuses = [read_status(path) for path in command.runs]
    print_lines([as_json(statuses)] if given.json else as_lines(statuses))
    for status in statuses:
        for problem in status.problems:
            (log.error if status.state == "unreadable" else log.warning)(on_one_line(problem))
    return REFUSED if any(each.state == "unreadable" for each in statuses) else FINISHED


def run() -> None:
    command.run(main)


if __name__ == "__main__":
    run()
