"""How a fit says that it has no number to give."""

# Standard errors by which a departure from the error model may move an estimate: a 95% interval then covers 92%.
MATTERS = 0.5

DIVERGED = (
    "The fit diverged: even the uncorrected equation has no single root that can be reached from the "
    "start. Look for a column that separates the responses, a group with no events, or a redundant "
    "parameter. If the model is not convex, pass a theta0 near the answer."
)
TO_LOG_SCALE = (
    "Errors in proportion to the level belong on the log scale: give the logarithms of the replicates, and their mean "
    "as the column. A term such as np.exp(x) then returns to the original scale."
)


class FitError(ValueError):
    """These data, with this score and this noise, give no estimate that can be trusted. The message says why.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise, fit, scores
    >>> try:
    ...     fit(scores.least_squares, [[-1], [0], [1]], [0, 1, 3], noise=GaussianNoise(sd=[5]))
    ... except FitError as error:
    ...     print(str(error).split(":")[0])
    The noise is larger than the variance of column 0
    """
