"""A label for a pair of sentences."""

from types import MappingProxyType

from tfengine.data.fields import Input
from tfengine.tasks.labelling import Classification
from tfengine.tasks.spelling import SpelledField
from tfengine.tasks.task import FieldVocabularies


class SentencePairs(Classification):
    default_inputs = ("text", "text_pair")
    tokenizers = ("words",)
    needs_shared_vocabulary = True
    submission_header = ("pairID", "gold_label")
    # SNLI and MultiNLI mark the pairs on which their annotators disagreed with a hyphen.
    defaults = MappingProxyType({"data": {"skip_labels": ["-"]}, "batching": {"size": 32}})

    def input_field(self, name: str, vocabularies: FieldVocabularies, cut_at: int | None) -> Input:
        return SpelledField(vocabularies[name], cut_at)
