"""Models that look up training examples."""
