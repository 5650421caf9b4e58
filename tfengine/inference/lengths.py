"""How long an input may be, since attention takes memory as the square of its length."""

from tfengine.builders.builder import Builder
from tfengine.data.options import DataOptions

# Inputs somewhat longer than any in training are common, and cost little up to here.
ALWAYS_ANSWERED = 2048
_ALWAYS_BATCHED = 512
_UNLIMITED = 2**30


def longest_answered(builder: Builder, task: str, alone: bool = True) -> int:
    """Gives the most tokens of one field that a model is run on, `alone` or with its target."""
    most = max(_longest_trained(builder.config.all_tasks[task].data), ALWAYS_ANSWERED)
    return min(most, builder.longest_field(task, alone) or most)


def longest_batched(data: DataOptions) -> int:
    """Gives the most tokens that other inputs are padded to. A longer input is run alone."""
    return max(_longest_trained(data), _ALWAYS_BATCHED)


def _longest_trained(data: DataOptions) -> int:
    """Training reads a stream in windows and sets no limit, but a prompt is read whole."""
    return data.window if data.window and data.max_length >= _UNLIMITED else data.max_length
