"""Ratios of costs, each measured side by side in one run: ``python -m benchmarks``.

Unless a module says otherwise, times are processor time, the best of several rounds in which the two sides take turns.
"""
