"""Kills a watched run again and again, and compares it with one that was left alone."""
