"""Tests of means and slopes, and the error budget. Knows nothing of SGD."""
