"""What a bias costs, in the parameters that the user estimates."""

import math
from dataclasses import dataclass

from .._util.text import written

USUAL_DIGITS = 3


@dataclass(frozen=True)
class Shift:
    """Where training would leave one parameter, given unlimited rows like the user's.

    Attributes
    ----------
    name : str
        The parameter's name: its column's if it has one, or else such as "θ[2]".
    clean : float
        The estimate from rows without measurement error, which is the target.
    corrected, uncorrected : float or None
        The estimates from noisy rows, by CCSGD and by plain SGD. None where there is no such limit, or none was found.
    margin : float
        The half-width of a 95% interval for ``corrected - clean``, which is simulated.
    matters : bool or None
        Whether CCSGD's shift is large enough to care about. None if the margin leaves that open.

    Examples
    --------
    >>> shift = Shift("disea", clean=0.035, corrected=0.031, uncorrected=0.026, matters=True)
    >>> round(shift.corrected - shift.clean, 3)
    -0.004
    """

    name: str
    clean: float
    corrected: float | None
    uncorrected: float | None
    margin: float = 0.0
    matters: bool | None = None

    @property
    def digits(self) -> int:
        """The significant digits to print: three, or as many as show a shift that matters."""
        if not (self.matters and self.clean and self.corrected is not None and self.corrected != self.clean):
            return USUAL_DIGITS
        hidden = math.log10(abs(self.clean / (self.corrected - self.clean)))
        return max(math.ceil(hidden) + 1, USUAL_DIGITS) if math.isfinite(hidden) else USUAL_DIGITS

    def figure(self, value: float | None) -> str:
        """One of the three estimates as text, with the same digits as the others."""
        return "none found" if value is None else written(f"{value:#.{self.digits}g}")
