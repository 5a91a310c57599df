"""A place in the user's code."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """Where a fault lies. Whatever is not known is empty, or 0 for the line.

    Attributes
    ----------
    file : str
        The file's name without its folders, so that a report can be forwarded. Code that has no file is placed by
        other words, such as "the formula" or a layer's name.
    line : int
        Counted from 1.
    expression : str
        The offending code, on one line.
    function : str
        The function that holds it.

    Examples
    --------
    >>> print(Location("model.py", 14, "np.clip(eta, -3, 3)", "score"))
    model.py, line 14: `np.clip(eta, -3, 3)`
    """

    file: str
    line: int = 0
    expression: str = ""
    function: str = ""

    @property
    def place(self) -> str:
        """Such as "model.py, line 14"."""
        return f"{self.file}, line {self.line}" if self.line else self.file

    @property
    def as_subject(self) -> str:
        """The same as the subject of a sentence, which goes on to say what the code does."""
        return str(self) if self.expression or not self.line else f"{self}: this line"

    def __str__(self) -> str:
        if self.expression:
            return f"{self.place}: `{self.expression}`"
        return f"{self.place}, in {self.function}" if self.function else self.place
