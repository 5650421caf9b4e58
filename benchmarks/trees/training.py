"""Whole updates of a Tree-LSTM, with the input pipeline, dropout and Adagrad."""

import contextlib
import resource
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.trees.timing import Job, Ratio, matrix_products, rates, ratio
from tfengine.builders.placement import Placement
from tfengine.builders.preparation import prepare, request
from tfengine.builders.train_step import build_train_step
from tfengine.config.schema import ONLY_TASK
from tfengine.data.batching.loader import CorpusBatch, DataLoader
from tfengine.data.batching.sampler import BatchingOptions
from tfengine.data.corpus import Corpus
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.step import StepInfo, TrainStep

_RATE = 0.05
_SINGLE_UPDATES = 100


def measure_treebank(
    trees: Path, width: int, batch: int, updates: int, rounds: int
) -> Iterator[Ratio]:
    usual, corpus = _train_step({"tree": trees}, width)
    exact, _ = _train_step({"tree": trees}, width, "float32")

    def job(size: int, updates: int, bucket: bool = False, train_step: TrainStep = usual) -> Job:
        sampler = corpus.sampler(BatchingOptions(size=size, bucket=bucket, exact=True))
        loader = DataLoader(corpus, sampler, sharding=train_step.sharding)
        loaders.callback(loader.close)

        def train() -> float:
            taken = []
            for _ in range(updates):
                taken += (batches := loader.take(1))
                _update(train_step, batches)
            indices = np.concatenate([each.ids for each in taken])
            return _operations(corpus, indices, width)

        return train

    with contextlib.ExitStack() as loaders:
        jobs = {
            "single": job(1, min(_SINGLE_UPDATES, 10 * updates)),
            "random": job(batch, updates),
            "limit": loaders.enter_context(matrix_products()),
            "grouped": job(batch, updates, bucket=True),
            "random float32": job(batch, updates, train_step=exact),
        }
        speeds = rates(jobs, rounds)
    mean_tree = _operations(corpus, np.arange(len(corpus)), width) / len(corpus)
    yield Ratio("GFLOP/s of a large matrix product", [each / 1e9 for each in speeds["limit"]])
    for name in ("random", "grouped", "random float32"):
        rate = [each / mean_tree for each in speeds[name]]
        yield Ratio(f"trees of the mean size a second, in {name} batches of {batch}", rate)
        yield ratio("  against batches of 1", speeds[name], speeds["single"])
        yield ratio("  as a share of the matrix-product limit", speeds[name], speeds["limit"])


def measure_chains(depth: int, width: int, rounds: int) -> Iterator[Ratio]:
    chains = ["(1 " * each + "(0 a)" + " (0 b))" * each for each in (1, depth, 10 * depth)]
    train_step, corpus = _train_step([{"tree": chain} for chain in chains], width)

    def job(index: int, times: int) -> Job:
        batches = [CorpusBatch(corpus, np.array([index]))]
        return lambda: len([_update(train_step, batches) for _ in range(times)])

    peaks = []
    for index in range(len(chains)):
        job(index, 2)()
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    speeds = rates({"short": job(1, 10), "long": job(2, 1)}, rounds)
    yield ratio(
        f"time of a chain {10 * depth} deep against {depth}", speeds["short"], speeds["long"]
    )
    growth = [[(peak - peaks[0]) / 1024] for peak in peaks[1:]]
    yield Ratio(f"MB by which a chain {depth} deep raises peak memory", growth[0])
    yield Ratio(f"MB by which a chain {10 * depth} deep does", growth[1])


def _update(train_step: TrainStep, batches: list[CorpusBatch]) -> StepInfo:
    train_step({ONLY_TASK: batches}, _RATE)
    return next(train_step.read())


def _train_step(train: Any, width: int, precision: str = "auto") -> tuple[TrainStep, Corpus]:
    config = {
        "model": {"type": "tree_lstm", "width": width, "dropout": 0.25},
        "data": {"train": train},
        "optimizer": "adagrad",
        "train": {"precision": precision},
    }
    with tempfile.TemporaryDirectory() as folder:
        run = RunDirectory(folder)
        asked = request(run, config, (), None)
        placement = Placement.choose(asked.config, "auto")
        prepared = prepare(run, asked)
    train_step = build_train_step(prepared.builder, placement.strategy, placement.lanes)
    return train_step, prepared.datasets[ONLY_TASK].train


def _operations(corpus: Corpus, indices: np.ndarray, width: int) -> float:
    """A weight costs two operations forwards and four backwards. A leaf has only three gates."""
    leaves = int(corpus.columns["tree"].tokens[indices].sum())
    return 6 * width**2 * (3 * leaves + 2 * 5 * (leaves - len(indices)))
