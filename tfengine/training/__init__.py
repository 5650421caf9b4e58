"""Updating weights."""
