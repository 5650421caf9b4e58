"""Runs `tfengine_train` with the mishap that the environment's `MISHAP` names.

It writes a line to its output once a test may act.
"""

import itertools
import os
import sys
import time

from tfengine.cli import train as command
from tfengine.runtime.devices import start_tensorflow


def before(owner, name, action):
    plain = getattr(owner, name)

    def changed(*arguments, **options):
        action(*arguments)
        return plain(*arguments, **options)

    setattr(owner, name, changed)


def stall_until(condition):
    print("stalled", flush=True)
    while not condition():
        time.sleep(0.01)


def fail(*_):
    raise ValueError("a fault of the user's")


def main(mishap):
    start_tensorflow()
    from tfengine.api import start, train
    from tfengine.evaluation.supervisor import Supervisor
    from tfengine.runtime.process_group import ProcessGroup
    from tfengine.training.accumulator import GradientAccumulator

    groups, batches = [], itertools.count(1)
    before(ProcessGroup, "order", lambda group, *_: groups.append(group))
    if mishap == "fails at once":
        before(train, "request", fail)
    elif mishap == "fails in an update":
        before(GradientAccumulator, "accumulate", lambda *_: next(batches) == 3 and fail())
    elif mishap == "prepares for ever":
        before(start, "prepare", lambda *_: stall_until(lambda: False))
    elif mishap == "scores until told of a signal":
        before(Supervisor, "_score", lambda *_: stall_until(lambda: groups[-1].signal_number))
    elif mishap == "waits for the chief":
        before(
            ProcessGroup,
            "exchange",
            lambda _, value: isinstance(value, dict) and stall_until(lambda: True),
        )
    try:
        command.run()
    except ValueError:
        sys.stdin.read()  # It lives on, as a notebook would.


if __name__ == "__main__":
    main(os.environ.get("MISHAP"))
