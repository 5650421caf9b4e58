"""Dynamic batching: graphs of any shape, run together through one traced graph."""
