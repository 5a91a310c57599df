"""Checks of a loop that takes its score as an argument, and so can be watched from inside."""
