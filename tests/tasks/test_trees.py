import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfengine
from tests.support import runs
from tests.support.networks import affine, disturbed, sigmoid
from tests.support.steps import prepared
from tfengine import UsageError
from tfengine.data.batching.sampler import BatchingOptions, BatchSampler
from tfengine.evaluation.metrics import EvalPrediction
from tfengine.tasks.trees import binary_accuracy, node_accuracy

TREES = ["(3 (2 a) (4 b))", "(0 c)", "( (1 (1 c) (2 2\u00a01/2) (0 c)) )", "(2 (2 (2 a)) (2 a))"]
CHAIN = "(1 " * 5000 + "(0 c)" + " (2 a))" * 5000


def config(folder, trees=TREES, **model):
    (folder / "trees.txt").write_text("\n".join(trees), "utf-8")
    model = {"type": "tree_lstm", "width": 4, **model}
    return {"model": model, "data": {"train": {"tree": folder / "trees.txt"}}}


@pytest.mark.slow
def test_the_commands_take_a_lone_leaf_a_wide_node_and_a_chain_5000_deep(tmp_path, cli, capsys):
    run, options = tmp_path / "run", config(tmp_path, [*TREES, "", CHAIN])
    (tmp_path / "dev.txt").write_text("\n".join(TREES), "utf-8")
    options["data"]["dev"] = {"tree": tmp_path / "dev.txt"}
    tfengine.train(run, options | {"train": {"max_epochs": 1}, "schedule": "constant"})
    (record,) = runs.log(run)
    assert (record["examples"], record["target_tokens"]) == (5, 3 + 1 + 4 + 4 + 10_001)
    assert record["padded_target_tokens"] == record["target_tokens"] and record["gradient_norm"] > 0
    scores = runs.scores(run)[1]["metrics"]
    assert list(scores) == ["accuracy", "node_accuracy", "binary_accuracy", "loss"]
    assert tfengine.watch(run)[0]["metrics"] == scores

    labelled = tfengine.predict(run, TREES)
    found = " ".join(each["node_labels"] for each in labelled).split()
    assert scores["node_accuracy"] == pytest.approx(
        100 * np.mean(np.equal(found, list("324011202222")))
    )
    assert scores["accuracy"] == 25 * sum(
        a["label"] == b for a, b in zip(labelled, "3012", strict=True)
    )
    (tmp_path / "bare.txt").write_text("( a b )\nc\n")
    bare = ["--input", tmp_path / "bare.txt", "--format=jsonl", "--set", "data.node_labels=false"]
    assert cli("predict", "--model_dir", run, *bare) == 0
    for line, expected in zip(capsys.readouterr().out.splitlines(), labelled[:2], strict=True):
        assert json.loads(line)["probabilities"] == pytest.approx(
            expected["probabilities"], abs=1e-6
        )


def test_the_cell_follows_the_equations_and_root_training_sees_only_roots(tmp_path):
    ready = prepared(tmp_path, config(tmp_path, train_on="root"))
    model = disturbed(lambda: ready.builder.network().models["main"])
    leaf, branch = model.batcher.operations.values()
    words = ready.builder.vocabularies.of_task("main")["tree"].tokens()

    def state(tree):
        if isinstance(tree, str):
            i, j, o = np.split(affine(leaf.gates, leaf.embedding.table()[4 + words.index(tree)]), 3)
            c = 0
        else:
            (left, left_c), (right, right_c) = map(state, tree)
            i, j, f, g, o = np.split(affine(branch.gates, left, right), 5)
            c = sigmoid(f + 1) * left_c + sigmoid(g + 1) * right_c
        c = c + sigmoid(i) * np.tanh(j)
        return sigmoid(o) * np.tanh(c), c

    batch = ready.datasets["main"].train.batch(np.arange(4))
    shapes = [("a", "b"), "c", (("c", "2_1/2"), "c"), ("a", "a")]
    expected = [[affine(model.readout, state(each)[0])] for each in shapes]
    np.testing.assert_allclose(model(batch.inputs), expected, atol=1e-5)
    assert batch.targets.tolist() == [[3], [0], [1], [2]]


def test_trees_without_labels_take_theirs_from_a_column(tmp_path):
    rows = [{"tree": "( ( a b ) c )", "label": "very good"}, {"tree": "a", "label": "bad"}]
    options = {"model": "tree_lstm", "data": {"train": rows, "node_labels": False}}
    batch = prepared(tmp_path, options).datasets["main"].train.batch(np.arange(2))
    assert batch.targets.tolist() == [[1], [0]] and batch.inputs["tree"]["calls"].tolist() == [5, 1]
    with pytest.raises(UsageError, match=r"set data\.node_labels to false"):
        prepared(tmp_path, options, {"data.node_labels": True})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data.node_labels": False}, r"data\.train\.label is missing"),
        ({"data.tokenizer": {"split_punctuation": True}}, "Remove split_punctuation"),
        ({"data.too_long": "truncate"}, "cannot be cut"),
        ({"eval.metrics": "binary_accuracy"}, "does not apply to these labels"),
    ],
)
def test_what_cannot_work_with_trees_is_refused(tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        prepared(tmp_path, config(tmp_path, ["(0 a)", "(1 b)"]), changes)


def test_other_labels_have_no_binary_accuracy_and_other_batching_keys_keep_the_size(tmp_path):
    ready = prepared(tmp_path, config(tmp_path, ["(NP a)"]), {"batching.shuffle": False})
    assert [each.name for each in ready.builder.metrics("main")] == [
        "accuracy",
        "node_accuracy",
        "loss",
    ]
    assert (ready.config.batching.size, ready.config.batching.shuffle) == (32, False)


def test_an_unbalanced_bracket_gets_its_line_and_column(tmp_path):
    with pytest.raises(UsageError, match=r"trees\.txt:2:10: this bracket is never closed"):
        prepared(tmp_path, config(tmp_path, [TREES[0], "(3 (2 a) (4 b"]))


@given(st.lists(st.integers(1, 30), min_size=1, max_size=40), st.integers(30, 80))
def test_a_node_budget_bounds_the_sum_and_fills_each_batch(sizes, budget):
    options = BatchingOptions(max_tokens=budget, shuffle=False)
    batches = BatchSampler(options, np.array(sizes)[:, None], padded=False).batches(1)
    assert np.concatenate(batches).tolist() == list(range(len(sizes)))
    for batch in batches:
        total = sum(sizes[each] for each in batch)
        assert total <= budget < total + [*sizes, budget][batch[-1] + 1]


def test_binary_accuracy_compares_sums_and_node_accuracy_weighs_nodes():
    # The likeliest class is 0, and yet the positive side is the likelier.
    predictions = [{"probabilities": [0.4, 0, 0, 0.3, 0.3]}] * 4
    scored = EvalPrediction({}, ["0"] * 4, ["3", "4", "2", "1"], predictions)
    assert binary_accuracy(list("01234")).compute(scored) == pytest.approx(200 / 3)
    outputs = [{"node_labels": "3 2 4"}, {"node_labels": "1"}]
    assert (
        node_accuracy("tree").compute(EvalPrediction({}, [], [], outputs, {"tree": TREES[:2]}))
        == 75
    )
