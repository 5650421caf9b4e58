"""Devices, workers, signals and memory."""
