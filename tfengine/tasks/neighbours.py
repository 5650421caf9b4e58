"""Each vector's nearest other one, by dot product."""

import importlib.util

import numpy as np

from tfengine.core.console import log

_MOST_FOR_EXACT_SEARCH = 50_000
_SCORES_AT_ONCE = 2**24
_LINKS, _SEARCH_BREADTH = 32, 64


def nearest_others(vectors: np.ndarray) -> np.ndarray:
    """int32 [vectors]. Each is excluded by its position, as an equal vector may come first."""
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
