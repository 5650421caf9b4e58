import numpy as np
import pytest
import tensorflow as tf

import tfengine
from tests.support.networks import affine
from tests.support.steps import prepared
from tfengine import UsageError
from tfengine.builders import phases
from tfengine.builders.evaluators import EvalModel
from tfengine.core.spec import FIRST_UNLISTED_ID
from tfengine.evaluation.metrics import EvalPrediction
from tfengine.evaluation.options import SampleOptions
from tfengine.inference.predict import InferenceModel
from tfengine.models.retrieval.copying import Copies, merged
from tfengine.storage.index import IndexFolder
from tfengine.tasks.retrieval import recall_at
from tfengine.tasks.retrieval_index import RetrievalCorpus, approximate_neighbours, exact_neighbours

ROWS = [{"source": f"ant {'bee ' * n}", "target": f"ant word{n % 3}"} for n in range(5)]


def built(folder, model, **sections):
    options = {"model": model, "data": {"train": ROWS, "tokenizer": {"type": "words", "size": 6}}}
    ready = prepared(folder, options | sections)
    network = ready.builder.network()
    return ready, network, network.models["main"], ready.builder.hooks(network)


def test_the_approximate_index_agrees_with_exact_search_and_nothing_finds_itself():
    vectors = np.random.default_rng(0).normal(size=(1500, 16)).astype("f")
    vectors = np.concatenate([vectors, vectors[:100]])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    scores = vectors @ vectors.T - 9 * np.eye(len(vectors))
    for search, recall in [(exact_neighbours, 1), (approximate_neighbours, 0.98)]:
        found = search(vectors)
        assert (found != np.arange(len(vectors))).all()
        assert np.isclose(scores[np.arange(len(found)), found], scores.max(axis=1)).mean() >= recall


def test_a_word_sums_its_vocabulary_entry_and_its_copy_tokens():
    yak, gnu = FIRST_UNLISTED_ID + 7, FIRST_UNLISTED_ID + 9
    copies = Copies.of(
        [tf.constant([[4, yak, 3, 0]]), tf.constant([[yak, 4, gnu, 3]])], positions=2
    )
    assert copies.decoder_ids(tf.constant([[yak, 4, gnu, 0]]), 5).numpy().tolist() == [[6, 4, 1, 0]]
    copy_logits = tf.where(copies.tokens < 0, -1e9, 0.0)[:, None]
    found = merged(tf.zeros([1, 1, 5]), copy_logits, copies.decoder_ids(copies.words, 5), 9)
    np.testing.assert_allclose(9 * np.exp(found[0, 0]), [1, 1, 1, 1, 3, 0, 2, 0, 0], atol=1e-5)


def test_the_editor_copies_an_unknown_word_from_the_retrieved_output(tmp_path):
    options = {"type": "retrieve_and_edit", "width": 4, "vector": 4, "copy_positions": 7}
    ready, network, model, indexer = built(
        tmp_path, options, decode={"beam_size": 1, "max_length": 1}
    )
    indexer.on_weights_loaded()
    indexer.on_phase_begin(may_write=False)
    batch = ready.datasets["main"].train.batch(np.arange(5))
    found = [
        model.prepare(tf.nest.map_structure(tf.constant, batch), each).inputs["found"].numpy()
        for each in (True, False)
    ]
    assert (found[0] != np.arange(5)).all() and (found[1] == np.arange(5)).all()

    # Whatever it reads, it now favours the copy token of the retrieved output's second word.
    model.decoder.readout.bias.assign([99] * 4)
    model.copy_tokens.assign(99 * np.eye(21)[:, [15] * 4])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            tf,
            "function",
            lambda function, **_: lambda x: function(tf.nest.map_structure(tf.constant, x)),
        )
        answers = list(
            InferenceModel(ready.builder, network, "main").answer(
                enumerate([x["source"]] for x in ROWS), ""
            )
        )
    assert [each["text"] for each in answers] == ["word0", "word1", "word2", "word0", "word1"]
    assert [each["retrieved"] for each in answers] == [row["target"] for row in ROWS]


