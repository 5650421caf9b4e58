"""The model and the amount of training that every trainer is given."""

from dataclasses import dataclass

RECURRENT_WIDTH = 256


@dataclass(frozen=True)
class Yardstick:
    """A pre-norm Transformer with tied embeddings, trained with Adam.

    Dropout applies to embeddings, residual branches, attention weights and hidden units.

    With `network` as `recurrent`, it is a bidirectional GRU and one GRU with additive attention.
    Dropout then applies to embeddings and to the last features. The two directions share the
    `width`, since a wider context would cost the two trainers' decoders unlike amounts.
    """

    network: str = "transformer"
    vocabulary_size: int = 8000
    layers: int = 4
    width: int = 128
    feed_forward: int = 256
    heads: int = 4
    dropout: float = 0.1
    label_smoothing: float = 0.1
    learning_rate: float = 5e-4
    max_length: int = 100
    max_tokens: int = 2048
    warmup_steps: int = 10  # Not timed: they hold tracing and the first use of common shapes.
    timed_steps: int = 30

    @property
    def steps(self) -> int:
        return self.warmup_steps + self.timed_steps
