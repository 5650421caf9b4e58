"""A TensorFlow 2 / Keras 3 training engine with dynamic batching."""

import os

# TensorFlow reads this once, on import, and leaves oneDNN off on many processors that gain by it.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
