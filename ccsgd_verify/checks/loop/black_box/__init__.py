"""Checks of a loop whose score is built in, so that only its results can be seen."""
