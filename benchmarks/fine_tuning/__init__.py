"""Fine-tuning published models, in turns with the Trainer of `transformers`."""
