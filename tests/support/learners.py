"""A learner without the loop around it."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.support import runs
from tfengine.data.feeds import Delivery
from tfengine.experiment.learners import build_learner
from tfengine.experiment.preparation import prepare, request
from tfengine.storage.run_directory import RunDirectory


def prepared(folder, options, overrides=()):
    run = RunDirectory(folder / "unused")
    return prepare(run, request(run, options, overrides, None))


def delivery(corpus, indices):
    return Delivery.of(corpus, np.array(indices))


def compare_with_replicas(folder):
    """Needs a process in which TensorFlow has not started its devices."""
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    ready = prepared(Path(folder), runs.config(folder, model=runs.own_model("Bigram", dropout=0.0)))
    results = []
    for strategy in (
        tf.distribute.OneDeviceStrategy("/CPU:0"),
        tf.distribute.MirroredStrategy(["/CPU:0", "/CPU:1"]),
    ):
        learner = build_learner(ready.parts, strategy)
        for indices in (range(7), [8], range(9, 11)):
            learner.update({"main": [delivery(ready.materials["main"].train, indices)]}, 0.01)
        results.append({name: each.numpy() for name, each in learner.variables().items()})
    runs.assert_close(*results, 1e-5)
