"""Built-in layers with weights in which no mistake can hide, and the arithmetic to check them."""

import keras
import numpy as np

from tfengine.core.spec import ModelSpec


def spec(shared=True, **sizes):
    return ModelSpec(tuple(sizes), sizes, shared)


def disturbed(build, *arguments):
    keras.utils.set_random_seed(0)
    layer, draw = build(*arguments), np.random.default_rng(0)
    for weight in layer.trainable_weights:
        weight.assign(weight.numpy() + draw.normal(0, 0.3, weight.shape))
    return layer


def affine(linear, *inputs):
    shift = 0 if linear.bias is None else linear.bias.numpy()
    return np.concatenate(inputs, axis=-1) @ linear.kernel.numpy() + shift


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def lstm(layer, inputs):
    """The states and the input gates along one sequence."""
    h = c = np.zeros(layer.width)
    states, gates = [], []
    for x in inputs:
        i, j, f, o = np.split(affine(layer.from_input, x) + affine(layer.from_state, h), 4)
        c = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(j)
        states.append(h := sigmoid(o) * np.tanh(c))
        gates.append(sigmoid(i))
    return np.array(states), np.array(gates)
