"""Building the objects that every command needs from a config and its vocabularies."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfengine.builders.pretrained import PretrainedModel
from tfengine.builders.pretrained_vocabularies import keeps_head
from tfengine.builders.vocabularies import Vocabularies
from tfengine.config.errors import nearest
from tfengine.config.fine_tuning import Published, longest_field
from tfengine.config.schema import Config
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.core.protocols import AttendingModel, Objective, StepwiseModel
from tfengine.core.spec import NO_TEMPLATE, ModelSpec
from tfengine.core.variables import Network
from tfengine.data.cache.store import store_for
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Examples
from tfengine.data.fields import ClassField
from tfengine.data.lengths import MaxLength, as_written, limit_of
from tfengine.data.readers.in_memory import FEATURES
from tfengine.data.schema import Schema
from tfengine.data.splits import Splits
from tfengine.evaluation.metrics import Metric, users_metric
from tfengine.evaluation.predictor import Predictor, PredictStep
from tfengine.evaluation.references import bleu_tokenizer
from tfengine.evaluation.scorer import Scorer
from tfengine.models.pretrained.weights import Weights
from tfengine.objectives.elementwise import SquaredErrorOptions
from tfengine.tasks.assets import Assets, ModelHooks
from tfengine.tasks.families import build_model
from tfengine.tasks.objectives import build_objective, objective_metrics
from tfengine.tasks.task import TaskPredictStep


def splits_of(config: Config, given: Mapping[str, Examples]) -> dict[str, Splits]:
    store = store_for(config.cache)
    return {
        name: Splits(
            task.data,
            config.task(name).fields,
            f"{config.prefix(name)}data",
            config.seed,
            config.importer,
            given,
            config.task(name).derive,
            config.task(name).pair,
            store,
            config.task(name).target,
        )
        for name, task in config.all_tasks.items()
    }


def choose_task(config: Config, task: str | None) -> str:
    if task is not None and task not in config.all_tasks:
        raise UsageError(f"--task {task}: no such task; {nearest(task, config.all_tasks)}")
    return task or config.first_task


def cannot_generate(purpose: str) -> UsageError:
    return UsageError(
        f"{purpose} needs a model that generates text. Give yours the methods start_decoding and "
        "decode_step."
    )


@dataclass(frozen=True)
class Builder:
    config: Config
    vocabularies: Vocabularies
    assets: Assets = dataclasses.field(default_factory=Assets)
    pretrained: PretrainedModel | None = None

    @property
    def keeps_head(self) -> bool:
        """Whether the model's head is the one that it was published with."""
        vocabularies = self.vocabularies.of_task(self.config.first_task)
        return self.pretrained is not None and keeps_head(
            self.config, self.pretrained.architecture, vocabularies
        )

    def schema(self, task: str, cut_at: MaxLength | None = None) -> Schema:
        """Fields are cut as the config says, or else to `cut_at` tokens."""
        data = self.config.all_tasks[task].data
        cut_at = data.max_length if data.too_long == "truncate" else cut_at
        return self.config.task(task).schema(self._vocabularies_of(task), cut_at)

    def longest_field(self, task: str, alone: bool = False) -> MaxLength | None:
        """A published model may have only so many positions."""
        if self.pretrained is None:
            return None
        published = Published(self.pretrained.architecture, self._spec(task).template)
        limits = self.config.all_tasks[task].data.max_length
        return longest_field(self.config.task(task), published, limits, alone)

    def served_schema(self, task: str, cut_at: MaxLength | None = None) -> Schema:
        """Returns the schema with the inputs of prediction and of an export."""
        schema = self.schema(task, cut_at)
        like = self.config.task(task).served_inputs(self.config.decode)
        return dataclasses.replace(
            schema, inputs={n: schema.inputs[each] for n, each in like.items()}
        )

    def corpus(self, task: str, examples: Examples, schema: Schema | None = None) -> Corpus:
        multiple = self.config.all_tasks[task].batching.pad_to_multiple
        return Corpus.encode(examples, schema or self.schema(task), multiple)

    def dev_corpora(self, task: str, splits: Splits) -> dict[str, Corpus]:
        target = self.schema(task).target
        known = target.labels.names if isinstance(target, ClassField) else None
        return {
            name: self._dev_corpus(task, each) for name, each in splits.dev_to_score(known).items()
        }

    def _dev_corpus(self, task: str, examples: Examples) -> Corpus:
        """Examples are scored whole, unless the model has too few positions for that."""
        corpus, most = self.corpus(task, examples), self.longest_field(task)
        data = self.config.all_tasks[task].data
        if most is None or data.window or data.too_long == "truncate":
            return corpus
        over = [each.tokens > limit_of(most, name) for name, each in corpus.columns.items()]
        long = np.flatnonzero(np.any(over, axis=0))
        if not len(long):
            return corpus
        log.warning(
            f"The model has positions for {as_written(most)} tokens in a field, so {len(long):,} "
            f"longer dev examples are cut. The first is at {corpus.place(int(long[0]))}."
        )
        return self.corpus(
            task, examples, self.config.task(task).schema(self._vocabularies_of(task), most)
        )

    def network(self) -> Network:
        # Several devices each need their own copy of the frozen weights.
        is_mirrored = tf.distribute.get_strategy().num_replicas_in_sync > 1
        config, weights = self.config, self._weights() if is_mirrored else self._shared_weights
        main, models = self._model(config.first_task, None, weights), {}
        for name, task in config.trained_tasks.items():
            model = self._model(task, main, weights) if config.all_tasks[task].head else main
            models[name] = model if name == task else getattr(model, name)
        return Network(models)

    def hooks(self, network: Network) -> ModelHooks:
        task = self.config.first_task
        return self.assets.attach(network.models[task], functools.partial(self.corpus, task))

    def objective(self, network: Network, task: str) -> Objective:
        config, model = self.config, network.models[task]
        options = config.objective_of(task)
        if options.type == "policy_gradient" and not isinstance(model, StepwiseModel):
            raise cannot_generate("Policy gradient")
        if options.attention_penalty and not isinstance(model, AttendingModel):
            raise UsageError(
                f"{config.prefix(task)}objective.attention_penalty needs a model with the method "
                "attention(inputs). Add one, or remove the penalty."
            )
        vocabularies, special_ids = self.vocabularies.of_task(task), self.schema(task).special_ids
        return build_objective(
            options, vocabularies, special_ids, config.decode, config.eval, config.importer
        )

    def predict_step(self, network: Network, name: str) -> PredictStep | None:
        task, decode = self.config.task(name), self.config.decode
        if (main := task.main_output(network.models[name], decode)) is None:
            return None
        target = self._vocabularies_of(name).get(task.target)
        return TaskPredictStep(task, main, target, self.schema(name).special_ids, decode)

    def predictor(self, network: Network, task: str, schema: Schema) -> Predictor | None:
        step, batching = self.predict_step(network, task), self.config.all_tasks[task].batching
        return Predictor(network.models[task], step, schema, batching) if step else None

    def scorer(self, network: Network, task: str) -> Scorer:
        return Scorer(
            network.models[task],
            self.objective(network, task),
            self.predictor(network, task, self.schema(task)),
            self.schema(task),
            self.config.all_tasks[task].batching,
        )

    def metrics(
        self, task: str, names: Sequence[str] | None = None, references: Sequence[str] = ()
    ) -> list[Metric]:
        """The `references` choose BLEU's tokenizer, if the config leaves that to each dev set."""
        config, own = self.config, self.config.eval.custom_metrics
        tokenize = config.eval.bleu_tokenize or bleu_tokenizer(references)
        options = config.eval.model_copy(update={"bleu_tokenize": tokenize})
        offered = {
            **objective_metrics(config.objective_of(task)),
            **config.task(task).metrics(self.vocabularies.of_task(task), options),
        }
        metrics = []
        for name in dict.fromkeys(names or config.metrics_of(task)):
            if name in own:
                function = config.importer(own[name].function, f"eval.custom_metrics.{name}")
                metrics.append(users_metric(name, function, own[name].higher_is_better))
            elif name in offered:
                metrics.append(offered[name]())
            else:
                meant = nearest(name, [*offered, *own])
                raise UsageError(f"eval.metrics: this model has no metric {name!r}; {meant}")
        if metrics and not metrics[0].applies:
            raise UsageError(
                f"eval.metrics: {metrics[0].name} does not apply to these labels, so it cannot "
                "choose the best model. Put another first."
            )
        return [metric for metric in metrics if metric.applies]

    def _vocabularies_of(self, task: str) -> dict[str, Any]:
        vocabularies, objective = self.vocabularies.of_task(task), self.config.objective_of(task)
        if isinstance(objective, SquaredErrorOptions):
            vocabularies[self.config.task(task).target] = objective.standardization
        return vocabularies

    def _weights(self) -> Weights | None:
        if (model := self.pretrained) is None:
            return None
        return Weights(model.architecture, model.folder, self.config.model.lora, self.keeps_head)

    @functools.cached_property
    def _shared_weights(self) -> Weights | None:
        return self._weights()

    def _model(self, task: str, main: keras.Model | None, weights: Weights | None) -> keras.Model:
        config, encoder = self.config, getattr(main, "encoder", None)
        if main is not None and encoder is None:
            raise UsageError(
                f"tasks.{task}.head goes on the model's encoder. Keep the layers to share in the "
                "model's attribute `encoder`."
            )
        options = config.all_tasks[task].head or config.model
        key = "model" if main is None else f"tasks.{task}.head"
        schema = self.schema(task)
        return build_model(
            options, self._spec(task), schema, config.importer, key, encoder, weights
        )

    def _spec(self, task: str) -> ModelSpec:
        vocabularies = self.vocabularies.of_task(task)
        texts = {vocabularies[name] for name in self.config.task(task).text_fields}
        sizes = {name: vocabulary.size for name, vocabulary in vocabularies.items()}
        feature_count = sizes.pop(FEATURES, None)
        schema = self.schema(task)
        names = tuple(schema.batch_spec().inputs)
        pretrained = frozenset(
            field
            for use in self.vocabularies.uses.values()
            for user, field in use.fields
            if user == task and use.source.tokenizer.vectors
        )

        def ids_of(field: str, text: str) -> list[int]:
            return vocabularies[field].encode(tf.constant([text])).values.numpy().tolist()

        template = next((each.template for each in texts), NO_TEMPLATE)
        return ModelSpec(
            names,
            sizes,
            len(texts) == 1,
            feature_count,
            pretrained,
            ids_of,
            schema.special_ids,
            template,
        )
