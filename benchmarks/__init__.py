"""Ratios of costs, each measured side by side in one run: ``python -m benchmarks``."""
