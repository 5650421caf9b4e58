"""Keeping read and tokenised data on disk for later runs."""
