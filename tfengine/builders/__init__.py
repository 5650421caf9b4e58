"""Turning a config into objects."""
