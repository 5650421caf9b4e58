"""What a published model brings to a run's vocabularies: its tokenizer, and its head's labels."""

from collections.abc import Mapping
from typing import Any

from tfengine.builders.pretrained import PretrainedModel
from tfengine.builders.vocabularies import Vocabularies
from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.core.spec import SpecialIds, Template
from tfengine.data.tokenizers.labels import Labels
from tfengine.data.tokenizers.pretrained.files import tokenizer_json
from tfengine.data.tokenizers.pretrained.pipeline import Pipeline
from tfengine.data.tokenizers.published import PretrainedTokenizer
from tfengine.models.pretrained.architecture import Architecture

_MOST_UNUSED_TOKENS = 8


def tokenizer_of(model: PretrainedModel) -> PretrainedTokenizer:
    architecture, name = model.architecture, model.folder.name
    definition = tokenizer_json(model.folder.path, architecture.model_type)
    pipeline = Pipeline(definition, name)
    template, size = pipeline.template, architecture.vocabulary
    if architecture.encoder:
        fits = bool(template.after) and template.pair_after == template.after
    else:  # The end marker follows every text in training, and no prompt.
        fits, template = len(template.before) < 2, Template(template.before)
    end = template.after[-1] if architecture.end_id is None and fits else architecture.end_id
    if not fits or end is None or end >= size or pipeline.size > size + _MOST_UNUSED_TOKENS:
        raise UsageError(
            f"model.pretrained: the tokenizer of {name} does not fit its config.json. It has "
            f"{pipeline.size:,} ids for {size:,} embeddings, and puts {list(template.before)} "
            f"before a text and {list(template.after)} after it. Use the model's own tokenizer."
        )
    start = (
        next(iter(template.before), end) if architecture.start_id is None else architecture.start_id
    )
    pad = architecture.pad_id
    # Padding needs an id of its own, so a model without one gets an id that no token has.
    if pad is None or pad in (end, *template.before, *template.after):
        pad = max(size, pipeline.size)
    unknown = -1 if pipeline.unknown_id is None else pipeline.unknown_id
    return PretrainedTokenizer(
        pipeline, definition, size, SpecialIds(pad, unknown, start, end), template
    )


def with_published_labels(
    config: Config, architecture: Architecture, vocabularies: Vocabularies
) -> Vocabularies:
    """Takes the labels of the published head, if the data's are all among them."""
    target, published = config.task(config.first_task).target, architecture.labels
    labels = vocabularies.by_name.get(target)
    fits = isinstance(labels, Labels) and len(published) > 1 and set(labels.names) <= set(published)
    if not (fits and _has_such_a_head(config, architecture)):
        return vocabularies
    return Vocabularies(config, {**vocabularies.by_name, target: Labels(published)})


def keeps_head(config: Config, architecture: Architecture, vocabularies: Mapping[str, Any]) -> bool:
    """`vocabularies` are the first task's. A head with one output is for a value."""
    if not _has_such_a_head(config, architecture):
        return False
    labels = vocabularies.get(config.task(config.first_task).target)
    if labels is None:
        return len(architecture.labels) == 1
    return len(architecture.labels) > 1 and tuple(labels.names) == architecture.labels


def _has_such_a_head(config: Config, architecture: Architecture) -> bool:
    kind = config.model.type
    return architecture.head == ("classifier" if kind == "sentence_pair" else kind)
