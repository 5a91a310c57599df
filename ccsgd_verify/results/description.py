"""What a subject's verdict is about."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Description:
    """A subject in words, for a reader who has not seen its code. It holds no row of the data.

    Whatever does not apply or is not known is empty.

    Attributes
    ----------
    subject : str
        The name that its results carry.
    kind : str
        What was checked, such as "a score" or "a CCSGD loop".
    noise : str
        Such as "Gaussian error with sd 0.5 in sbp; the other columns are exact".
    data : str
        Such as "A data set of 641 rows and 3 columns, with a response".
    columns, parameters : tuple of str
        The names of the inputs z and of the parameters θ, in order. Unnamed ones read "z[0]" and "θ[0]".
    rate : str
        A sentence on how fast the error is expected to fall.
    outcome : str
        The check that says whether the correction helped a loop. Its message stands beside the verdict.

    Examples
    --------
    >>> Description(subject="poisson", kind="a score", columns=("age", "sbp")).columns
    ('age', 'sbp')
    """

    subject: str
    kind: str = ""
    noise: str = ""
    data: str = ""
    columns: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    rate: str = ""
    outcome: str = ""
