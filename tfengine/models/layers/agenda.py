"""The editors' decoder: residual LSTMs, each of which sees an agenda and the last contexts."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfengine.core.options import Dropout, Options, PositiveInt
from tfengine.models.layers.additive import AdditiveAttention, Source
from tfengine.models.layers.built import BuiltLayer
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.dropout import PlainDropout
from tfengine.models.layers.lstm import Lstm, LstmState
from tfengine.models.layers.scan import scan


class EditorSizes(Options):
    type: str
    layers: PositiveInt = 1  # in the encoder and in the decoder
    width: PositiveInt = 192
    # These three follow `width`.
    embedding: PositiveInt | None = None
    agenda: PositiveInt | None = None
    attention: PositiveInt | None = None
    dropout: Dropout = 0.2


class Brief(NamedTuple):
    """What stays the same at every step."""

    agendas: list[tf.Tensor]  # projected for each layer
    sources: list[Source]


class Progress(NamedTuple):
    layers: list[LstmState]
    contexts: list[tf.Tensor]


class AgendaDecoder(BuiltLayer):
    def __init__(self, sizes: EditorSizes, agenda: int, sources: Sequence[int]) -> None:
        """`sources` has the width of each sequence to attend to."""
        super().__init__()
        width, embedding, context = sizes.width, sizes.embedding or sizes.width, sum(sources)
        self.lstms = [Lstm(agenda, width) for _ in range(sizes.layers)]
        self.from_word = Linear(embedding, width, parts=4, bias=False)
        late = [context, *[width + context] * (sizes.layers - 1)]
        self.from_late = [
            Linear(size, width, parts=4, bias=False) if size else None for size in late
        ]
        self.attentions = [
            AdditiveAttention(each, width, sizes.attention or width) for each in sources
        ]
        self.readout = Linear(width + context, embedding)
        self.dropout = PlainDropout(sizes.dropout)

    def start(
        self, agenda: tf.Tensor, sources: Sequence[tuple[tf.Tensor, tf.Tensor]]
    ) -> tuple[Brief, Progress]:
        """A source is its values [batch, time, width], and which of those are real."""
        read = [each.read(*source) for each, source in zip(self.attentions, sources, strict=True)]
        brief = Brief([lstm.from_input(agenda) for lstm in self.lstms], read)
        states = [lstm.zero_state(tf.shape(agenda)[0]) for lstm in self.lstms]
        return brief, Progress(states, [tf.zeros_like(source.values[:, 0]) for source in read])

    def unroll(
        self, embedded: tf.Tensor, brief: Brief, progress: Progress, training: bool
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """embedded: [batch, time, embedding]. Returns the like, and the attention weights."""
        words = self.from_word(tf.transpose(self.dropout(embedded, training=training), [1, 0, 2]))
        (seen, *weights), _ = scan(
            lambda word, now: self._step(word, brief, now), words, progress, 1 + len(brief.sources)
        )
        features, *weights = (tf.transpose(x, [1, 0, 2]) for x in [self.readout(seen), *weights])
        return self.dropout(tf.tanh(features), training=training), weights

    def step(
        self, embedded: tf.Tensor, brief: Brief, progress: Progress
    ) -> tuple[tf.Tensor, Progress]:
        (seen, *_), progress = self._step(self.from_word(embedded), brief, progress)
        return tf.tanh(self.readout(seen)), progress

    def _step(
        self, word: tf.Tensor, brief: Brief, before: Progress
    ) -> tuple[list[tf.Tensor], Progress]:
        below: list[tf.Tensor] = []
        states = []
        for number, lstm in enumerate(self.lstms):
            projected = brief.agendas[number] if below else brief.agendas[number] + word
            if (from_late := self.from_late[number]) is not None:
                projected += from_late(tf.concat([*below, *before.contexts], axis=1))
            states.append(lstm.step(projected, before.layers[number])[0])
            below = [below[0] + states[-1].hidden if below else states[-1].hidden]
        pairs = zip(self.attentions, brief.sources, strict=True)
        weights = [attention.attend(source, below[0]) for attention, source in pairs]
        contexts = list(map(Source.context, brief.sources, weights))
        return [tf.concat([*below, *contexts], axis=1), *weights], Progress(states, contexts)
