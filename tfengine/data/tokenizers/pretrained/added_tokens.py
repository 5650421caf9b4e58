"""Tokens that are found in the text before the model sees it."""

import tensorflow as tf

from tfengine.data.tokenizers.pretrained import ragged, strings
from tfengine.data.tokenizers.pretrained.charsets import SPACE
from tfengine.data.tokenizers.pretrained.components import Component, Unsupported, refuse_options


def numbered(tokens: list[Component], vocabulary: dict[str, int]) -> list[Component]:
    """Gives added tokens their ids. `tokenizers` counts on from the model, whatever a file says."""
    by_content = {token["content"]: token for token in tokens if token["content"]}
    new = [content for content in by_content if content not in vocabulary]
    ids = vocabulary | {content: id_ for id_, content in enumerate(new, len(vocabulary))}
    return [token | {"id": ids[content]} for content, token in by_content.items()]


class AddedTokens(tf.Module):
    def __init__(self, tokens: list[Component]) -> None:
        super().__init__()
        contents = [token["content"] for token in tokens]
        for token in tokens:
            refuse_options(token, f"the added token {token['content']}", "single_word")
        if "" in contents or len(set(contents)) < len(contents):
            raise Unsupported("added tokens that normalize to nothing or to the same text")
        if any(token["rstrip"] for token in tokens) and any(c[0].isspace() for c in contents):
            raise Unsupported("rstrip beside an added token that starts with a space")
        self._pattern = "|".join(map(strings.literal, sorted(contents, key=len, reverse=True)))
        self._ids = strings.table({token["content"]: token["id"] for token in tokens}, -1)
        self._lstrip = tuple(token["id"] for token in tokens if token["lstrip"])
        self._rstrip = tuple(token["id"] for token in tokens if token["rstrip"])

    def split(self, texts: tf.Tensor, ids: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Splits segments into smaller ones, and gives the ids of those.

        A segment is either an added token, with an id and no text, or text with the id -1.
        """
        parts = strings.cut(strings.isolated(texts, self._pattern) if self._pattern else texts)
        found = self._ids.lookup(parts.values)
        texts = tf.where(found < 0, parts.values, "")
        for strippers, shift, pattern in (
            (self._lstrip, -1, rf"[{SPACE}]+\z"),
            (self._rstrip, 1, rf"\A[{SPACE}]+"),
        ):
            if strippers:  # A token has text, if empty, on both sides, so no row reaches another.
                is_beside = tf.reduce_any(tf.roll(found, shift, 0)[:, None] == strippers, 1)
                texts = tf.where(is_beside, strings.replace(texts, pattern, ""), texts)
        return parts.with_values(texts), tf.maximum(found, tf.gather(ids, ragged.row_ids(parts)))
