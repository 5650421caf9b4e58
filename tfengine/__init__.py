"""A TensorFlow 2 / Keras 3 training engine with dynamic batching."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from tfengine.core.errors import Error, RunError, UsageError
from tfengine.runtime.notices import import_tensorflow_quietly

if TYPE_CHECKING:
    from tfengine.api.evaluate import evaluate, watch
    from tfengine.api.train import train
    from tfengine.data.batching.grouping import epochs, group_by_batches
    from tfengine.data.batching.padding import batches
    from tfengine.graphs.batcher import DynamicBatcher
    from tfengine.graphs.calls import Operation
    from tfengine.graphs.language import GraphLanguage
    from tfengine.inference.export import export
    from tfengine.inference.loaded import LoadedModel, load, predict

__all__ = [
    "DynamicBatcher",
    "Error",
    "GraphLanguage",
    "LoadedModel",
    "Operation",
    "RunError",
    "UsageError",
    "batches",
    "epochs",
    "evaluate",
    "export",
    "group_by_batches",
    "load",
    "predict",
    "train",
    "watch",
]

# TensorFlow reads this once, on import, and leaves oneDNN off on many processors that gain by it.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

# Imported on first use, so that the commands can answer --help without TensorFlow.
_HOMES = {
    "DynamicBatcher": "graphs.batcher",
    "GraphLanguage": "graphs.language",
    "LoadedModel": "inference.loaded",
    "Operation": "graphs.calls",
    "batches": "data.batching.padding",
    "epochs": "data.batching.grouping",
    "group_by_batches": "data.batching.grouping",
    "evaluate": "api.evaluate",
    "export": "inference.export",
    "load": "inference.loaded",
    "predict": "inference.loaded",
    "train": "api.train",
    "watch": "api.evaluate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfengine' has no attribute {name!r}")
    if _HOMES[name] != "data.batching.grouping":  # It alone needs no TensorFlow.
        import_tensorflow_quietly()
    return getattr(importlib.import_module(f"tfengine.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
