"""Measurements of tfengine, run from a checkout."""
