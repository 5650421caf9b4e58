"""Search for the output of any model that can decode a step at a time."""
