"""The failure that the benchmark reports without a traceback."""


class BenchmarkError(Exception):
    """A missing input, or a trainer that could not be installed or run."""
