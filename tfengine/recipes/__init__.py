"""Each model family's data, model, objective and scorer, wired together."""
