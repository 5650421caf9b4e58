"""Loading a trained run to predict with it or export it."""
