"""Terms that every other package shares."""
