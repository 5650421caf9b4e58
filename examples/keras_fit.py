"""The batcher alone, feeding `keras.Model.fit`: is there a 1 in the list?

python examples/keras_fit.py
"""

import keras
import numpy as np

import tfengine


def main():
    keras.utils.set_random_seed(0)
    draw = np.random.default_rng(0)
    lists = [draw.integers(1, 30, draw.integers(1, 50)) for _ in range(2000)]
    examples = [(ids, int(1 in ids)) for ids in lists]
    model = keras.Sequential(
        [
            keras.layers.Embedding(30, 8),
            keras.layers.GlobalMaxPooling1D(),
            keras.layers.Dense(1, activation="sigmoid"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
    return model.fit(
        tfengine.batches(examples[200:], max_tokens=1024),
        validation_data=tfengine.batches(examples[:200], max_tokens=1024),
        epochs=3,
        verbose=2,
    )


if __name__ == "__main__":
    main()
