"""Loading and validating a config."""
