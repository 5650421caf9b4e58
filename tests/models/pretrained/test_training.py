"""Training computes the gradients that PyTorch does, and the same bits every time."""

import numpy as np
import pytest
import tensorflow as tf
import torch

from tests.support.published import TEXTS, padded, publish
from tests.support.steps import batch_of, prepared, update
from tfengine.builders.train_step import build_train_step
from tfengine.core.variables import Role
from tfengine.runtime.devices import strategy_for

LABELS = [0, 1, 1, 0, 1, 0]
ROWS = {
    "classifier": [{"text": t, "label": str(n)} for t, n in zip(TEXTS, LABELS, strict=True)],
    "transformer": [{"source": a, "target": b} for a, b in zip(TEXTS, TEXTS[::-1], strict=True)],
    "language_model": [{"text": text} for text in TEXTS],
}


def train_step_of(folder, kind, optimizer=None, **model):
    objective = {"label_smoothing": 0} if "dropout" in model else None
    model |= {"type": kind, "pretrained": str(folder)}
    run = prepared(
        folder,
        {
            "model": model,
            "data": {"train": ROWS[kind]},
            "optimizer": optimizer,
            "objective": objective,
        },
    )
    return build_train_step(run.builder, strategy_for("/CPU:0")), run.datasets["main"].train


def reference_loss(model, tokenizer, kind):
    inputs = padded(tokenizer.encode_batch(TEXTS), model.config)
    if kind == "classifier":
        return model(**inputs, labels=torch.tensor(LABELS)).loss
    texts = TEXTS[::-1] if kind == "transformer" else [f"{text}</s>" for text in TEXTS]
    targets = padded(tokenizer.encode_batch(texts), model.config)
    labels = targets["input_ids"].masked_fill(targets["attention_mask"] == 0, -100)
    return model(**(inputs if kind == "transformer" else targets), labels=labels).loss


@pytest.mark.parametrize(
    ("name", "kind"),
    [("bert", "classifier"), ("flan-t5", "transformer"), ("llama", "language_model")],
)
def test_each_gradient_equals_pytorchs(name, kind, tmp_path):
    model, tokenizer = publish(tmp_path, name, kind, ["0", "1"] if kind == "classifier" else ())
    train_step, corpus = train_step_of(tmp_path, kind, dropout=0)
    trial = train_step.trial({"main": [batch_of(corpus, range(len(TEXTS)))]})
    (loss := reference_loss(model, tokenizer, kind)).backward()
    assert trial.loss == pytest.approx(loss.item(), rel=1e-5)
    stored = {id(each.value): each.stored for each in train_step.network.models["main"].weights}
    gradients, ours = train_step.optimizer.packing.by_weight(trial.gradient), {}
    for path, weight in train_step.network.weights().items():
        ours |= stored[id(weight)].split(gradients[path].numpy())
    theirs = {name: weight.grad.numpy() for name, weight in model.named_parameters()}
    assert ours.keys() == theirs.keys()
    for key, gradient in theirs.items():
        np.testing.assert_allclose(ours[key], gradient, atol=2e-5, err_msg=key)


@pytest.mark.parametrize(
    ("name", "kind", "lora"),
    [
        ("bert", "classifier", True),
        ("flan-t5", "transformer", False),
        ("bart", "transformer", True),
        ("llama3", "language_model", False),
        ("gpt2", "language_model", True),
    ],
)
def test_no_sum_of_gradients_depends_on_a_race(name, kind, lora, tmp_path):
    """AddN starts from whichever buffer is free, so with three inputs a race picks the rounding."""
    publish(tmp_path, name, "base" if kind == "classifier" else kind)
    train_step, _ = train_step_of(tmp_path, kind, lora=lora)
    graph = train_step.accumulators["main"].function.get_concrete_function().graph
    assert max(len(op.inputs) for op in graph.get_operations() if op.type == "AddN") == 2
    assert train_step.accumulators["main"].reached == train_step.optimizer.weights.keys()


def test_updating_only_the_seen_rows_equals_adam_on_the_whole_table(tmp_path):
    publish(tmp_path, "bert", "classifier", ["0", "1"], vocab_size=9000)
    tables = []
    for decay in (None, 1e-30):  # Any decay moves every row, and this one by nothing.
        train_step, corpus = train_step_of(
            tmp_path, "classifier", {"weight_decay": decay}, dropout=0
        )
        for rows in ([0], [1, 2], [3], [0, 4]):
            update(train_step, {"main": [batch_of(corpus, rows)]}, 1e-2)
        (table,) = (
            w for w in train_step.network.weights(Role.TABLE).values() if w.shape[0] == 9000
        )
        tables.append(tf.identity(table))
        assert len(train_step.optimizer.packing.sparse) == (decay is None)
    np.testing.assert_allclose(*tables, atol=2e-5)
