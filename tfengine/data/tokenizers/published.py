"""A published model's own tokenizer, as a run's vocabulary."""

import dataclasses
import json
from typing import Any, Self

import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.spec import SpecialIds, Template
from tfengine.data.tokenizers.base import Tokenizer
from tfengine.data.tokenizers.cleaning import AS_WRITTEN
from tfengine.data.tokenizers.pretrained.pipeline import Pipeline


class PretrainedTokenizer(Tokenizer):
    """What is stored is `tokenizer.json`, together with what the model's config adds to it."""

    suffix = ".json"

    def __init__(
        self,
        pipeline: Pipeline,
        definition: bytes,
        size: int,
        special_ids: SpecialIds,
        template: Template,
    ) -> None:
        super().__init__(AS_WRITTEN)
        self._pipeline = pipeline
        self.size, self.special_ids, self.template = size, special_ids, template
        stored = {
            "size": size,
            "special_ids": dataclasses.asdict(special_ids),
            "template": template._asdict(),
            "tokenizer": definition.decode(),  # As text, since a score's last digit can matter.
        }
        self.content = json.dumps(stored).encode()

    @classmethod
    def parse(cls, content: bytes, name: str) -> Self:
        try:
            stored = json.loads(content)
            definition, size = stored["tokenizer"].encode(), stored["size"]
            special_ids = SpecialIds(**stored["special_ids"])
            ids: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in stored["template"].items()
            }
            template = Template(**ids)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UsageError(f"{name} is damaged. Restore it from a copy of the run.") from None
        return cls(Pipeline(definition, name), definition, size, special_ids, template)

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._listed(self._pipeline.encode(texts))

    def encode_words(self, words: tf.Tensor) -> tf.RaggedTensor:
        """Encodes each word as it would be within a sentence."""
        return self._listed(self._pipeline.encode_words(words))

    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return self._pipeline.decode(ids)

    def _listed(self, ids: tf.RaggedTensor) -> tf.RaggedTensor:
        """A tokenizer may have a special token that its model lacks, as BART's has `<mask>`."""
        if self._pipeline.size <= self.size:
            return ids
        return tf.ragged.boolean_mask(ids, ids < self.size)
