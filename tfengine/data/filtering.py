"""Chooses the examples to train on, and counts those that are left out."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from tfengine.core.arrays import release
from tfengine.core.errors import UsageError
from tfengine.data.batching.sampler import BatchSampler
from tfengine.data.corpus import Corpus
from tfengine.data.fields import ClassField
from tfengine.data.lengths import MaxLength, as_written, limit_of
from tfengine.data.options import DataOptions


@dataclass(frozen=True, eq=False)
class DatasetStats:
    """Records a corpus's size, its blank and overlong examples, and its longest field."""

    read: int
    blank: np.ndarray  # bool [examples]: a field has no tokens
    long: np.ndarray  # bool [examples]: not blank, and a field is over the limit
    longest_field: str  # the one that goes furthest over its limit, or comes nearest to it
    longest: int  # tokens in that field
    longest_place: str

    @classmethod
    def of(cls, corpus: Corpus, max_length: MaxLength) -> "DatasetStats":
        blank, long = corpus.examples.blank.copy(), np.zeros(len(corpus), bool)
        room = {}  # by field: the tokens that its longest example has to spare, and that example
        for name, column in corpus.columns.items():
            limit = limit_of(max_length, name)
            blank |= column.tokens == 0
            long |= column.tokens > limit
            room[name] = (limit - int(column.tokens.max()), int(column.tokens.argmax()))
            release(column.tokens)
        name = min(room, key=room.__getitem__)
        _, index = room[name]
        longest, place = corpus.columns[name].tokens[index], corpus.examples.place(index, name)
        return cls(len(corpus), blank, long & ~blank, name, int(longest), place)


def for_training(corpus: Corpus, options: DataOptions, key: str) -> tuple[Corpus, DatasetStats]:
    stats = DatasetStats.of(corpus, options.max_length)
    too_long = stats.long & (options.too_long != "truncate")
    kept = np.flatnonzero(~stats.blank & ~too_long)
    if not len(kept):
        raise nothing_left(key, stats.read, int(stats.blank.sum()), options.max_length)
    corpus = corpus.keeping(kept)
    for index in corpus.unseen_labels():
        name = corpus.schema.target_name
        raise UsageError(
            f"{corpus.examples.place(index, name)}: {corpus.examples.text(index, name)[:80]!r} "
            "holds a label that the model was not built with. Remove it, or start a fresh model."
        )
    return with_class_weights(corpus, options, key), stats


def with_class_weights(corpus: Corpus, options: DataOptions, key: str) -> Corpus:
    """Adds class weights. They are given by name, or balance the classes."""
    target, given = corpus.schema.target, options.class_weights
    if given is None:
        return corpus
    if not isinstance(target, ClassField):
        raise UsageError(f"{key}.class_weights is for labels or tags. Remove it.")
    names = target.labels.names
    if isinstance(given, dict):
        for name in given.keys() - set(names):
            known = ", ".join(names[:30])
            raise UsageError(f"{key}.class_weights: no label is {name!r}. The labels are {known}.")
        weights = np.array([given.get(name, 1.0) for name in names])
    else:
        weights = target.balanced(corpus.columns[corpus.schema.target_name])
    return dataclasses.replace(corpus, class_weights=weights.astype(np.float32))


def nothing_left(key: str, read: int, blank: int, max_length: MaxLength) -> UsageError:
    fix = "Check the files." if blank == read else f"Raise it, or set {key}.too_long to truncate."
    return UsageError(
        f"Nothing is left of {key}.train: {read} examples read and {read} dropped, {blank} with "
        f"an empty field and {read - blank} longer than {key}.max_length="
        f"{as_written(max_length)}. {fix}"
    )


def check_sampler(sampler: BatchSampler, corpus: Corpus, prefix: str) -> None:
    """Refuses batch limits that the corpus cannot meet. `prefix` is the task's config key."""
    options, costs = sampler.options, sampler.costs(sampler.widths)
    if options.max_tokens and costs.max() > options.max_tokens:
        raise UsageError(
            f"{corpus.place(int(costs.argmax()))}: {costs.max()} tokens exceed "
            f"{prefix}batching.max_tokens={options.max_tokens}; raise it, or lower "
            f"{prefix}data.max_length."
        )
    examples = min(len(corpus), sampler.sample or len(corpus))
    if options.exact and options.size and examples < options.size:
        raise UsageError(
            f"{prefix}batching.exact needs one full batch of {options.size}, and an epoch has only "
            f"{examples} examples. Lower {prefix}batching.size, or turn exact off."
        )
