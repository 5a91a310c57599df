"""Compares the results of a loop with those of the reference, on the same rows.

under_test   a loop with its score in place, and runs of it beside the reference's
rank_test    the comparison in law
short_runs   the claims ``unbiasedness`` and ``variance_scaling``
convergence  the claim about long runs
"""
