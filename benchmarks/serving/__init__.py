"""Measures tfengine_serve under load."""
