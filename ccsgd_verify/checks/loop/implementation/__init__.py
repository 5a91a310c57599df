"""Checks of a loop that takes its score as an argument, and so can be watched from inside.

The loop is run on made-up inputs (``input_specs``) with a score that keeps every call (``recording``). Following
those calls to the result (``tracing``) proves the ``wiring``, and yields the draws of V that ``sampler`` tests:
exactly where it can (``replay``), at extreme inputs (``sampler_search``), and then statistically.
"""
