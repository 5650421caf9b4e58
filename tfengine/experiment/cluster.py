"""Joining the other workers that `TF_CONFIG` names."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator

import tensorflow as tf

from tfengine.core.console import log
from tfengine.core.errors import RunError, UsageError
from tfengine.core.runtime import choose_device
from tfengine.experiment.placement import Placement
from tfengine.experiment.preparation import Prepared
from tfengine.training.team import Team

_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
_LOST_CONNECTION = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


@contextlib.contextmanager
def joining(device: str) -> Iterator[Team | None]:
    """Yields None where there are no other workers."""
    if (workers := _workers()) < 2:
        yield None
        return
    try:
        yield Team(_strategy(choose_device(device), workers))
    except _LOST_CONNECTION as error:
        raise RunError(
            "Another worker has failed or cannot be reached; its own output may say why. Start "
            "all workers again, and the run resumes from its last checkpoint."
        ) from error


def check_all_agree(team: Team, prepared: Prepared, placement: Placement) -> None:
    """Each worker has read the config, the data and the run directory for itself."""
    config = prepared.config
    for task, options in config.all_tasks.items():
        if options.data.changes:
            raise UsageError(
                f"{config.prefix(task)}data changes from epoch to epoch, and each worker would "
                "get its own. Train on fixed files, or without TF_CONFIG."
            )
    mine = prepared.identity() | {"checkpoint": prepared.checkpoint and prepared.checkpoint.id}
    mine["devices"] = placement.describe()
    chiefs, *others = team.exchange(mine)
    for rank, other in enumerate(others, start=1):
        if differing := [key for key in chiefs if other[key] != chiefs[key]]:
            raise UsageError(
                f"Worker {rank} and the chief differ in their {' and '.join(differing)}. Give all "
                "workers the same command and devices, with the data and --model_dir at the same "
                "paths of a shared filesystem."
            )


@functools.cache
def _strategy(device: str, workers: int) -> tf.distribute.Strategy:
    log.info(f"Waiting for all {workers} workers.")
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError:
        raise UsageError(
            "Workers must join before TensorFlow runs anything. Call tfengine.train first."
        ) from None
    except tf.errors.UnknownError:
        raise UsageError(
            "This worker cannot listen on its port in TF_CONFIG. Choose one that is free."
        ) from None


def _workers() -> int:
    try:
        described = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not (jobs := described.get("cluster")):
            return 1
        kind, index = described["task"]["type"], described["task"]["index"]
        addresses = [address for job in jobs.values() for address in job]
        is_sound = (
            jobs.keys() <= {"chief", "worker"}
            and len(jobs.get("chief", ())) <= 1
            and index in range(len(jobs[kind]))
            and all(address.rpartition(":")[2].isdecimal() for address in addresses)
            and len(set(addresses)) == len(addresses)
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        is_sound = False
    if not is_sound:
        raise UsageError(
            "TF_CONFIG must list each worker's host and port, at most one of them as `chief`, and "
            f"say which of them this is:\n  {_EXAMPLE}"
        )
    return len(addresses)
