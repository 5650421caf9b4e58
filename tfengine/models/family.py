"""The declaration that makes a network available as a `model.type`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import keras

from tfengine.core.options import Options


class Family(NamedTuple):
    """A model family. One line in `tfengine.tasks.families` registers it."""

    options: type[Options]  # The default of its field `type` is the family's name.
    network: Callable[..., keras.Model]  # It is called as `network(spec, options)`.
    task: str  # the kind of task, as `module:Class` under `tfengine.tasks`
    optimizer: str = "adam"  # Muon is the default only where it has been measured.
    can_be_head: bool = False  # whether `network` takes a shared `Encoder` as a third argument
    takes_features: bool = False  # in place of its text
    # From this `width` on, bfloat16 has been measured to be faster on a CPU that has it.
    bfloat16_from: float = math.inf
