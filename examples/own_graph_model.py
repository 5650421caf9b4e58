"""Your own graph model, which learns arithmetic modulo 5: python own_graph_model.py MODEL_DIR"""

import ast
import random
import sys

import tensorflow as tf
from keras import Model, Sequential, layers

import tfengine


class Arithmetic(tfengine.GraphLanguage):
    output = vector = tf.TensorSpec([32])
    digit = tfengine.Operation([tf.TensorSpec([], tf.int32)], [vector])
    plus = tfengine.Operation([vector, vector], [vector])
    times = tfengine.Operation([vector, vector], [vector])

    def describe(self, node):
        node = ast.parse(node, mode="eval").body if isinstance(node, str) else node
        if isinstance(node, ast.Constant):
            return self.digit(node.value)
        operation = self.plus if isinstance(node.op, ast.Add) else self.times
        return operation(self.describe(node.left), self.describe(node.right))


class Calculator(Model):
    def __init__(self, spec):
        super().__init__()
        cells = {"digit": layers.Embedding(5, 32, "orthogonal")}
        for name in ("plus", "times"):
            hidden, result = layers.Dense(128, "relu"), layers.Dense(32, "tanh")
            cells[name] = Sequential([layers.Concatenate(), hidden, result])
        self.batcher = tfengine.DynamicBatcher(Arithmetic(), **cells)
        self.readout = layers.Dense(spec.vocabulary_sizes["label"])

    def call(self, inputs):
        return self.readout(self.batcher(inputs["graph"]).values)


def expression(draw, depth):
    if depth == 0 or draw.random() < 0.3:
        return (value := draw.randrange(5)), str(value)
    (a, left), (b, right), sign = *(expression(draw, depth - 1) for _ in "ab"), draw.choice("+*")
    return (a + b if sign == "+" else a * b) % 5, f"({left}{sign}{right})"


def main(model_dir):
    drawn = (expression(random.Random(n), depth=1 + n % 3) for n in range(4000))
    data = {"train": [{"graph": text, "label": n} for n, text in drawn], "dev": {"fraction": 0.1}}
    config = {"model": {"factory": Calculator, "language": Arithmetic}, "data": data}
    result = tfengine.train(model_dir, config, {"train.max_steps": 500, "schedule.warmup_steps": 9})
    print(tfengine.predict(model_dir, ["(1 + 2) * 4 + 2 * (3 + 3)"])[0]["label"])
    return result


if __name__ == "__main__":
    main(sys.argv[1])
