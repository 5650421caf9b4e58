"""From a config's parts to the learner that trains them."""

import contextlib
import dataclasses
from collections.abc import Iterator

import keras
import tensorflow as tf

from tfengine.builders.builder import Builder
from tfengine.builders.word_vectors import gradient_scales
from tfengine.core.errors import UsageError
from tfengine.core.seeds import derive_seed, seeded_globally
from tfengine.training.learner import Learner
from tfengine.training.specs import TaskSpec


def build_learner(builder: Builder, strategy: tf.distribute.Strategy, lanes: int = 1) -> Learner:
    config = builder.config
    try:
        with (
            strategy.scope(),
            seeded_globally(derive_seed(config.seed, "weights")),
            _building_for(config.train.precision),
        ):
            network = builder.network()
    except IndexError:  # The factory's own errors have been explained, so this is the lost scope.
        raise UsageError(
            "Building the model has reset TensorFlow's state. Remove clear_session() from "
            "model.factory, which is called several times in one run."
        ) from None
    tasks = [
        TaskSpec(
            name,
            builder.objective(network, name),
            builder.schema(name).batch_spec(),
            options.weight,
            summed=config.objective_of(name).mean_over == "nothing",
            is_lean=config.objective_of(name).type == "likelihood"
            and getattr(network.models[name], "has_lean_graph", False),
        )
        for name, options in config.all_tasks.items()
    ]
    if config.prelude:
        tasks.append(dataclasses.replace(tasks[0], name=config.prelude))
    scales = gradient_scales(builder.vocabularies, network)
    if not any(scales.get(name, 1) for name in network.weights(trainable=True)):
        raise UsageError(
            "With its vectors frozen, this model has nothing left to learn. Remove `frozen`, or "
            "give it more weights, as model.embedding gives a retriever."
        )
    rule, seed = config.optimizer, config.seed
    return Learner(strategy, network, tasks, rule, config.train, seed, scales, lanes)


@contextlib.contextmanager
def _building_for(precision: str) -> Iterator[None]:
    """Only the model that trains is built so. Scoring, prediction and exports keep float32."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(before if precision == "float32" else f"mixed_{precision}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
