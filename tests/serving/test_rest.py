import base64
import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.serving import TEXT
from tfengine import UsageError
from tfengine.serving.options import ServingOptions
from tfengine.serving.rest import parse_request, predict_response
from tfengine.serving.servable import TensorInfo

ONE, PAIR = {"source": TEXT}, {"first": TEXT, "second": TEXT}
FRAMES = {
    "features": TensorInfo("float32", (None, None, 2)),
    "features_mask": TensorInfo("bool", (None, None)),
}
OPTIONS = ServingOptions(max_examples=3, max_length=8)
TEXTS = st.text(st.characters(codec="utf-8"), max_size=8)


def parsed(body, inputs=ONE):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return parse_request(body, inputs, OPTIONS).examples


@given(st.lists(TEXTS, min_size=1, max_size=3), st.booleans())
def test_every_form_gives_the_same_examples(texts, in_base64):
    values = [{"b64": base64.b64encode(t.encode()).decode()} if in_base64 else t for t in texts]
    for body in [
        {"instances": values},
        {"instances": [{"source": each} for each in values]},
        {"inputs": values, "signature_name": ""},
        {"inputs": {"source": values}, "signature_name": "serving_default"},
    ]:
        assert parsed(body) == [{"source": text} for text in texts]


def test_columns_and_rows_of_several_inputs_agree():
    rows = [{"first": "a", "second": "b"}, {"first": "c", "second": "d"}]
    assert parsed({"instances": rows}, PAIR) == rows
    assert parsed({"inputs": {"second": ["b", "d"], "first": ["a", "c"]}}, PAIR) == rows


def test_a_mask_takes_the_padding_from_features_and_may_be_left_out():
    padded = [[[1, 2], [3, 4.5]], [[5, 6], [float("nan"), 0]]]
    masks, real = [[True, True], [True, False]], [[[1, 2], [3, 4.5]], [[5, 6]]]
    for body in [{"inputs": {"features": padded, "features_mask": masks}}, {"instances": real}]:
        arrays = [each["features"] for each in parsed(body, FRAMES)]
        assert [each.tolist() for each in arrays] == real and arrays[0].dtype == np.float32


@pytest.mark.parametrize(
    ("body", "inputs", "reason"),
    [
        (b"", ONE, "not JSON"),
        (b'{"instances": ["\xff"]}', ONE, "not UTF-8, at byte 16"),
        ('{"instances": ["a"]}'.encode("utf-16"), ONE, "not UTF-8"),
        (b'{"instances": ["a\\ud800"]}', ONE, r"instances\[0\]: source has a lone surrogate"),
        pytest.param(b"[" * 500_000, ONE, "nested too deeply", id="deep"),
        pytest.param(b'{"instances": [%s]}' % (b"1" * 5000), ONE, "too many digits", id="digits"),
        (b'{"instances": ["a", NaN]}', ONE, r"instances\[1\]: source must be a string"),
        (["a"], ONE, "must be a JSON object"),
        ({}, ONE, "Give either"),
        ({"instances": ["a"], "inputs": ["a"]}, ONE, "Give either"),
        ({"instances": ["a"], "signature_name": "other"}, ONE, "only signature_name"),
        ({"instances": []}, ONE, "one or more"),
        ({"instances": "a"}, ONE, "must be a list"),
        ({"inputs": {"source": "a"}}, ONE, "inputs.source must be a list"),
        ({"instances": ["a"] * 4}, ONE, "4 examples, and the limit is 3"),
        ({"inputs": {"source": ["a"] * 4}}, ONE, "4 examples, and the limit is 3"),
        ({"instances": ["a" * 9]}, ONE, "9 characters, and the limit is 8"),
        ({"instances": [{"source": "a", "more": "b"}]}, ONE, "with just source"),
        ({"instances": [{"b64": "!"}]}, ONE, "Base64"),
        ({"instances": [{"b64": "/w=="}]}, ONE, "UTF-8"),
        ({"instances": ["a"]}, PAIR, "with just first and second"),
        ({"inputs": {"first": ["a"], "second": ["b", "c"]}}, PAIR, "as many"),
        ({"instances": [[[1, "2"]]]}, FRAMES, r"shape \[time, 2\]"),
        ({"instances": [[[1, 2], [3]]]}, FRAMES, "shape"),
        ({"instances": [[[1, float("nan")]]]}, FRAMES, "NaN"),
        ({"instances": [[[1, 10**400]]]}, FRAMES, "too large"),
        ({"instances": [[[1, 2]] * 9]}, FRAMES, "9 frames"),
        ({"instances": [{"features": [[1, 2]], "features_mask": [1]}]}, FRAMES, "true or false"),
    ],
)
def test_a_bad_request_is_explained(body, inputs, reason):
    with pytest.raises(UsageError, match=reason):
        parsed(body, inputs)


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["b64", *ONE, *PAIR, *FRAMES]), inner, max_size=2)
    ),
    max_leaves=8,
)


@given(ANY_JSON)
def test_any_json_is_refused_or_gives_the_models_fields(value):
    for inputs, kind in [(ONE, str), (PAIR, str), (FRAMES, np.ndarray)]:
        for body in [{"inputs": value}, {"instances": [value]}, {"signature_name": value}]:
            with contextlib.suppress(UsageError):
                for example in parsed(body, inputs):
                    assert example.keys() == inputs.keys() - {"features_mask"}
                    assert {type(each) for each in example.values()} == {kind}


def test_an_only_output_goes_without_its_name():
    one, two = [{"value": 1}, {"value": 2}], [{"a": 1, "b": [2]}, {"a": 3, "b": [4]}]
    assert predict_response("instances", one) == {"predictions": [1, 2]}
    assert predict_response("inputs", one) == {"outputs": [1, 2]}
    assert predict_response("instances", two) == {"predictions": two}
    assert predict_response("inputs", two) == {"outputs": {"a": [1, 3], "b": [[2], [4]]}}
