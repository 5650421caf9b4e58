"""The objectives that a config can name."""

from typing import Annotated

from tfengine.core.options import typed
from tfengine.core.protocols import Objective
from tfengine.objectives.likelihood import Likelihood, LikelihoodOptions

ObjectiveOptions = Annotated[LikelihoodOptions, typed("likelihood")]


def build_objective(options: ObjectiveOptions) -> Objective:
    return Likelihood(options)
