"""The algorithm. Imports nothing else of this package."""

from . import scores as scores
