"""Errors whose message is the whole story, so the commands print them without a traceback."""


class Error(Exception):
    """Names a cause and its fix."""


class UsageError(Error):
    """A bad config, bad data, or a run directory that is busy or does not match."""


class RunError(Error):
    """Work began and could not go on. What was stored before is intact."""


class Interrupted(KeyboardInterrupt):
    """SIGINT or SIGTERM ended the work."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


class Paused(Error):
    """The time limit passed, and the run has been saved."""
