"""From a config's parts to the learner that trains them."""

import dataclasses

import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.seeds import derive_seed, seeded_globally
from tfengine.experiment.parts import Parts
from tfengine.experiment.pretrained import gradient_scales
from tfengine.training.guard import Guard
from tfengine.training.learner import Learner
from tfengine.training.tasks import Task


def build_learner(parts: Parts, strategy: tf.distribute.Strategy) -> Learner:
    config = parts.config
    try:
        with strategy.scope(), seeded_globally(derive_seed(config.seed, "weights")):
            network = parts.network()
    except IndexError:  # The factory's own errors have been explained, so this is the lost scope.
        raise UsageError(
            "Building the model has reset TensorFlow's state. Remove clear_session() from "
            "model.factory, which is called several times in one run."
        ) from None
    tasks = [
        Task(
            name,
            parts.objective(network, name),
            parts.schema(name).batch_spec(),
            options.weight,
            summed=config.objective_of(name).mean_over == "nothing",
        )
        for name, options in config.all_tasks.items()
    ]
    if config.prelude:
        tasks.append(dataclasses.replace(tasks[0], name=config.prelude))
    scales = gradient_scales(parts.vocabularies, network)
    if not any(scales.get(name, 1) for name in network.weights(trainable=True)):
        raise UsageError(
            "With its vectors frozen, this model has nothing left to learn. Remove `frozen`, or "
            "give it more weights, as model.embedding gives a retriever."
        )
    guard = Guard(config.optimizer, config.train.max_nonfinite)
    return Learner(strategy, network, tasks, config.optimizer, guard, config.seed, scales)
