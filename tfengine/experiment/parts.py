"""From options to objects: what every command builds alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import keras
import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.protocols import Objective
from tfengine.core.seeds import derive_seed, seeded_globally
from tfengine.core.spec import ModelSpec
from tfengine.core.variables import Network
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Examples
from tfengine.data.fields import Schema
from tfengine.data.reading import Splits
from tfengine.evaluation.metrics import Metric
from tfengine.evaluation.predictor import Answerer, Predictor
from tfengine.evaluation.scorer import Scorer
from tfengine.experiment.config.mistakes import nearest
from tfengine.experiment.config.schema import Config
from tfengine.experiment.vocabularies import Vocabularies
from tfengine.recipes.families import build_model
from tfengine.recipes.objectives import build_objective


def splits_of(config: Config) -> dict[str, Splits]:
    return {
        name: Splits(
            task.data, config.recipe(name).fields, f"{config.prefix(name)}data", config.seed
        )
        for name, task in config.all_tasks.items()
    }


def choose_task(config: Config, task: str | None) -> str:
    if task is not None and task not in config.all_tasks:
        raise UsageError(f"--task {task}: no such task; {nearest(task, config.all_tasks)}")
    return task or config.first_task


@dataclass(frozen=True)
class Parts:
    config: Config
    vocabularies: Vocabularies

    def schema(self, task: str) -> Schema:
        data = self.config.all_tasks[task].data
        cut_at = data.max_length if data.too_long == "truncate" else None
        return self.config.recipe(task).schema(self.vocabularies.of_task(task), cut_at)

    def corpus(self, task: str, examples: Examples) -> Corpus:
        multiple = self.config.all_tasks[task].batching.pad_to_multiple
        return Corpus.encode(examples, self.schema(task), multiple)

    def network(self) -> Network:
        """Fresh weights, which depend on the seed alone."""
        config, models = self.config, dict[str, keras.Model]()
        with seeded_globally(derive_seed(config.seed, "weights")):
            main = build_model(config.model, self._spec(config.first_task))
            for name, task in config.all_tasks.items():
                head = task.head and build_model(task.head, self._spec(name), main.encoder)
                models[name] = head or main
        return Network(models)

    def objective(self, task: str) -> Objective:
        options = self.config.all_tasks[task].objective
        assert options is not None  # A loaded config has its defaults.
        return build_objective(options)

    def answerer(self, network: Network, task: str) -> Answerer | None:
        vocabularies, recipe = self.vocabularies.of_task(task), self.config.recipe(task)
        return recipe.answerer(network.models[task], vocabularies, self.config.decode)

    def predictor(self, network: Network, task: str) -> Predictor | None:
        answerer, batching = self.answerer(network, task), self.config.all_tasks[task].batching
        if answerer is None:
            return None
        return Predictor(network.models[task], answerer, self.schema(task), batching)

    def scorer(self, network: Network, task: str) -> Scorer:
        return Scorer(
            network.models[task],
            self.objective(task),
            self.predictor(network, task),
            self.schema(task),
            self.config.all_tasks[task].batching,
        )

    def metrics(self, task: str, names: Sequence[str] | None = None) -> list[Metric]:
        config = self.config
        offered = config.recipe(task).metrics(self.vocabularies.of_task(task), config.eval)
        names = names or config.all_tasks[task].metrics or config.eval.metrics or ()
        for name in names:
            if name not in offered:
                raise UsageError(
                    f"eval.metrics: this model has no metric {name!r}; {nearest(name, offered)}"
                )
        return [offered[name]() for name in dict.fromkeys(names)]

    def _spec(self, task: str) -> ModelSpec:
        schema, vocabularies = self.schema(task), self.vocabularies.of_task(task)
        names = schema.fields if schema.teacher_forced else schema.inputs
        texts = {id(vocabularies[name]) for name in self.config.recipe(task).text_fields}
        sizes = {name: vocabulary.size for name, vocabulary in vocabularies.items()}
        return ModelSpec(tuple(names), sizes, shared_vocabulary=len(texts) == 1)


def count_parameters(weights: Mapping[str, tf.Variable]) -> int:
    return sum(weight.shape.num_elements() for weight in weights.values())
