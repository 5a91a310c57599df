"""The two estimating equations, ``index`` and ``general``, and what each is built from."""
