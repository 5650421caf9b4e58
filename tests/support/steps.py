"""A training step without the loop around it."""

import numpy as np
import tensorflow as tf

import tfengine
from tfengine.builders.preparation import prepare, request
from tfengine.data.batching.loader import CorpusBatch
from tfengine.storage.run_directory import RunDirectory


def prepared(folder, options, overrides=()):
    run = RunDirectory(folder / "unused")
    return prepare(run, request(run, options, overrides, None))


def batch_of(corpus, indices):
    return CorpusBatch(corpus, np.array(indices))


def tensors_of(batch):
    return batch.shard(np.arange(len(batch)), 1)


def update(train_step, batches, rate):
    train_step(batches, rate)
    (info,) = train_step.read()
    return info


def train_on_two_devices(run, config):
    """Needs a process in which TensorFlow has not started its devices."""
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    tfengine.train(run, config, {"train.read_every": 3}, device="cpu")
