"""How a fit says that it has no number to give."""


class FitError(ValueError):
    """These data, with this score and this noise, give no estimate that can be trusted."""
