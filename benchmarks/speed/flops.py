"""The matrix products that training the Transformer cannot do without."""

from collections.abc import Iterable

from benchmarks.speed.yardstick import Yardstick

# Two operations for each multiplication, and the gradient takes two products for each one.
_FLOPS_PER_MULTIPLICATION = 2 * 3


def flops_per_target_token(model: Yardstick, lengths: Iterable[tuple[int, int]]) -> float:
    """`lengths` are those of each source and its target, with their end markers."""
    pairs = list(lengths)
    multiplications = sum(_multiplications(model, source, target) for source, target in pairs)
    return _FLOPS_PER_MULTIPLICATION * multiplications / sum(target for _, target in pairs)


def _multiplications(model: Yardstick, source: int, target: int) -> int:
    square, feed_forward = model.width**2, 2 * model.width * model.feed_forward
    # Of the four maps that attend to the source, two read the source and two the target.
    maps = (source + target) * (4 * square + 2 * square + feed_forward)
    attended = source * source + target * (target + 1) // 2 + target * source
    output = target * model.width * model.vocabulary_size
    return model.layers * (maps + 2 * model.width * attended) + output
