"""The model and the amount of work that every trainer is given."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Yardstick:
    """A pre-norm Transformer with tied embeddings, which the peers train with Adam in float32.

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
    beta_1: float = 0.9
    beta_2: float = 0.98
    epsilon: float = 1e-7
    clip_norm: float | None = None
    max_length: int = 100
    max_tokens: int = 2048
    warmup_steps: int = 4  # Not timed: they hold tracing, and the growth of the heap.
    timed_steps: int = 12  # In each round.
    rounds: int = 3
    beam_size: int = 5
    sentences: int = 256  # To decode in each round; 0 for none.

    @property
    def steps(self) -> int:
        return self.warmup_steps + self.rounds * self.timed_steps


MODELS = {
    "transformer": Yardstick(),
    "wide": Yardstick(
        width=512, feed_forward=1024, heads=8, warmup_steps=2, timed_steps=3, sentences=64
    ),
    "recurrent": Yardstick(network="recurrent", width=256, sentences=0),
}
