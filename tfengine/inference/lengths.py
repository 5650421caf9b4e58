"""How long an input may be, since attention takes memory as the square of its length."""

from tfengine.builders.builder import Builder
from tfengine.data.lengths import limit_of
from tfengine.data.options import DataOptions

# Inputs somewhat longer than any in training are common, and cost little up to here.
ALWAYS_ANSWERED = 2048
_ALWAYS_BATCHED = 512
_UNLIMITED = 2**30


def longest_answered(builder: Builder, task: str, field: str, alone: bool = True) -> int:
    """Gives the most tokens of one field that a model is run on, `alone` or with its target."""
    config = builder.config
    field = config.task(task).served_inputs(config.decode).get(field, field)
    most = max(_longest_trained(config.all_tasks[task].data, field), ALWAYS_ANSWERED)
    return min(most, limit_of(builder.longest_field(task, alone) or most, field))


def longest_batched(data: DataOptions, field: str) -> int:
    """Gives the most tokens that other inputs are padded to. A longer input is run alone."""
    return max(_longest_trained(data, field), _ALWAYS_BATCHED)


def _longest_trained(data: DataOptions, field: str) -> int:
    """Training reads a stream in windows and sets no limit, but a prompt is read whole."""
    limit = limit_of(data.max_length, field)
    return data.window if data.window and limit >= _UNLIMITED else limit
