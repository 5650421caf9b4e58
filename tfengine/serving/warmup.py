"""Runs a model before it serves, since its first call is slow and may show that it is broken."""

import contextlib
from collections.abc import Sequence

import numpy as np

from tfengine.core.errors import Error
from tfengine.serving.servable import Example, Servable, fields_of

# These have a syntax of their own, in which only a blank is sure to be valid.
_STRUCTURED = ("tree", "graph")


def warm_up(servable: Servable, real: Sequence[Example] = ()) -> str | None:
    """Runs a made-up example and these real ones. Returns why the first failed, if it did."""
    example: Example = {}
    for name in fields_of(servable.inputs):
        if (info := servable.inputs[name]).dtype == "string":
            example[name] = "" if name in _STRUCTURED else "a"
        else:
            example[name] = np.zeros(1 if info.is_audio else [1, info.width], np.float32)
    try:
        failure = servable.model.predict([example])[0].get("error")
    except Error as error:
        return str(error)
    # A large batch can take another graph than a single example does.
    if real and not failure and real[0].keys() == example.keys():
        with contextlib.suppress(Error):
            servable.model.predict(real)
    return failure
