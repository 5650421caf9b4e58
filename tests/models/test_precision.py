"""A mixed policy only rounds, and XLA changes nothing."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models.test_sentence_pair import TEXTS, inputs_of
from tests.support.networks import spec
from tfengine.core.batch import Batch
from tfengine.core.products import product
from tfengine.graphs.trees import BinaryTrees, Tree
from tfengine.models.classifier import Tagger, TaggerOptions
from tfengine.models.editor import Editor, EditorOptions
from tfengine.models.language_model import LanguageModelOptions, LstmModel
from tfengine.models.recurrent.network import Recurrent
from tfengine.models.recurrent.options import PlanningOptions, RecurrentOptions
from tfengine.models.retrieval.retrieve_and_edit import CopyingEditor, RetrieveAndEditOptions
from tfengine.models.sentence_pair import SentencePair, SentencePairOptions
from tfengine.models.transformer import Transformer, TransformerOptions
from tfengine.models.tree_lstm import TreeLstm, TreeLstmOptions
from tfengine.objectives.likelihood import Likelihood, LikelihoodOptions
from tfengine.training.orthogonal import orthogonalized

SPEC = spec(source=7, target=7, text=7, tags=7, label=7, tree=7)
IDS = np.array([[5, 4, 6], [4, 3, 0]], "int32")
INPUTS = {"source": IDS[::-1], "target": IDS, "text": IDS}
BLOCKS = {"layers": 1, "width": 8, "feed_forward": 8, "heads": 2}
MODELS = {
    "transformer": (Transformer, TransformerOptions(**BLOCKS, dropout=0)),
    "tagger": (Tagger, TaggerOptions(**BLOCKS)),
    "recurrent": (Recurrent, RecurrentOptions(width=8)),
    "planning": (Recurrent, PlanningOptions(width=8, plan_steps=2)),
    "lstm": (LstmModel, LanguageModelOptions(width=8, layers=1)),
    "editor": (Editor, EditorOptions(width=8, edit=4)),
    "copying": (CopyingEditor, RetrieveAndEditOptions(width=8, copy_positions=3)),
    "pairs": (SentencePair, SentencePairOptions(width=4, layers=1, filter_widths=[3])),
    "tree": (TreeLstm, TreeLstmOptions(width=4)),
}
QUICK = ("transformer", "recurrent", "tree")


def build(name, policy="float32"):
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(policy)
    try:
        kind, options = MODELS[name]
        return kind(SPEC, options)
    finally:
        keras.config.set_dtype_policy("float32")


def loss_and_gradient(model, inputs=INPUTS, targets=IDS):
    if isinstance(model, SentencePair):
        inputs, targets = inputs_of(TEXTS), IDS[:, 0]
    if isinstance(model, TreeLstm):
        trees, tree = BinaryTrees(4), Tree("(1 (1 (1 a) (1 b)) (1 c))", True, iter(IDS[0]).__next__)
        inputs, targets = {"tree": trees.merge([trees.schedule(tree)])}, IDS.reshape(1, 6)[:, :5]
    tensors = tf.nest.map_structure(tf.convert_to_tensor, (inputs, targets))
    batch = Batch(*tensors, tf.cast(targets > 0, tf.float32), None, carry=tf.zeros([0, 0]))
    with tf.GradientTape() as tape:
        loss = Likelihood(LikelihoodOptions())(model, batch, True).loss.sum
    parts = tape.gradient(loss, [weight.value for weight in model.trainable_weights])
    return loss, tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0)


@functools.cache
def exact(name):
    return loss_and_gradient(build(name))


@pytest.mark.parametrize(
    ("name", "policy", "tolerance"),
    [
        pytest.param(name, "mixed_bfloat16", 0.05, marks=[] if name in QUICK else pytest.mark.slow)
        for name in MODELS
    ]
    + [(name, "mixed_float16", 0.005) for name in QUICK],
)
def test_a_mixed_gradient_is_float32_and_near_the_exact_one(name, policy, tolerance):
    for got, expected in zip(loss_and_gradient(build(name, policy)), exact(name), strict=True):
        assert got.dtype == tf.float32
        assert np.linalg.norm(got - expected) < tolerance * np.linalg.norm(expected)
    assert np.linalg.norm(got - expected) > 1e-5 * np.linalg.norm(expected)


def test_rows_that_only_round_a_product_up_change_nothing():
    """Only a graph for any number of rows pads them."""
    model = build("transformer", "mixed_bfloat16")
    ids = tf.TensorSpec([None, None], tf.int32)
    signature = [dict.fromkeys(INPUTS, ids), ids]
    step = tf.function(functools.partial(loss_and_gradient, model), signature, autograph=False)
    assert any(op.type == "Pad" for op in step.get_concrete_function().graph.get_operations())
    for got, expected in zip(step(INPUTS, IDS), loss_and_gradient(model), strict=True):
        assert np.linalg.norm(got - expected) < 0.01 * np.linalg.norm(expected)


@given(st.integers(1, 70), st.sampled_from([(False, False), (True, False), (False, True)]))
@settings(max_examples=12)
def test_a_padded_product_equals_a_plain_one(rows, transposes):
    draw = np.random.default_rng(rows)
    a = draw.integers(-2, 3, (rows, 3)).astype("float32")  # Small whole numbers stay exact.
    b = draw.integers(-1, 2, (rows if transposes[0] else 3, 3)).astype("float32")
    expected = (a.T if transposes[0] else a) @ (b.T if transposes[1] else b)
    np.testing.assert_array_equal(padded_product(*transposes)(a, b), expected)


@functools.cache
def padded_product(*transposes):
    signature = [tf.TensorSpec([None, 3]), tf.TensorSpec([None if transposes[0] else 3, 3])]
    return tf.function(lambda a, b: product(a, b, "bfloat16", *transposes), signature, False)


def test_muon_finds_nearly_the_same_directions_in_bfloat16():
    draw = np.random.default_rng(0)
    matrices = [draw.normal(size=shape).astype("float32") for shape in [(24, 64), (64, 24)]]
    pairs = zip(orthogonalized(matrices, "bfloat16"), orthogonalized(matrices), strict=True)
    for got, expected in pairs:
        # Processors without bfloat16 round more. The matrix itself has a cosine of about 0.95.
        cosine = np.vdot(got, expected) / np.linalg.norm(got) / np.linalg.norm(expected)
        assert cosine > 0.99 and not np.array_equal(got, expected)


def test_every_product_of_a_transformer_follows_the_policy_of_its_making():
    step = tf.function(
        functools.partial(loss_and_gradient, build("transformer", "mixed_float16")), autograph=False
    )
    products = [
        op for op in step.get_concrete_function().graph.get_operations() if "MatMul" in op.type
    ]
    # The one exception scores again the labels whose probability underflows.
    assert [op.outputs[0].dtype for op in products if op.outputs[0].dtype != tf.float16] == [
        tf.float32
    ]


def test_xla_compiles_the_transformers_step_to_the_same_loss_and_gradient():
    step = functools.partial(loss_and_gradient, build("transformer"))
    compiled = tf.function(step, jit_compile=True, autograph=False)(INPUTS, IDS)
    for got, expected in zip(compiled, exact("transformer"), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-4)
