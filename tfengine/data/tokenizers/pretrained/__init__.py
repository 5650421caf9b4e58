"""Runs a Hugging Face tokenizer.json in graph ops, with the ids of the `tokenizers` library."""
