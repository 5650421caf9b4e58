"""A model as a SavedModel that takes text, and needs nothing of tfengine."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from tfengine.builders.builder import cannot_generate
from tfengine.builders.evaluators import EvalModel
from tfengine.data.lengths import unit_of
from tfengine.data.schema import Schema
from tfengine.inference.lengths import longest_answered
from tfengine.storage import tensors


def write_folder(folder: Path, loaded: EvalModel, task: str) -> None:
    module = _serving_module(loaded, task)
    with tensors.plain_path(folder) as plain, tensors.as_system_errors():
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(plain), {"serving_default": module.serve}, options)


def _serving_module(loaded: EvalModel, task: str) -> tf.Module:
    builder, network = loaded.builder, loaded.network
    model, schema = network.models[task], builder.served_schema(task)
    predict_step, signature = builder.predict_step(network, task), schema.serving_specs()
    if predict_step is None:
        raise cannot_generate("An export")
    most = {name: longest_answered(builder, task, name) for name in schema.inputs}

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


def _bounded(inputs: dict[str, Any], schema: Schema, most: dict[str, int]) -> dict[str, Any]:
    """Fails a request with too long an input, before the model takes the server's memory."""
    checks = []
    for name, field in schema.inputs.items():
        tokens = tf.shape(inputs[name])[1] - field.markers
        message = f"{name} is over the limit of {most[name]:,} {unit_of(name)}. Split it."
        checks.append(tf.debugging.Assert(tokens <= most[name], [message]))
    with tf.control_dependencies(checks):
        return tf.nest.map_structure(tf.identity, inputs)
