"""The workers that train one run together, and what passes between them."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

# No public call ends a collective that another worker is waiting in.
from tensorflow.python.eager import context as eager

# Far from the keys that the strategy gives its own collectives.
_KEY = 2**24
_LEAST_MESSAGE_BITS = 8
# TensorFlow wraps an error's message in text of its own, and cuts a long one.
_REASON = re.compile(r"<reason>(.*?)</reason>", re.DOTALL)
_LONGEST_REASON = 300

# The order to do nothing, which only lets the other workers answer.
WAIT = "wait"


class ProcessGroup:
    """The workers of one run. With one worker, these methods do no communication.

    All workers must call the sums, `broadcast` and `exchange` in the same order.
    Only the chief decides. It announces each thing that it does to the weights with `order`, and
    the others hear of it from `await_order` and do the same.
    """

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy = strategy
        self.replicas = len(strategy.extended.worker_devices)  # of this worker
        self.size = strategy.num_replicas_in_sync // self.replicas
        self.rank = 0
        if self.size > 1:
            resolver = strategy.cluster_resolver
            has_chief = "chief" in resolver.cluster_spec().jobs
            self.rank = resolver.task_id + (has_chief and resolver.task_type != "chief")
        self.signal_number: int | None = None  # one that another worker has received
        self._sum = tf.function(self._all_reduce, autograph=False)

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def all_reduce(self, by_replica: Sequence[Any]) -> list[Any]:
        """Takes a nest of tensors for each device, and gives each the sum of all workers'."""
        return list(
            by_replica if self.strategy.num_replicas_in_sync == 1 else self._sum(by_replica)
        )

    def sum_over_workers(self, tensors: Any) -> Any:
        """Adds up a nest of tensors, without the host reading them."""
        if self.size == 1:
            return tensors
        zeros = [tf.nest.map_structure(tf.zeros_like, tensors) for _ in range(1, self.replicas)]
        return self.all_reduce([tensors, *zeros])[0]

    def distributed(self, by_replica: Sequence[Any]) -> Any:
        """Makes one argument for `strategy.run` of a value for each of this worker's devices."""
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: by_replica[context.replica_id_in_sync_group % self.replicas]
        )

    def map(self, function: Callable[..., Any], *by_replica: Sequence[Any]) -> list[Any]:
        """Calls `function` for each device, with that device's arguments, and runs it there."""
        results = []
        for device, *arguments in zip(
            self.strategy.extended.worker_devices, *by_replica, strict=True
        ):
            with tf.device(device):
                results.append(function(*arguments))
        return results

    def broadcast(self, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        """Returns the chief's values of these tensors."""
        if not tensors:
            return []
        return self.sum_over_workers(
            tensors if self.is_chief else [tf.zeros_like(x) for x in tensors]
        )

    def exchange(self, value: Any) -> list[Any]:
        """Every worker's value, the chief's first. It travels as JSON, from host to host."""
        if self.size == 1:
            return [value]
        text = json.dumps([self.rank, value]).encode()
        longest = int(self._gather(np.array([len(text)], np.int32), 0).max())
        bits = max(_LEAST_MESSAGE_BITS, longest.bit_length())
        texts = self._gather(np.frombuffer(text.ljust(2**bits), np.int32), bits)
        return [value for _, value in sorted(json.loads(each.tobytes()) for each in texts)]

    def order(self, kind: str, **details: Any) -> None:
        """Does nothing on the other workers, so that they can run the chief's own code."""
        if self.is_chief:
            _, *signals = self.exchange([kind, details])
            self.signal_number = next(filter(None, signals), self.signal_number)

    def await_order(self, signal_number: int | None = None) -> tuple[str, dict[str, Any]]:
        """In return, the chief learns whether this worker has been asked to stop."""
        kind, details = self.exchange(signal_number)[0]
        return kind, details

    def abandon(self, reason: str) -> None:
        """Makes each exchange with this worker fail from now on, even one that has begun."""
        text = reason[:_LONGEST_REASON].encode(errors="backslashreplace").decode()
        eager.context().abort_collective_ops(tf.errors.ABORTED, f"<reason>{text}</reason>")

    def _all_reduce(self, by_replica: Sequence[Any]) -> Any:
        def on_replica(tensors: Any) -> Any:
            context = tf.distribute.get_replica_context()
            leaves = [tf.identity(x) for x in tf.nest.flatten(tensors)]  # Arguments have no device.
            # One call joins its tensors, so they must be of one type.
            sums = {
                dtype: iter(context.all_reduce("SUM", [x for x in leaves if x.dtype == dtype]))
                for dtype in dict.fromkeys(x.dtype for x in leaves)
            }
            return tf.nest.pack_sequence_as(tensors, [next(sums[x.dtype]) for x in leaves])

        sums = self.strategy.run(on_replica, (self.distributed(by_replica),))
        return self.strategy.experimental_local_results(sums)

    def _gather(self, words: np.ndarray, kind: int) -> np.ndarray:
        """A collective keeps its first shape, so each `kind` of message has one of its own."""
        with tf.device("/CPU:0"):
            return tf.raw_ops.CollectiveGatherV2(
                input=words[None],
                group_size=self.size,
                group_key=_KEY,
                instance_key=_KEY + kind,
                ordering_token=[],
            ).numpy()


def reason_in(error: tf.errors.OpError) -> str | None:
    """Finds what the worker that abandoned the group has said."""
    found = _REASON.search(error.message)
    return found[1] if found else None
