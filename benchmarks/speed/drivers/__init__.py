"""Programs that run inside a trainer's own environment, where tfengine may not be installed."""
