"""The speed of dynamic batching."""
