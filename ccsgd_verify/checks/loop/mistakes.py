"""The mistakes that have a name. A check says what it saw, and the mistake adds the cause and the advice."""

from dataclasses import dataclass

from ...results import Verdict
from ..check import Decided


@dataclass(frozen=True)
class Mistake:
    """A cause in a few words, and what to change. A ``description`` opens the message of its failure."""

    cause: str
    advice: str
    description: str = ""

    def failure(self, seen: str = "") -> Decided:
        """Ready to be raised."""
        return Decided(Verdict.FAIL, f"{self.description} {seen}".strip(), self.advice, self.cause)


# In the draws of V.
NO_V = Mistake(
    "no correction", "Give the model w + 1j * v at every step, and do not cast that to a real type: .float() drops V."
)
V_NOT_FINITE = Mistake(
    "V is not finite",
    "Look for the square root of an eigenvalue that rounding made negative, and set it to 0.",
    "The score was given a V that is not finite.",
)
REUSED = Mistake(
    "V is reused",
    "Draw V anew for each step, each of its m calls and any validation, and not once for each row. Seed one generator "
    "before the loop, and in JAX split the key at every step. Re g is even in V, so −V repeats V.",
)
FIXED_SEED = Mistake(
    REUSED.cause,
    "Draw V from the rng or the seed that is passed in, and never from a fixed seed or key.",
    "Runs that were given different generators or seeds drew the same V: a fixed seed or key is reused.",
)
ZERO_OR_FIXED = Mistake("V is zero or fixed", FIXED_SEED.advice)
WRONG_COVARIANCE = Mistake(
    "wrong covariance",
    "Draw V = L n from real standard normals n, where LL' = Ω: for draws in rows, that is n @ L.T. With a complex "
    "dtype, randn and normal give each part only half of the variance.",
)
DEPENDS_ON_UNITS = Mistake(
    "V depends on the units",
    "A jitter or a cutoff on the eigenvalues of Ω depends on the columns' units. Set only negative eigenvalues "
    "to 0, or factor the correlation matrix and multiply by the standard deviations.",
)
NOT_RESCALED = Mistake(
    "Ω not rescaled",
    "Divide each column's noise sd by whatever divides that column, or add 1j * v before you standardise.",
    "The inputs were rescaled, but Ω was not rescaled with them: V still has the covariance Ω in the new units.",
)
WRONG_TAILS = Mistake(
    "wrong tails", "Draw normals, and neither clip nor truncate them: the correction rests on every moment of V."
)
WRONG_LAW = Mistake(
    "wrong law of V",
    "Draw V with noise.conjugate, or for Gaussian noise as L n, from standard normals n and with LL' = Ω. Make each "
    "draw independent of the others and of the data, and let it enter as W + iV.",
)

# In the steps.
WRONG_ROW = Mistake(
    "wrong row", "Step t must call the score at θ_t, W_t + iV and Y_t, and take each row once, in order."
)
TOO_FEW_DRAWS = Mistake("too few draws", "Look for a cap on m, or for draws in blocks whose remainder is dropped.")
WRONG_UPDATE = Mistake(
    "wrong update",
    "After every row θ must move by −step_sizes[t] · (the mean of Re g over the m draws), and by nothing else. Return "
    "θ_{T+1}, the iterate after the last step. A loop that takes mini-batches is verified with a batch size of 1.",
)
NOT_PLAIN_SGD = Mistake(
    "not plain SGD",
    "If one step is wrong, compare the built-in score with the problem's, and look for clipping or a sum over m. "
    "If only longer runs are, look at the order of rows and step sizes, and at which θ is used and returned.",
)
COMPLEX_PARAMETERS = Mistake(
    "complex parameters",
    "Keep the parameters real, and step along the real part of the gradient. corrected_loss lets real weights take "
    "complex input.",
)
NOT_THE_REAL_PART = Mistake(
    "not the real part of the loss",
    "Compute the loss in complex numbers, with squares as (output - y)**2, and take .real only of the finished loss, "
    "or of a score. corrected_loss does so.",
)
RESPONSES_OUT_OF_STEP = Mistake(
    "responses out of step", "Shuffle w and y by the same permutation, and give y the shape that the problem has."
)
INPUT_NOT_FINITE = Mistake("input not finite", "Look for a constant column that is divided by its sd.")
NOT_CLEARED = Mistake("gradient not cleared", "Call optimizer.zero_grad() at every step.")

# In the outcome of a whole loop.
BIAS_IS_LEFT = Mistake(
    "the bias is not removed",
    "Give every step its V, and do nothing to a row's corrected loss or gradient but weight and average it: clipping "
    "or clamping each row undoes the correction. Choose a checkpoint by the corrected loss, since the plain loss on "
    "noisy rows prefers the biased model. Train until the loop settles. Verify the problem too, since the model "
    "must be holomorphic.",
)
COLLAPSE = Mistake(
    "the loop collapses",
    "Over many epochs on rows that were noised once, the corrected loss can fall without bound while the clean loss "
    "rises. Give corrected_loss a floor, or train for fewer epochs, with smaller steps or weight decay, on more rows, "
    "or with a smaller model. If the gradients are merely noisy, raise m.",
)
WORSE_THAN_NOTHING = Mistake("worse than no correction", COLLAPSE.advice)
