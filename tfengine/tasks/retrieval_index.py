"""Keeping a model's index in step with its weights."""

import hashlib
import importlib.util
import time
from collections.abc import Callable
from typing import Self

import numpy as np
import tensorflow as tf

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.core.index import IndexedModel
from tfengine.data.batching.sampler import BatchingOptions
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Examples
from tfengine.storage.index import IndexFolder
from tfengine.storage.records import DamagedError
from tfengine.tasks.assets import Assets, ModelHooks

_BATCHING = BatchingOptions(max_tokens=8192)
_MOST_FOR_EXACT_SEARCH = 50_000
_SCORES_AT_ONCE = 2**24
_LINKS, _SEARCH_BREADTH = 32, 64


class RetrievalCorpus(Assets):
    """The training examples, which the run directory holds so that it needs no data files."""

    def __init__(self, folder: IndexFolder, examples: Examples) -> None:
        if len(examples) < 2:
            raise UsageError("A model that retrieves needs at least two training examples.")
        self.folder = folder
        self.examples = examples.only(["source", "target"])

    @classmethod
    def load(cls, folder: IndexFolder) -> Self:
        record = folder.entries()
        try:
            examples = Examples.from_record(record)
            is_whole = examples.fingerprint == record["fingerprint"]
        except (KeyError, TypeError, ValueError, AttributeError):
            is_whole = False
        if not is_whole:
            raise DamagedError(f"{folder.entries_file} is damaged: it fails its checksum.")
        return cls(folder, examples)

    def store(self) -> None:
        examples = self.examples
        self.folder.write_entries({"fingerprint": examples.fingerprint, **examples.as_record()})

    def attach(self, model: IndexedModel, encode: Callable[[Examples], Corpus]) -> ModelHooks:
        return Indexer(model, encode(self.examples), self.folder)


class Indexer(ModelHooks):
    """Fills one model's index."""

    def __init__(self, model: IndexedModel, corpus: Corpus, folder: IndexFolder) -> None:
        self.exported = model.index
        self._model = model
        self._corpus = corpus
        self._folder = folder
        self._key = ""
        signature = [tf.TensorSpec([None], tf.int64)]
        self._embed = tf.function(model.index_vectors, input_signature=signature, autograph=False)
        for field, column in corpus.columns.items():
            texts = list(corpus.examples.texts[field])
            model.index.fill(field, texts, column.values, column.lengths)
        targets = np.array(list(corpus.examples.texts["target"]), object)
        firsts = np.unique(targets, return_index=True)[1]
        model.index["distinct"] = np.isin(np.arange(len(targets)), firsts)

    def on_weights_loaded(self) -> None:
        if (key := self._current_key()) != self._key:
            stored = self._folder.arrays(key)
            self._model.index["vectors"] = stored["vectors"] if stored else self._vectors()
            self._key = key

    def on_phase_begin(self, may_write: bool) -> None:
        """Stores the neighbours, so that a resume finds the same ones at once."""
        if not self._model.needs_neighbours:
            return
        key, started = self._current_key(), time.monotonic()
        if not (arrays := self._folder.arrays(key)):
            arrays = {
                "vectors": (vectors := self._vectors()),
                "neighbours": nearest_others(vectors),
            }
            log.info(f"Indexed {len(vectors):,} examples in {time.monotonic() - started:.0f} s.")
            if may_write:
                self._folder.write_arrays(key, arrays)
        self._model.index["neighbours"] = arrays["neighbours"]

    def _current_key(self) -> str:
        digest = hashlib.sha256()
        for column in self._corpus.columns.values():
            digest.update(column.values.tobytes())
        for weight in self._model.index_weights():
            digest.update(weight.numpy().tobytes())
        return digest.hexdigest()[:16]

    def _vectors(self) -> np.ndarray:
        batches = self._corpus.sampler(_BATCHING).evaluation_batches()
        vectors = np.concatenate([self._embed(batch).numpy() for batch in batches])
        return vectors[np.argsort(np.concatenate(batches))]


def nearest_others(vectors: np.ndarray) -> np.ndarray:
    """Finds the position of each vector's nearest other one, by dot product."""
    if len(vectors) <= _MOST_FOR_EXACT_SEARCH:
        return exact_neighbours(vectors)
    if importlib.util.find_spec("faiss") is None:
        log.warning(
            f"Comparing all pairs of {len(vectors):,} examples. For a quicker search, install "
            "tfengine with its extra `retrieval`."
        )
        return exact_neighbours(vectors)
    return approximate_neighbours(vectors)


def exact_neighbours(vectors: np.ndarray) -> np.ndarray:
    found, rows = [], max(1, _SCORES_AT_ONCE // len(vectors))
    for start in range(0, len(vectors), rows):
        scores = vectors[start : start + rows] @ vectors.T
        np.fill_diagonal(scores[:, start:], -np.inf)
        found.append(scores.argmax(axis=1))
    return np.concatenate(found).astype(np.int32)


def approximate_neighbours(vectors: np.ndarray) -> np.ndarray:
    import faiss

    graph = faiss.IndexHNSWFlat(vectors.shape[1], _LINKS, faiss.METRIC_INNER_PRODUCT)
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # Several threads would link the graph differently each time.
    try:
        graph.add(vectors)
    finally:
        faiss.omp_set_num_threads(threads)
    graph.hnsw.efSearch = _SEARCH_BREADTH
    first, second = graph.search(vectors, 2)[1].T
    own = np.arange(len(vectors))
    found = np.where(first == own, second, first)
    return np.where(found < 0, (own + 1) % len(own), found).astype(np.int32)
