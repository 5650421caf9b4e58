"""Predictions for a competition's test files, written at intervals while training goes on."""

import itertools
from collections.abc import Callable

from tfengine.builders.evaluators import EvalModel
from tfengine.data.readers.inputs import read_inputs
from tfengine.evaluation.evaluator import EvalResult, Evaluation
from tfengine.evaluation.options import SUBMISSIONS, SubmissionOptions
from tfengine.inference.output_files import writing
from tfengine.inference.predict import InferenceModel
from tfengine.inference.predict_files import columns_in, write_answers
from tfengine.storage.run_directory import RunDirectory


def submissions_of(run: RunDirectory, eval_model: EvalModel) -> dict[str, Evaluation]:
    config = eval_model.builder.config
    if config.eval.submissions is None:
        return {}
    model = InferenceModel(eval_model.builder, eval_model.network, config.first_task)
    return {SUBMISSIONS: Submissions(run, model, config.eval.submissions)}


class Submissions:
    """Reads its files at once, so that a bad one is refused before any training."""

    def __init__(
        self, run: RunDirectory, model: InferenceModel, options: SubmissionOptions
    ) -> None:
        self._run = run
        self._model = model
        self._inputs = {}
        for name, path in options.files.items():
            given = read_inputs(path, model.training_split, model.fields, option=None)
            rows = list(given.rows)
            columns = given.columns or columns_in(rows)
            self._inputs[name] = given._replace(rows=rows, columns=columns, is_live=False)
            model.corpus([(row.line, row.texts) for row in rows], str(path))

    def __call__(self, step: int, between_batches: Callable[[], None]) -> EvalResult:
        numbers, parts = itertools.count(), {}  # Without ids, the count runs through all the files.
        for name, given in self._inputs.items():
            with writing(self._run.submission(name, step)) as file:
                write_answers(self._model, given, file, "csv", numbers, between_batches)
            parts[name] = {"examples": len(list(given.rows)), "metrics": {}}
        return EvalResult.of(step, parts, {name: [] for name in parts})
