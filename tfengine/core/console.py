"""Messages for a person. They go to standard error, through the `tfengine` logger."""

import logging
import os
import re

from rich.console import Console


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Ctrl-C also ends a `tee` that reads the messages, and the save must still be made."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


console = _Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
log = logging.getLogger("tfengine")

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey."""
    return _CONTROL_CHARACTERS.sub(lambda match: f"\\x{ord(match.group()):02x}", text)


class _ConsoleHandler(logging.Handler):
    """Prints through the console, so that lines scroll above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if record.levelno >= logging.ERROR:
            console.print(f"Error: {message}", style="red")
        elif record.levelno >= logging.WARNING:
            console.print(f"Warning: {message}", style="yellow")
        else:
            console.print(message)


log.addHandler(_ConsoleHandler())
log.setLevel(logging.INFO)
log.propagate = False
