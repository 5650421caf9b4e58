"""A model as a SavedModel that takes text, and needs nothing of tfengine."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfengine.builders.builder import cannot_generate, choose_task
from tfengine.builders.evaluators import EvalModel
from tfengine.builders.stored_run import Which, load_run, opening, stored_config
from tfengine.config.overrides import Overrides
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.core.variables import WEIGHTS_PREFIX
from tfengine.data.schema import Schema
from tfengine.inference.lengths import longest_answered
from tfengine.inference.output_files import check_outside_runs
from tfengine.runtime.devices import on_its_device
from tfengine.runtime.versions import package_versions
from tfengine.storage import atomic, records, tensors
from tfengine.storage.checkpoints import Checkpoint
from tfengine.storage.run_directory import RunDirectory, local_path


@on_its_device
def export(
    model_dir: str | os.PathLike[str],
    output: str | os.PathLike[str],
    overrides: Overrides = (),
    *,
    checkpoint: Which | None = None,
    average: int = 1,
    task: str | None = None,
    device: str = "auto",
    trust_code: bool = False,
) -> Path:
    """Writes `output`, from the mean of the `average` checkpoints that end at `checkpoint`."""
    run, folder = RunDirectory(model_dir, trust_code), _empty_folder(output)
    config = stored_config(run, overrides)
    named, task = task, choose_task(config, task)
    with contextlib.ExitStack() as stack:
        model, last = stack.enter_context(load_run(run, config, checkpoint, named))
        steps = _steps_before(run, last, average, config.train.prelude_steps or -1)
        chosen = [*(stack.enter_context(opening(run, step)) for step in steps), last]
        if steps:
            model.assign(_mean_weights(chosen), last.path)
    module = _serving_module(model, task)
    description = {
        "format_version": records.FORMAT_VERSION,
        "steps": [each.step for each in chosen],
        "decode": config.as_data()["decode"],
        "versions": package_versions(),
    }
    with atomic.staged_directory(folder) as staging:
        with tensors.plain_path(staging) as plain, tensors.as_system_errors():
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, str(plain), {"serving_default": module.serve}, options)
        records.write_record(staging / "assets.extra" / "tfengine.json", description)
    source = "the mean of steps" if steps else "step"
    log.info(f"Exported {source} {', '.join(str(each.step) for each in chosen)} to {output}.")
    return folder


def _serving_module(loaded: EvalModel, task: str) -> tf.Module:
    builder, network = loaded.builder, loaded.network
    model, schema = network.models[task], builder.served_schema(task)
    predict_step, signature = builder.predict_step(network, task), schema.serving_specs()
    if predict_step is None:
        raise cannot_generate("An export")
    most = longest_answered(builder.config.all_tasks[task].data)

    def serve(*given: tf.Tensor) -> dict[str, tf.Tensor]:
        by_name = {spec.name: each for spec, each in zip(signature, given, strict=True)}
        inputs = schema.serve(by_name)
        if not schema.is_padded:
            return predict_step(model, inputs)
        outputs = predict_step(
            model, tf.nest.map_structure(_with_a_row, _bounded(inputs, schema, most))
        )
        return {name: each[: tf.shape(given[0])[0]] for name, each in outputs.items()}

    module = tf.Module()
    # Plain variables, since saving Keras layers would bring their Python along.
    module.weights = [variable.value for variable in model.variables]
    vocabularies = builder.vocabularies.of_task(task).values()
    module.vocabularies = [each for each in vocabularies if isinstance(each, tf.Module)]
    module.assets = loaded.hooks.exported
    module.serve = tf.function(serve, input_signature=signature, autograph=False)
    return module


def _with_a_row(tensor: tf.Tensor) -> tf.Tensor:
    """Gives an empty request a blank row, since layers such as Conv1D fail on no rows."""
    shape = tf.concat([[tf.cast(tf.shape(tensor)[0] == 0, tf.int32)], tf.shape(tensor)[1:]], 0)
    return tf.ensure_shape(tf.concat([tensor, tf.zeros(shape, tensor.dtype)], 0), tensor.shape)


def _bounded(inputs: dict[str, Any], schema: Schema, most: int) -> dict[str, Any]:
    """Fails a request with too long an input, before the model takes the server's memory."""
    checks = []
    for name, field in schema.inputs.items():
        tokens = tf.shape(inputs[name])[1] - int(getattr(field, "end_marker", False))
        message = f"{name} is over the limit of {most:,} tokens. Split it."
        checks.append(tf.debugging.Assert(tokens <= most, [message]))
    with tf.control_dependencies(checks):
        return tf.nest.map_structure(tf.identity, inputs)


def _empty_folder(output: str | os.PathLike[str]) -> Path:
    folder = local_path(output).resolve()
    check_outside_runs(local_path(output))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"--output {output} exists and is not an empty folder. Name a new one.")
    return folder


def _steps_before(run: RunDirectory, last: Checkpoint, average: int, prelude: int) -> list[int]:
    """Up to the `prelude`'s last step, most of the model is untrained."""
    if average < 1:
        raise UsageError(f"--average must be 1 or more, not {average}.")
    earlier, in_run = list(last.lineage.items())[-average:-1], run.checkpoints.lineage()
    steps = [s for s, id_ in earlier if s in run.checkpoints.steps() and in_run.get(s) == id_]
    steps = [step for step in steps if step > prelude]
    if len(steps) + 1 < average:
        raise UsageError(
            f"--average {average} needs the last {average} checkpoints up to step {last.step}, and "
            f"only {len(steps) + 1} survive ({', '.join(map(str, [*steps, last.step]))}). Lower "
            "it, choose a later --checkpoint, or train with a higher train.keep."
        )
    return steps


def _mean_weights(checkpoints: Sequence[Checkpoint]) -> dict[str, np.ndarray]:
    """Counters and other whole numbers stay those of the last."""
    last = checkpoints[-1].read(WEIGHTS_PREFIX)
    sums = {name: v.astype(np.float64) for name, v in last.items() if v.dtype.kind == "f"}
    for checkpoint in checkpoints[:-1]:
        values = checkpoint.read(WEIGHTS_PREFIX)
        sums = {name: total + values[name] for name, total in sums.items()}
    return last | {n: (total / len(checkpoints)).astype(last[n].dtype) for n, total in sums.items()}
