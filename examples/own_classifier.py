"""Your own classifier: any Keras model that maps ids to logits.

python examples/own_classifier.py runs/own_classifier
"""

import random
import sys

import keras

import tfengine


def build_classifier(spec, width=32):
    text = keras.Input([None], dtype="int32", name="text")
    vectors = keras.layers.Embedding(spec.vocabulary_sizes["text"], width, mask_zero=True)(text)
    state = keras.layers.GRU(width)(vectors)  # The mask keeps padding out.
    logits = keras.layers.Dense(spec.vocabulary_sizes["label"])(state)
    return keras.Model({"text": text}, logits)


def review(draw):
    """Made-up data, in which `not` turns the verdict round."""
    filler = draw.choices(["the", "film", "was", "really", "quite"], k=draw.randint(0, 12))
    negated, good = draw.random() < 0.5, draw.random() < 0.5
    words = [*filler, *["not"] * negated, "good" if good else "bad"]
    return {"text": " ".join(words), "label": "positive" if good != negated else "negative"}


def main(model_dir):
    draw = random.Random(0)
    config = {
        "model": {"factory": build_classifier, "options": {"width": 32}},
        "data": {
            "train": [review(draw) for _ in range(2000)],
            "dev": {"fraction": 0.1},
            "tokenizer": "words",
        },
        "batching": {"size": 32},
        "optimizer": {"learning_rate": 0.01},
        "schedule": "constant",
        "train": {"max_epochs": 3},
    }
    result = tfengine.train(model_dir, config)
    for prediction in tfengine.predict(model_dir, ["the film was not bad", "quite bad"]):
        print(prediction["label"])
    return result


if __name__ == "__main__":
    main(sys.argv[1])
