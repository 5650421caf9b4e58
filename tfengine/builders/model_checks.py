"""Checks that a model keeps its side of the contract, on a few real examples."""

import contextlib
import math
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from tfengine.builders.evaluators import EvalModel
from tfengine.core.console import log
from tfengine.core.errors import RunError, UsageError
from tfengine.core.imports import wrap_user_errors
from tfengine.core.protocols import StepwiseModel
from tfengine.data.batching.loader import CorpusBatch
from tfengine.data.corpus import Corpus
from tfengine.evaluation.scorer import Scorer
from tfengine.training.step import TrainStep

_EXAMPLES = 8
_STEPS_COMPARED = 4
# A GPU may round the inputs of a matrix product to ten bits.
_TOLERANCES = {"/CPU:0": 1e-5, "/GPU:0": 2e-3}
_GRAPH_ADVICE = (
    "It runs in one graph for all batch and time sizes. Read sizes with tf.shape, branch on "
    "tensors with tf.cond, and make every variable by the end of the first call."
)


def check_users_code(
    train_step: TrainStep, eval_model: EvalModel, task: str, corpus: Corpus, device: str
) -> None:
    """Whatever would fail or mislead later is refused now."""
    config, scorer = eval_model.builder.config, eval_model.scorer(task)
    reads_outputs = any(metric.reads_outputs for metric in eval_model.builder.metrics(task))
    indices, longest = unlike_examples(corpus), corpus.widths().sum(axis=1).argmax()
    with _trying("A trial training step"):
        trial = train_step.trial({task: [CorpusBatch(corpus, indices)]})
    accumulator = train_step.accumulators[task]
    if trial.gradient is not None and not accumulator.reached:
        raise UsageError("The loss has no gradient for any weight. Keep the model differentiable.")
    graph = accumulator.function.get_concrete_function().graph
    _check_variables(graph, train_step.network.models[task])
    with _trying("A trial evaluation"):
        leak = not config.train.allow_padding_leak and padding_leak(scorer, corpus, device)
        scorer.sum_metrics(corpus, [np.array([longest])])
        _check_steps(scorer.model, corpus, device)
        scorer(
            corpus.select(indices[:2]), [], traces=2 if config.eval.traces or reads_outputs else 0
        )
    if leak:
        raise UsageError(leak)
    if _draws_unseeded(graph):
        log.warning(
            "The model draws from tf.random, whose state no checkpoint holds, so a resumed run "
            "will differ from an unbroken one. Draw with a keras.random.SeedGenerator."
        )


def unlike_examples(corpus: Corpus) -> np.ndarray:
    """From short to long. The very longest would pad every other row to its length."""
    order = np.argsort(corpus.widths().sum(axis=1), kind="stable")
    places = np.ceil(np.linspace(0, 0.99 * (len(order) - 1), _EXAMPLES)).astype(int)
    return order[np.unique(places)]


def padding_leak(scorer: Scorer, corpus: Corpus, device: str) -> str | None:
    """A batch's loss must be the sum of its examples' losses. Says what is wrong if it is not."""
    indices = unlike_examples(corpus)
    together, *each = (
        scorer.sum_metrics(corpus, [x])[0].totals["loss"][0] for x in [indices, *indices[:, None]]
    )
    alone = sum(each)
    equal = math.isclose(together, alone, rel_tol=_TOLERANCES[device], abs_tol=1e-6)
    if equal or not math.isfinite(alone):
        return None
    return (
        f"The model leaks padding or mixes its rows: {len(indices)} examples have a loss of "
        f"{together:.6f} in one batch, and of {alone:.6f} one by one. Mask the padding wherever "
        "the model pools, attends or runs backwards, and draw no noise outside training. To "
        "accept answers that depend on their neighbours, set train.allow_padding_leak to true."
    )


@contextlib.contextmanager
def _trying(activity: str) -> Iterator[None]:
    try:
        with wrap_user_errors(activity, _GRAPH_ADVICE):
            yield
    except RunError as error:
        raise UsageError(f"{activity} failed. {error}") from error


def _check_variables(graph: tf.Graph, model: keras.Model) -> None:
    values = [variable.value for variable in model.variables]
    # On several devices, a graph holds each one's own copy.
    known = {id(copy) for value in values for copy in (value, *getattr(value, "values", ()))}
    for variable in graph.variables:
        if id(variable) not in known:
            raise UsageError(
                f"The model uses a variable of shape {variable.shape} that Keras does not track, "
                "so it would be neither trained nor saved. Make it with self.add_weight, and keep "
                "layers in attributes."
            )


def _check_steps(model: keras.Model, corpus: Corpus, device: str) -> None:
    stepwise = isinstance(model, StepwiseModel)
    if not stepwise or not corpus.schema.teacher_forced:
        return
    batch = corpus.batch(unlike_examples(corpus)[-2:])
    inputs = {name: tf.constant(values) for name, values in batch.inputs.items()}
    forced = tf.nn.log_softmax(model(inputs, training=False)).numpy()
    tokens = inputs.pop(corpus.schema.target_name)
    state, tolerance = model.start_decoding(inputs), 100 * _TOLERANCES[device]
    real = corpus.schema.special_ids.mask(batch.targets).numpy()
    for step in range(min(_STEPS_COMPARED, int(real.sum(axis=1).min()))):
        logits, state = model.decode_step(tokens[:, step], state)
        expected = forced[:, step]
        if logits.shape != expected.shape:
            raise UsageError(
                f"decode_step must return logits of shape [batch, vocabulary], here "
                f"{list(expected.shape)}, and the new state. It returned {list(logits.shape)}."
            )
        if np.isfinite(expected).all() and not np.allclose(
            tf.nn.log_softmax(logits), expected, atol=tolerance
        ):
            raise UsageError(
                f"At step {step}, decode_step gives other logits than the model's own call. Make "
                "both compute the same, and let no position see a later target token."
            )


def _draws_unseeded(graph: tf.Graph) -> bool:
    definition = graph.as_graph_def()
    nodes = [
        *definition.node,
        *(n for f in definition.library.function for n in f.node_def),
    ]
    return any(node.op.startswith(("Random", "TruncatedNormal", "Multinomial")) for node in nodes)
