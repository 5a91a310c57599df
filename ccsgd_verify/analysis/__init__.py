"""Numerical analysis of a score. It measures and gives no verdicts, so checks, fits and baselines all use it."""