def test_the_prelude_takes_a_quarter_and_each_phase_runs_through_the_schedule(tmp_path):
    sections = {"train": {"max_steps": 40}, "schedule": {"warmup_steps": 2}}
    ready = prepared(tmp_path, {"model": "retrieve_and_edit", "data": {"train": ROWS}, **sections})
    assert phases.expected_ends(ready.config, ready.datasets) == [10, 40]
    for leader, steps in [("retriever", (2, 10)), ("main", (12, 40))]:
        schedule, start = phases.schedule_of(ready.config, leader)
        assert [schedule.rate(1, step - start) for step in steps] == [1, 0]


@pytest.mark.parametrize("similarity", ["dot", "distance"])
def test_the_ranking_loss_leaves_out_an_examples_own_output(tmp_path, similarity):
    model = {"type": "retriever", "pooling": "max", "embedding": 3, "similarity": similarity}
    rows = [{"source": "a b", "target": "c d"}, {"source": "b", "target": "a"}] * 2
    ready, network, model, _ = built(tmp_path, model, data={"train": rows, "tokenizer": "words"})
    batch = tf.nest.map_structure(tf.constant, ready.datasets["main"].train.batch(np.arange(2)))
    output = ready.builder.objective(network, "main")(model, batch, False)
    table = model.towers[0].embedding.table().numpy()
    x, y = (
        np.array([affine(tower.projection, table[row[row > 3]].max(0)) for row in ids.numpy()])
        for tower, ids in zip(model.towers, (batch.inputs["source"], batch.targets), strict=True)
    )
    scores = x @ y.T if similarity == "dot" else -np.square(x[:, None] - y).sum(axis=2)
    leads = np.diag(scores[:, ::-1]) - np.diag(scores)
    assert float(output.loss.sum) == pytest.approx(np.log1p(np.exp(leads)).sum(), rel=1e-4)
    # About half of the 16 negatives are the other output, and all of those lead or none does.
    beaten_by = output.logged["mean_rank"].sum - 2
    assert 2 * (leads > 0).sum() <= beaten_by <= 14 * (leads > 0).sum()


def test_a_sample_of_the_training_data_is_not_scored_since_it_would_find_itself(tmp_path):
    ready = built(
        tmp_path, "retriever", data={"train": ROWS, "dev": ROWS[:2], "tokenizer": "words"}
    )[0]
    task_data, options = ready.datasets["main"], SampleOptions(every=1, examples=2)
    sample = EvalModel(ready.builder).sample_evaluator(
        "main", task_data.train, {"main": task_data.dev}, options
    )
    assert list(sample.sets) == ["dev"]


def test_recall_counts_equal_outputs_once_and_a_tie_as_a_miss():
    rows = {
        "answers": np.eye(3)[[0, 1, 0, 2]],
        "queries": np.array([[2, 1, 0], [1, 1, 0], [1, 0, 0], [2, 1, 0]]),
    }
    scored = EvalPrediction({}, [], ["a", "b", " a", "c"], rows=rows)
    assert [recall_at(n).compute(scored) for n in (1, 2, 3)] == [50, 75, 100]


def test_a_changed_index_and_data_that_changes_are_refused(tmp_path):
    retrieval_corpus = built(tmp_path, "retriever")[0].builder.assets
    retrieval_corpus.store()
    path = retrieval_corpus.folder.entries_file
    path.write_text(path.read_text().replace("word1", "word2"))
    with pytest.raises(UsageError, match=r"entries\.json is damaged"):
        RetrievalCorpus.load(IndexFolder(path.parent))
    with pytest.raises(UsageError, match="one index"):
        tfengine.train(
            tmp_path / "run", {"model": "retriever", "data": {"train": ROWS, "regenerate": True}}
        )
