"""From a config to a run: train, evaluate, predict and export."""
