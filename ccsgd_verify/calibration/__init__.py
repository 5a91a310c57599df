"""Measures the harness's own error rates, on subjects whose truth is known."""
