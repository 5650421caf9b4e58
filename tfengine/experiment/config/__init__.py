"""A config, from its text to checked options."""
