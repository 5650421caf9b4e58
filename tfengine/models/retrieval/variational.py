"""A retriever that learns what an input says about its output, by predicting one from the other."""

import keras
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.core.spec import ModelSpec
from tfengine.core.text import listed
from tfengine.models.layers.agenda import AgendaDecoder, EditorSizes
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.dropout import PlainDropout
from tfengine.models.layers.embedding import Embedding, OutputTable, TextModel
from tfengine.models.layers.lstm import Reader
from tfengine.models.layers.sphere import von_mises_fisher


class VariationalRetriever(TextModel):
    """Its vector comes from the input alone, and has noise only in its own training."""

    def __init__(
        self, spec: ModelSpec, sizes: EditorSizes, width: int, concentration: float
    ) -> None:
        super().__init__()
        self.width, self.concentration = width, concentration
        self.embedding = Embedding(spec, "source", sizes.embedding or sizes.width)
        self.reader = Reader(self.embedding.width, sizes.width, sizes.layers)
        self.direction = Linear(self.reader.width, width)
        self.decoder = AgendaDecoder(sizes, width, sources=[])
        self.projection = OutputTable(self.embedding, tied=True)
        self.dropout = PlainDropout(sizes.dropout)
        self.seeds = keras.random.SeedGenerator()
        self.built = True

    def vectors(self, source: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Encodes each input as a unit vector."""
        embedded = self.dropout(self.embedding(listed(source)), training=training)
        real = self.embedding.mask(source)
        states = self.reader(embedded, real=real).states
        mean = tf.reduce_sum(states, 1) / tf.reduce_sum(tf.cast(real, tf.float32), 1, keepdims=True)
        return tf.math.l2_normalize(self.direction(mean), axis=1)

    def prepare(self, batch: Batch, training: bool) -> Batch:
        return batch._replace(targets=listed(batch.targets))

    def output_features(self, inputs: dict[str, tf.Tensor], training: bool) -> tf.Tensor:
        vectors = self.vectors(inputs["source"], training)
        if training:
            vectors = von_mises_fisher(vectors, self.concentration, self.seeds)
        # Scaled, so that an entry is about as large as those of any other layer's input.
        brief, progress = self.decoder.start(vectors * self.width**0.5, [])
        embedded = self.embedding(listed(inputs["target"]))
        return self.decoder.unroll(embedded, brief, progress, training)[0]
