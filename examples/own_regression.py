"""Regression on float features of uneven length: how far did a walk go?

python examples/own_regression.py runs/own_regression
"""

import sys

import keras
import numpy as np
import tensorflow as tf

import tfengine


class Odometer(keras.Model):
    def __init__(self, spec):
        super().__init__()
        self.hidden = keras.layers.Dense(32, activation="relu")
        self.readout = keras.layers.Dense(1)

    def call(self, inputs):
        per_step = self.readout(self.hidden(inputs["features"]))[:, :, 0]
        return tf.reduce_sum(tf.where(inputs["features_mask"], per_step, 0.0), axis=1)


def main(model_dir):
    draw = np.random.default_rng(0)
    walks = [draw.normal(size=(draw.integers(1, 30), 2)) for _ in range(2000)]
    examples = [{"features": walk, "value": np.hypot(*walk.T).sum()} for walk in walks]
    config = {
        "model": {"factory": Odometer},
        "data": {"train": examples[200:], "dev": examples[:200]},
        "batching": {"max_tokens": 512},
        "optimizer": {"learning_rate": 0.02},
        "schedule": {"warmup_steps": 20},
        "train": {"max_steps": 400},
        "eval": {"metrics": ["mae", "mse"]},
    }
    result = tfengine.train(model_dir, config)
    print(tfengine.predict(model_dir, [[[0.6, 0.8], [0.0, -1.0]]])[0]["value"])  # close to 2
    return result


if __name__ == "__main__":
    main(sys.argv[1])
