"""Checks of a loop by its results alone. An Implementation that is given a score gets some of them too."""
