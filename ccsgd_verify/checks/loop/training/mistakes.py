"""The mistakes in a training loop that more than one check can meet, in the same words."""

from dataclasses import dataclass

from ....results import Verdict
from ...check import Decided

TAKE_THE_REAL_PART = (
    "Compute the loss in complex numbers, with squares as (output - y)**2, and take .real only of the finished loss. "
    "corrected_loss does so."
)


@dataclass(frozen=True)
class Mistake:
    cause: str
    message: str
    advice: str

    def failure(self) -> Decided:
        """Ready to be raised."""
        return Decided(Verdict.FAIL, self.message, self.advice, self.cause)


COMPLEX_RANDN = Mistake(
    "complex randn",
    "V has half the variance that it should, as when randn or normal is called with a complex dtype, which shares one "
    "unit of variance between the real and the imaginary part.",
    "Draw real normals, from the real w, and only then form w + 1j * v.",
)
NOT_RESCALED = Mistake(
    "Ω not rescaled",
    "The inputs were rescaled, but Ω was not rescaled with them: V still has the covariance Ω in the new units.",
    "Divide each column's noise sd by whatever divides that column, or add 1j * v before you standardise.",
)
