"""The audit of a whole training loop, whatever its optimiser."""
