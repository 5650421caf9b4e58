"""One module for each kind of task, and the registry of model families."""
