"""The objectives that a config can name, and the metrics that they offer."""

import functools
from typing import Annotated

from pydantic import Field

from tfengine.core.imports import Importer
from tfengine.core.options import typed
from tfengine.core.protocols import Objective
from tfengine.core.spec import SpecialIds
from tfengine.decoding.search import DecodeOptions
from tfengine.evaluation import metrics
from tfengine.evaluation.options import EvalOptions
from tfengine.objectives import rewards
from tfengine.objectives.binary_cross_entropy import BinaryCrossEntropyOptions, binary_cross_entropy
from tfengine.objectives.contrastive import Contrastive, ContrastiveOptions
from tfengine.objectives.ctc import CtcLoss, CtcLossOptions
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
    | BinaryCrossEntropyOptions
    | SquaredErrorOptions
    | PolicyGradientOptions
    | RankingOptions
    | ContrastiveOptions
    | CtcLossOptions
    | CustomObjectiveOptions,
    Field(discriminator="type"),
    typed("likelihood", custom_if="function"),
]


def build_objective(
    options: ObjectiveOptions,
    vocabularies: FieldVocabularies,
    special_ids: SpecialIds,
    decode: DecodeOptions,
    evaluation: EvalOptions,
    importer: Importer,
) -> Objective:
    objective: Objective
    match options:
        case LikelihoodOptions():
            objective = Likelihood(options)
        case BinaryCrossEntropyOptions():
            objective = Elementwise(binary_cross_entropy)
        case SquaredErrorOptions():
            objective = SquaredError(options.standardization.scale)
        case RankingOptions():
            objective = Ranking(options, special_ids.pad)
        case ContrastiveOptions():
            objective = Contrastive(options)
        case CtcLossOptions():
            objective = CtcLoss()
        case CustomObjectiveOptions():
            function = importer(options.function, "objective.function")
            objective = Elementwise(functools.partial(function, **options.options))
        case PolicyGradientOptions():
            objective = PolicyGradient(
                options,
                _reward(options.reward, vocabularies, evaluation, importer),
                lambda inputs: output_limits(input_lengths(inputs, special_ids), decode),
                special_ids,
                importer(options.pack, "objective.pack") if options.pack else None,
            )
    return Penalised(objective, options, special_ids)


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
    tokenizer = vocabularies["target"]
    if name == "sentence_bleu":
        bleu = metrics.sentence_bleu(evaluation.bleu_tokenize).compute

        def function(output: str, reference: str, *_: object) -> float:
            return bleu(metrics.EvalPrediction({}, [output], [reference])) / 100
    else:
        function = importer(name, "objective.reward")
    return rewards.TextReward(function, tokenizer.decode, tokenizer.special_ids.end)
