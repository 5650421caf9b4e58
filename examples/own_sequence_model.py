"""Your own sequence model, which learns to sort digits. Two more methods give it beam search.

python examples/own_sequence_model.py runs/own_sequence_model
"""

import random
import sys

import keras
import tensorflow as tf

import tfengine


class Sorter(keras.Model):
    def __init__(self, spec, width=64):
        super().__init__()
        self.embedding = keras.layers.Embedding(spec.vocabulary_sizes["source"], width)
        self.decoder = keras.layers.GRU(width, return_sequences=True)
        self.readout = keras.layers.Dense(spec.vocabulary_sizes["target"])

    def call(self, inputs):
        start = self.start_decoding(inputs)
        return self.readout(self.decoder(self.embedding(inputs["target"]), initial_state=start))

    def start_decoding(self, inputs):
        real = tf.cast(inputs["source"] != 0, tf.float32)[:, :, None]
        return tf.reduce_sum(self.embedding(inputs["source"]) * real, axis=1)

    def decode_step(self, tokens, state):
        state, _ = self.decoder.cell(self.embedding(tokens), [state])
        return self.readout(state), state


def main(model_dir):
    draw = random.Random(0)
    lists = [draw.choices(range(10), k=draw.randint(1, 6)) for _ in range(5000)]
    config = {
        "model": {"factory": Sorter},
        "data": {
            "train": [{"source": digits, "target": sorted(digits)} for digits in lists],
            "dev": {"examples": 200},
        },
        "batching": {"max_tokens": 400},
        "optimizer": {"learning_rate": 0.02},
        "schedule": {"warmup_steps": 20},
        "train": {"max_steps": 300},
        "eval": {"metrics": ["exact_match"]},
    }
    result = tfengine.train(model_dir, config)
    print(tfengine.predict(model_dir, [[7, 2, 9, 4]])[0]["text"])
    return result


if __name__ == "__main__":
    main(sys.argv[1])
