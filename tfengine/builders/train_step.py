"""Building the network that is trained, with its optimizer and its step."""

import contextlib
from collections.abc import Iterator

import keras
import tensorflow as tf

from tfengine.builders.builder import Builder
from tfengine.builders.placement import precision_of
from tfengine.builders.word_vectors import gradient_scales
from tfengine.core.errors import UsageError
from tfengine.core.placement import is_on_gpu
from tfengine.core.seeds import derive_seed, seeded_globally
from tfengine.core.variables import Network, Role
from tfengine.runtime.process_group import ProcessGroup
from tfengine.training.optimizer_step import Optimizer
from tfengine.training.specs import TaskSpec
from tfengine.training.step import TrainStep


def build_train_step(
    builder: Builder, strategy: tf.distribute.Strategy, lanes: int = 1
) -> TrainStep:
    config, precision = builder.config, precision_of(builder.config, strategy)
    try:
        with (
            strategy.scope(),
            seeded_globally(derive_seed(config.seed, "weights")),
            _building_for(precision),
        ):
            network = builder.network()
    except IndexError:  # The factory's own errors have been explained, so this is the lost scope.
        raise UsageError(
            "Building the model has reset TensorFlow's state. Remove clear_session() from "
            "model.factory, which is called several times in one run."
        ) from None
    tasks = {name: _task_spec(builder, network, name) for name in config.trained_tasks}
    scales = gradient_scales(builder.vocabularies, network) | _head_scales(builder, network)
    group = ProcessGroup(strategy)
    # Neither an all-reduce nor XLA takes a number of rows that depends on the data, and the host
    # would wait for a GPU to count them.
    takes_rows = (
        strategy.num_replicas_in_sync == 1 and not config.train.xla and not is_on_gpu(strategy)
    )
    optimizer = Optimizer(strategy, config.optimizer, network, scales, takes_rows, precision)
    if not optimizer.weights:
        raise UsageError(
            "With its vectors frozen, this model has nothing left to learn. Remove `frozen`, or "
            "give it more weights, such as a projection of its embeddings."
        )
    return TrainStep(group, network, tasks, optimizer, config.train, config.seed, lanes)


def _head_scales(builder: Builder, network: Network) -> dict[str, float]:
    """Weights that are new to a published model have further to go than its own."""
    if builder.config.pretrained is None:
        return {}
    scale = builder.config.model.head_rate_scale
    return dict.fromkeys(
        network.weights(Role.TRAINABLE).keys() - network.weights(Role.PRETRAINED).keys(), scale
    )


def _task_spec(builder: Builder, network: Network, name: str) -> TaskSpec:
    task = builder.config.trained_tasks[name]
    objective = builder.config.objective_of(task)
    return TaskSpec(
        network.models[name],
        builder.objective(network, task),
        builder.schema(task).batch_spec(),
        builder.config.all_tasks[task].weight,
        summed=objective.mean_over == "nothing",
        is_lean=objective.type not in ("policy_gradient", "custom")
        and getattr(network.models[task], "has_lean_graph", False),
        takes_int64_ids=objective.type == "likelihood"
        and getattr(network.models[task], "takes_int64_ids", False),
    )


@contextlib.contextmanager
def _building_for(precision: str) -> Iterator[None]:
    """Only the model that trains is built so. Scoring, prediction and exports keep float32."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(before if precision == "float32" else f"mixed_{precision}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
