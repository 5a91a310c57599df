"""The subjects of verification, and the built-in problems."""
