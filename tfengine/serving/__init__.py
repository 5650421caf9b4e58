"""Serving a run or an export over HTTP."""
