"""The log-probability that a trained model gives to outputs that come with their inputs."""

import functools

import numpy as np

from tfengine.core.errors import UsageError
from tfengine.core.variables import Network
from tfengine.data.classes import spelt_as
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Examples, is_blank
from tfengine.data.fields import ClassField
from tfengine.data.lengths import MaxLength
from tfengine.data.schema import Schema
from tfengine.evaluation.predictor import BatchPredictor, Prediction, Predictor
from tfengine.inference.predict import InferenceModel


class ScoringModel(InferenceModel):
    """Answers with `log_probability`, and the number of `tokens` that it is summed over."""

    reads_targets = True

    def _predictor_for(self, network: Network) -> Predictor:
        if not self.task.scored_fields:
            raise UsageError(
                f"This model gives no probability to a {self.task.target}, so it cannot score. "
                "That needs a model that generates text, labels or tags."
            )
        score = functools.partial(self.task.score, network.models[self._task])
        return BatchPredictor(score, "log_probability", self._schema_cut_at(None), self._batching)

    def _schema_cut_at(self, tokens: MaxLength | None) -> Schema:
        return self._builder.schema(self._task, tokens)

    def _completed(self, examples: Examples) -> Examples:
        name, target = self.schema.target_name, self.schema.target
        if isinstance(target, ClassField) and name in self.fields:
            examples = spelt_as(examples, name, target.labels.names)
        return self.task.derive(examples)

    @property
    def submission_header(self) -> None:
        return None

    def as_line(self, answer: Prediction) -> str:
        return "" if answer[self.main] == "" else f"{answer[self.main]}\t{answer['tokens']}"

    def _refusals(self, corpus: Corpus) -> dict[int, str]:
        """Left in, these would have the log-probability 0, which is the best of all."""
        if corpus.schema.teacher_forced:
            return {}
        refusals, target = self.task.impossible(corpus), corpus.schema.target_name
        for index in corpus.unseen_labels().tolist():
            text = corpus.examples.text(index, target)[:40]
            refusals[index] = f"the model was not trained with a class in its {target} {text!r}."
        for name in reversed([*corpus.columns]):
            for index in np.flatnonzero(corpus.columns[name].tokens == 0).tolist():
                refusals[index] = f"its {name} is blank."
        for index in list(refusals):  # A blank line gets a blank output, as in prediction.
            if all(is_blank(corpus.examples.texts[name][index]) for name in self.fields):
                del refusals[index]
        return refusals
