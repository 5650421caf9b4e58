"""What the components of a tokenizer.json share."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

Component = dict[str, Any]
TextMap = Callable[[tf.Tensor], tf.Tensor]  # string [n] to string [n]


class Unsupported(Exception):
    """Names a component or an option that is not reproduced exactly."""


def flattened(component: Component | None, key: str) -> list[Component]:
    """Lists the steps of a component, which may be a Sequence that holds them under `key`."""
    if component is None:
        return []
    if component["type"] != "Sequence":
        return [component]
    return [step for part in component[key] for step in flattened(part, key)]


def refuse_options(component: Component, kind: str, *options: str) -> None:
    for option in options:
        if component.get(option):
            raise Unsupported(f"{kind} with {option}")


def prepend_scheme(metaspace: Component) -> str:
    if metaspace.get("add_prefix_space") is False:  # the older spelling
        return "never"
    scheme = metaspace.get("prepend_scheme", "always")
    if scheme not in ("always", "first", "never"):
        raise Unsupported(f"the prepend_scheme {scheme}")
    return scheme
