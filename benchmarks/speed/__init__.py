"""Training speed of tfengine beside other trainers, on the same data and model."""
