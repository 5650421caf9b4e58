"""Tools for working on tfengine. They are not installed with it."""
