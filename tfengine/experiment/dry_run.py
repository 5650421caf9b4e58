"""Checking a config, its data and its model, without leaving a run behind."""

import math
import os
from collections.abc import Iterator

import numpy as np

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.core.runtime import choose_device
from tfengine.core.spec import UNKNOWN_ID
from tfengine.data.corpus import Corpus
from tfengine.data.feeds import Delivery
from tfengine.evaluation.scorer import Scorer
from tfengine.experiment.config.loading import ConfigSource
from tfengine.experiment.config.overrides import Overrides
from tfengine.experiment.material import Material
from tfengine.experiment.preparation import Prepared, checkpoint_to_resume, draft_for, prepare
from tfengine.experiment.reports import startup
from tfengine.experiment.trainer import Trainer
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.learner import Learner

_EXAMPLES_COMPARED = 8
# A GPU may round the inputs of a matrix product to ten bits.
_TOLERANCES = {"/CPU:0": 1e-5, "/GPU:0": 2e-3}


def dry_run(
    model_dir: str | os.PathLike[str],
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    resume_from: int | None = None,
    device: str = "auto",
) -> Iterator[str]:
    """Yields the lines of a report, and raises at the first check that fails."""
    run, device = RunDirectory(model_dir), choose_device(device)
    options = draft_for(run, config, overrides).config()
    prepared = prepare(options, run, checkpoint_to_resume(run, resume_from))
    learner = Trainer(run, prepared, device).learner
    yield from startup.summary(prepared, learner, device)
    for warning in startup.warnings(prepared):
        log.warning(warning)
    for task in prepared.materials:
        yield from _data_report(prepared, task)
    yield "\nVariables"
    weights = learner.network.weights()
    width = max(map(len, weights))
    for name, weight in weights.items():
        shape = " x ".join(map(str, weight.shape)) or "scalar"
        yield f"  {name:<{width}}  {shape:>14}  {weight.shape.num_elements():>12,}"
    yield "\nChecks"
    for task, material in prepared.materials.items():
        yield f"  {_run_largest_batch(learner, task, material)}"
        scorer = prepared.parts.scorer(learner.network, task)
        yield f"  {check_padding(scorer, material.train, device)}"
    yield "\nThe dry run passed, and stored nothing."


def check_padding(scorer: Scorer, corpus: Corpus, device: str) -> str:
    """A batch's loss must be the sum of its examples' losses, so these differ most in length."""
    order = np.argsort(corpus.widths().sum(axis=1), kind="stable")
    usual = 0.99 * (len(order) - 1)  # The very longest would pad every other row to its length.
    indices = order[np.unique(np.ceil(np.linspace(0, usual, _EXAMPLES_COMPARED)).astype(int))]
    together = float(scorer.function(corpus.batch(indices))["loss"].sum)
    alone = sum(float(scorer.function(corpus.batch(one))["loss"].sum) for one in indices[:, None])
    if not math.isclose(together, alone, rel_tol=_TOLERANCES[device], abs_tol=1e-6):
        raise UsageError(
            f"The model leaks padding or mixes its rows: {len(indices)} examples have a loss of "
            f"{together:.6f} in one batch, and of {alone:.6f} one by one. Mask the id 0 wherever "
            "the model pools, attends or runs backwards, and draw no noise outside training."
        )
    return f"padding: a batch's loss, {together:.4f}, equals the sum of its examples', {alone:.4f}"


def _run_largest_batch(learner: Learner, task: str, material: Material) -> str:
    corpus = material.train

    def size(indices: np.ndarray) -> tuple[int, int]:
        return corpus.tally(indices)["padded_tokens"], -len(indices)

    indices = max(material.plan.batches(1), key=size)
    slope = learner.slope({task: [Delivery(corpus.batch(indices), indices, corpus, 1)]}, step=1)
    if not math.isfinite(slope.loss) or not math.isfinite(slope.norm()):
        raise UsageError(
            f"The loss or gradient of the largest batch is not finite. Its first example is at "
            f"{corpus.place(int(indices[0]))}. Check the model and the data."
        )
    shape = f"{len(indices):,} examples, {size(indices)[0]:,} positions"
    return f"largest batch: {shape}; loss {slope.loss:.4f}, with a finite gradient"


def _data_report(prepared: Prepared, task: str) -> Iterator[str]:
    material, title = prepared.materials[task], f" of {task}" if prepared.config.tasks else ""
    with_unknowns = prepared.config.recipe(task).text_fields
    yield f"\nLengths{title}, in tokens"
    yield f"  {'':<24}{'least':>7}{'median':>7}{'mean':>7}{'95%':>7}{'most':>7}{'unknown':>9}"
    for split, corpus in [("train", material.train), *material.dev.items()]:
        for name, column in corpus.columns.items():
            least, median, high, most = np.percentile(column.tokens, [0, 50, 95, 100])
            figures = f"{least:7.0f}{median:7.0f}{column.tokens.mean():7.1f}{high:7.0f}{most:7.0f}"
            if name in with_unknowns:
                read = np.minimum(column.tokens, prepared.config.all_tasks[task].data.max_length)
                whole = prepared.config.all_tasks[task].data.too_long != "truncate"
                tokens = (column.tokens if whole else read).sum()
                figures += f"{(column.values == UNKNOWN_ID).sum() / max(1, tokens):9.2%}"
            yield f"  {split + ' ' + name:<24}{figures}"
    if material.dev:
        yield f"\nOverlap{title} between train and dev"
    for split, corpus in material.dev.items():
        inputs = _shared(corpus.without_targets(), material.train.without_targets())
        yield (
            f"  {split}: {inputs:,} of {len(corpus):,} inputs ({inputs / len(corpus):.1%}) are in "
            f"train, {_shared(corpus, material.train):,} of them with the same target"
        )


def _shared(dev: Corpus, train: Corpus) -> int:
    known = {tuple(map(str.strip, row)) for row in train.examples.rows()}
    return sum(tuple(map(str.strip, row)) in known for row in dev.examples.rows())
