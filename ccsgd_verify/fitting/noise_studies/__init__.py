"""Noise that is estimated, from replicates or from a validation study."""
