"""Networks that start from a published model."""
