"""Running a graph with little of Grappler, whose full set of passes takes seconds at each start."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

# The public options hold for the whole process, so they would also reach the supervisor's thread.
from tensorflow.python.eager import context

from tfengine.core.placement import is_on_gpu

# They remove the identities and the waits that tracing leaves. Without them a step is 3% slower.
_PASSES = ("pruning", "dependency")


@contextlib.contextmanager
def lightly_rewritten(strategy: tf.distribute.Strategy) -> Iterator[None]:
    """For this thread's calls on a CPU. What the other passes gain on a GPU is unmeasured."""
    if is_on_gpu(strategy):
        yield
        return
    eager = context.context()
    before = eager.function_call_options
    config = tf.compat.v1.ConfigProto.FromString(before.config_proto_serialized)
    rewriting = config.graph_options.rewrite_options
    rewriting.optimizers.extend(_PASSES)
    rewriting.meta_optimizer_iterations = rewriting.ONE
    eager.function_call_options = context.FunctionCallOptions(before.executor_type, config)
    try:
        yield
    finally:
        eager.function_call_options = before
