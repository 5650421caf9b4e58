"""The objectives that a config can name, and the metrics that they offer."""

import functools
from typing import Annotated

from pydantic import Field

from tfengine.core.imports import Importer
from tfengine.core.options import typed
from tfengine.core.protocols import Objective
from tfengine.decoding.search import DecodeOptions
from tfengine.evaluation import metrics
from tfengine.evaluation.options import EvalOptions
from tfengine.objectives import policy_gradient, rewards
from tfengine.objectives.elementwise import (
    CustomObjectiveOptions,
    Elementwise,
    SquaredError,
    SquaredErrorOptions,
)
from tfengine.objectives.likelihood import Likelihood, LikelihoodOptions
from tfengine.objectives.penalties import Penalised
from tfengine.objectives.policy_gradient import PolicyGradient, PolicyGradientOptions
from tfengine.objectives.ranking import Ranking, RankingOptions
from tfengine.tasks.sequences import output_limits
from tfengine.tasks.task import FieldVocabularies, MetricMakers, input_lengths

ObjectiveOptions = Annotated[
    LikelihoodOptions
    | SquaredErrorOptions
    | PolicyGradientOptions
    | RankingOptions
    | CustomObjectiveOptions,
    Field(discriminator="type"),
    typed("likelihood", custom_if="function"),
]


def build_objective(
    options: ObjectiveOptions,
    vocabularies: FieldVocabularies,
    decode: DecodeOptions,
    evaluation: EvalOptions,
    importer: Importer,
) -> Objective:
    objective: Objective
    match options:
        case LikelihoodOptions():
            objective = Likelihood(options)
        case SquaredErrorOptions():
            objective = SquaredError(options.standardization.scale)
        case RankingOptions():
            objective = Ranking(options)
        case CustomObjectiveOptions():
            function = importer(options.function, "objective.function")
            objective = Elementwise(functools.partial(function, **options.options))
        case PolicyGradientOptions():
            objective = PolicyGradient(
                options,
                _reward(options.reward, vocabularies, evaluation, importer),
                lambda inputs: output_limits(input_lengths(inputs), decode),
                importer(options.pack, "objective.pack") if options.pack else policy_gradient.pack,
            )
    return Penalised(objective, options)


def objective_metrics(options: ObjectiveOptions) -> MetricMakers:
    offered = {"loss": lambda: metrics.logged("loss", higher_is_better=False)}
    if isinstance(options, LikelihoodOptions | PolicyGradientOptions):
        offered["perplexity"] = metrics.perplexity
    if isinstance(options, LikelihoodOptions):
        offered["accuracy"] = lambda: metrics.logged("accuracy", higher_is_better=True)
    if isinstance(options, PolicyGradientOptions):
        offered["reward"] = lambda: metrics.logged("reward", higher_is_better=True)
    if isinstance(options, RankingOptions):
        offered["mean_rank"] = lambda: metrics.logged("mean_rank", higher_is_better=False)
    return offered


def _reward(
    name: str, vocabularies: FieldVocabularies, evaluation: EvalOptions, importer: Importer
) -> rewards.Reward:
    if name in ("exact_match", "partial_match"):
        return rewards.exact_match if name == "exact_match" else rewards.partial_match
    decode = vocabularies["target"].decode
    if name != "sentence_bleu":
        return rewards.TextReward(importer(name, "objective.reward"), decode)
    bleu = metrics.sentence_bleu(evaluation.bleu_tokenize).compute
    return rewards.TextReward(
        lambda a, b, *_: bleu(metrics.EvalPrediction({}, [a], [b])) / 100, decode
    )
