"""Choosing which examples share a batch, and loading the batches."""
