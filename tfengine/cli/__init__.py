"""Flags and exit statuses."""
