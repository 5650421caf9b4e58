"""Joining the other workers that `TF_CONFIG` names."""

import contextlib
import functools
import json
import os
import signal
import threading
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.python.eager import context as eager

from tfengine.core.console import log
from tfengine.core.errors import Error, RunError, UsageError
from tfengine.runtime.devices import choose_device
from tfengine.runtime.process_group import ProcessGroup, reason_in
from tfengine.runtime.rendezvous import PORT_IS_TAKEN, await_workers, watching
from tfengine.runtime.waiting import interruptibly

_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
_EVALUATOR = "evaluator"
_UNEXPLAINED = "Another worker has failed or cannot be reached; its own output may say why."
# A heartbeat is sent every half of this, so a stall of half of it is always survived.
_HEARTBEAT_TIMEOUT_MINUTES = 10
_LOST_CONNECTION = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


@contextlib.contextmanager
def joining(device: str) -> Iterator[ProcessGroup | None]:
    """Yields None where there are no other workers."""
    if len(addresses := _addresses()) < 2:
        yield None
        return
    try:
        group = ProcessGroup(_strategy(choose_device(device), addresses[0], tuple(addresses[1:])))
        with (
            _ending_together(group),
            watching(addresses[1:], lambda _: group.abandon(_UNEXPLAINED)),
        ):
            # Until its first exchange, the others could not learn that a worker has left.
            interruptibly(lambda: group.exchange(None))
            yield group
    except _LOST_CONNECTION as error:
        raise RunError(
            f"{reason_in(error) or _UNEXPLAINED}\nStart all workers again, and the run resumes "
            "from its last checkpoint."
        ) from error


@contextlib.contextmanager
def _ending_together(group: ProcessGroup) -> Iterator[None]:
    """Tells the others of an error here, since this process may live on with its port open."""
    try:
        yield
    except _LOST_CONNECTION as error:
        group.abandon(reason_in(error) or _UNEXPLAINED)
        raise
    except KeyboardInterrupt:
        group.abandon(f"Worker {group.rank} was stopped by a signal.")
        raise
    except BaseException as error:
        cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        group.abandon(f"Worker {group.rank} has failed: {cause}")
        raise


@functools.cache
def _strategy(device: str, own: str, others: tuple[str, ...]) -> tf.distribute.Strategy:
    # Asked before the wait, so that the others do not start to join a worker that cannot.
    if eager.context()._initialized:
        raise UsageError(
            "Workers must join before TensorFlow runs anything. Call tfengine.train first."
        )
    log.info(f"Waiting for all {len(others) + 1} workers.")
    await_workers(own, others)
    _tolerate_stalls()
    try:
        return tf.distribute.MultiWorkerMirroredStrategy(
            communication_options=_communication(device)
        )
    except tf.errors.UnknownError:
        raise UsageError(PORT_IS_TAKEN) from None
    finally:
        _restore_sigterm()


def _communication(device: str) -> tf.distribute.experimental.CommunicationOptions:
    """Left to itself, TensorFlow passes even a GPU's gradients through the hosts, by gRPC."""
    kinds = tf.distribute.experimental.CommunicationImplementation
    kind = kinds.NCCL if "GPU" in device else kinds.AUTO
    return tf.distribute.experimental.CommunicationOptions(implementation=kind)


def _tolerate_stalls() -> None:
    """Sets up the coordination service as the strategy would, but for its 10-second timeout."""
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec()
    jobs = [job for job in ("chief", "worker") if job in cluster.jobs]
    context = eager.context()
    context.configure_coordination_service(
        service_type="standalone",
        service_leader=f"/job:{jobs[0]}/replica:0/task:0",
        heartbeat_timeout_in_ms=_HEARTBEAT_TIMEOUT_MINUTES * 60_000,
    )
    for job in jobs:
        context.coordination_service.coordinated_job_list.add(
            name=job, num_tasks=cluster.num_tasks(job)
        )


def _restore_sigterm() -> None:
    """Takes SIGTERM back from TensorFlow, which installs a handler that ignores it as it joins."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)


def _addresses() -> list[str]:
    """Every worker's, this one's first."""
    try:
        described = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not (jobs := described.get("cluster")):
            return []
        if (kind := described["task"]["type"]) == _EVALUATOR:
            raise UsageError(
                "TF_CONFIG makes this task an evaluator, which does not train. To score the "
                "checkpoints here, run tfengine_eval with the same --model_dir."
            )
        index = int(described["task"]["index"])
        jobs = {name: job for name, job in jobs.items() if name != _EVALUATOR}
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
    own = jobs[kind][index]
    return [own, *(address for address in addresses if address != own)]
