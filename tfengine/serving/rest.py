"""The JSON bodies of TensorFlow Serving's REST API."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfengine.core.audio import SAMPLE_RATE, frames_in
from tfengine.core.errors import UsageError
from tfengine.serving.options import ServingOptions
from tfengine.serving.servable import Example, Prediction, Servable, TensorInfo, fields_of

SIGNATURE = "serving_default"
_ROWS, _COLUMNS = "instances", "inputs"
_DTYPES = {"float16": "DT_HALF", "float32": "DT_FLOAT", "float64": "DT_DOUBLE"}


class PredictRequest(NamedTuple):
    key: str  # instances or inputs
    examples: list[Example]


def parse_request(
    body: bytes, inputs: Mapping[str, TensorInfo], options: ServingOptions
) -> PredictRequest:
    """Checks a predict request against a model's inputs and the server's limits."""
    request = _json_object(body)
    if request.get("signature_name", "") not in ("", SIGNATURE):
        raise UsageError(f'The only signature_name is "{SIGNATURE}".')
    if (_ROWS in request) == (_COLUMNS in request):
        raise UsageError(f'Give either "{_ROWS}" or "{_COLUMNS}", as in {{"{_ROWS}": ["A dog."]}}.')
    key = _ROWS if _ROWS in request else _COLUMNS
    if key == _COLUMNS and _is_named(request[key]):
        rows = _rows_of(request[key], inputs, options.max_examples)
    else:
        rows = _batch(request[key], key, options.max_examples)
    examples = [
        _example(row, inputs, f"{key}[{index}]", options.max_length)
        for index, row in enumerate(rows)
    ]
    return PredictRequest(key, examples)


def predict_response(key: str, predictions: Sequence[Prediction]) -> dict[str, Any]:
    """Answers in the request's form. A model's only output goes without its name."""
    names = list(predictions[0])
    if key == _ROWS and len(names) > 1:
        return {"predictions": predictions}
    columns = {name: [each[name] for each in predictions] for name in names}
    answer = columns if len(names) > 1 else columns[names[0]]
    return {"predictions" if key == _ROWS else "outputs": answer}


def status_response(servable: Servable) -> dict[str, Any]:
    fine = {"error_code": "OK", "error_message": ""}
    status = {"version": str(servable.version), "state": "AVAILABLE", "status": fine}
    return {"model_version_status": [status]}


def metadata_response(name: str, servable: Servable) -> dict[str, Any]:
    signature = {
        "inputs": {key: _tensor(key, each) for key, each in servable.inputs.items()},
        "outputs": {key: _tensor(key, each) for key, each in servable.outputs.items()},
        "method_name": "tensorflow/serving/predict",
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(servable.version)},
        "metadata": {"signature_def": {"signature_def": {SIGNATURE: signature}}},
    }


def _tensor(name: str, info: TensorInfo) -> dict[str, Any]:
    # Protocol buffers write 64-bit integers as strings.
    sizes = [{"size": str(-1 if size is None else size), "name": ""} for size in info.shape or ()]
    return {
        "dtype": _DTYPES.get(info.dtype, f"DT_{info.dtype.upper()}"),
        "tensor_shape": {"dim": sizes, "unknown_rank": info.shape is None},
        "name": f"{name}:0",
    }


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        request = json.loads(body.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"The body is not UTF-8, at byte {error.start:,}.") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"The body is not JSON: {error}.") from None
    except ValueError:
        raise UsageError("The body has a number with too many digits.") from None
    except RecursionError:
        raise UsageError("The body's JSON is nested too deeply.") from None
    if not isinstance(request, dict):
        raise UsageError(f'The body must be a JSON object, such as {{"{_ROWS}": ["A dog."]}}.')
    return request


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() != {"b64"}


def _batch(value: Any, place: str, most: int) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise UsageError(f"{place} must be a list of one or more examples.")
    if len(value) > most:
        raise UsageError(
            f"{place} has {len(value):,} examples, and the limit is {most:,} (--max_examples). "
            "Split the request."
        )
    return value


def _rows_of(columns: dict[str, Any], inputs: Mapping[str, TensorInfo], most: int) -> list[Any]:
    _check_names(columns, inputs, _COLUMNS)
    batches = [_batch(column, f"{_COLUMNS}.{name}", most) for name, column in columns.items()]
    if len(set(map(len, batches))) > 1:
        raise UsageError(f"{_COLUMNS}: {' and '.join(columns)} must have as many examples.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*batches, strict=True)]


def _check_names(given: Mapping[str, Any], inputs: Mapping[str, TensorInfo], place: str) -> None:
    if not set(fields_of(inputs)) <= given.keys() <= inputs.keys():
        raise UsageError(f"{place} must be an object with just {' and '.join(inputs)}.")


def _example(row: Any, inputs: Mapping[str, TensorInfo], place: str, longest: int) -> Example:
    fields = fields_of(inputs)
    if not _is_named(row):
        row = {fields[0]: row}
    _check_names(row, inputs, place)
    example: Example = {}
    for name in fields:
        where, info = f"{place}: {name}", inputs[name]
        if info.dtype == "string":
            example[name], unit = _text(row[name], where), "characters"
        else:  # Only numbers pass, since a model would take a string for the path of a file.
            mask = row.get(f"{name}_mask")
            example[name], unit = _features(row[name], mask, info, where), "frames"
        length = frames_in(len(example[name])) if info.is_audio else len(example[name])
        if length > longest:
            raise UsageError(
                f"{where} has {length:,} {unit}, and the limit is {longest:,} "
                "(--max_length). Split it."
            )
    return example


def _text(value: Any, place: str) -> str:
    if isinstance(value, dict) and value.keys() == {"b64"}:
        try:
            return base64.b64decode(value["b64"], validate=True).decode()
        except (TypeError, ValueError):
            raise UsageError(f"{place} must be UTF-8 text in Base64.") from None
    if not isinstance(value, str):
        raise UsageError(f"{place} must be a string.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise UsageError(f"{place} has a lone surrogate, at character {error.start:,}.") from None
    return value


def _features(value: Any, mask: Any, info: TensorInfo, place: str) -> np.ndarray:
    if not info.is_audio:
        return _frames(value, mask, info.width, place)
    if not isinstance(value, list) or not set(map(type, value)) <= {int, float}:
        raise UsageError(f"{place} must be a list of one channel's samples at {SAMPLE_RATE:,} Hz.")
    return _frames([[sample] for sample in value], mask, 1, place)[:, 0]


def _frames(value: Any, mask: Any, width: int, place: str) -> np.ndarray:
    """Gives the frames that the mask keeps."""
    # NumPy would take strings for numbers, so the types are checked first.
    if not isinstance(value, list) or not all(
        isinstance(frame, list) and len(frame) == width and set(map(type, frame)) <= {int, float}
        for frame in value
    ):
        raise UsageError(f"{place} must be numbers of shape [time, {width}].")
    if mask is not None:
        if not isinstance(mask, list) or list(map(type, mask)) != [bool] * len(value):
            raise UsageError(f"{place}_mask must have true or false for each frame.")
        value = [frame for frame, is_real in zip(value, mask, strict=True) if is_real]
    largest = float(np.finfo(np.float32).max)
    if not all(abs(number) <= largest for frame in value for number in frame):
        raise UsageError(f"{place} has a number that is NaN, infinite or too large for float32.")
    return np.array(value, np.float32).reshape(len(value), width)
