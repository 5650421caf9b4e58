"""A TensorFlow 2 / Keras 3 training engine with dynamic batching."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from tfengine.core.errors import Error, RunError, UsageError

if TYPE_CHECKING:
    from tfengine.data.grouping import epochs, group_by_batches
    from tfengine.data.padding import batches
    from tfengine.experiment.evaluate import evaluate, watch
    from tfengine.experiment.export import export
    from tfengine.experiment.predict import predict
    from tfengine.experiment.train import train
    from tfengine.graphs.batcher import DynamicBatcher
    from tfengine.graphs.calls import Operation
    from tfengine.graphs.language import GraphLanguage

__all__ = [
    "DynamicBatcher",
    "Error",
    "GraphLanguage",
    "Operation",
    "RunError",
    "UsageError",
    "batches",
    "epochs",
    "evaluate",
    "export",
    "group_by_batches",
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
    "Operation": "graphs.calls",
    "batches": "data.padding",
    "epochs": "data.grouping",
    "group_by_batches": "data.grouping",
    "evaluate": "experiment.evaluate",
    "export": "experiment.export",
    "predict": "experiment.predict",
    "train": "experiment.train",
    "watch": "experiment.evaluate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfengine' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tfengine.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
