"""The symbols, terms and checks that a page explains to its reader: only those that it uses."""

import re
from dataclasses import dataclass

MARKUP = re.compile(r"<pre.*?</pre>|<code.*?</code>|<[^>]*>", re.DOTALL)  # code has symbols of its own


@dataclass(frozen=True)
class Term:
    """``pattern`` finds a use of the term as a whole word. By default it is the name."""

    name: str
    meaning: str
    pattern: str = ""


SYMBOLS = (
    Term("θ", "the parameters that are estimated"),
    Term("θ*", "the best θ on data without measurement error", r"θ\*"),
    Term("theta0", "the θ that training starts from"),
    Term("z", "a row’s true inputs", "[zZ]"),
    Term("y", "its response", "[yY]"),
    Term("d", "the number of inputs", "d(?= [=≤])"),
    Term("p", "the number of parameters", "p(?= [=≤])"),
    Term("U", "the measurement error"),
    Term("Ω", "the covariance of the measurement error"),
    Term("sd", "standard deviation"),
    Term("W", "the inputs as measured: the true ones plus the error", "W(_t)?"),
    Term("V", "the noise that CCSGD adds as an imaginary part, to cancel the error", "i?V"),
    Term("m", "the number of draws of imaginary noise for each row"),
    Term("n", "the number of rows in a batch, or of draws in a sample", r"n(?= [=≤] | and m| rows)|(?<=/ )n"),
    Term("t", "the number of steps taken"),
    Term("T", "the number of steps in a run"),
    Term("η", "the step size", "η(_t)?"),
    Term("α", "the power of the number of steps by which the step size falls"),
    Term("g", "the score", "g|H⁻¹g"),
    Term("G", "the corrected score", "G(_t)?"),
    Term("Re", "the real part"),
    Term("E", "the mean over the noise and the rows"),
    Term("F", "the mean loss on data without measurement error; ∇F is its gradient"),
    Term("H", "the Hessian of the mean loss", "H|H⁻¹g"),
    Term("μc", "the least curvature of the mean loss, times the constant c in steps of size c/t", "2?μc"),
    Term("σ², ρ", "the constants that bound the corrected score’s variance", "σ²|ρ"),
    Term("v_obs, v_sim", "the variance that the data bring, and that the imaginary noise adds", "v_obs|v_sim"),
)
WORDS = (
    Term("score", "the gradient of one row’s loss, which SGD follows", "[sS]cores?"),
    Term("clean", "without measurement error"),
    Term("holomorphic", "differentiable in complex inputs, as CCSGD needs; abs and clip are not", "holomorph(ic|y)"),
    Term("entire", "holomorphic everywhere, as polynomials, exp and sin are"),
    Term("pole", "a complex input at which the score is infinite", "poles?"),
    Term("circle", "complex inputs around a row; a holomorphic score’s mean there is its value at the row", "circles?"),
    Term("the reference", "a CCSGD loop that is known to be right"),
    Term("whitened", "rescaled so that every direction of the parameters counts alike"),
    Term("preconditioned", "with steps rescaled by the curvature of the loss"),
    Term("floor", "the part of the variance that more imaginary draws cannot remove"),
    Term("kurtosis", "how heavy a sample’s tails are; 3 for a normal law"),
    Term("Polyak average", "the mean of all the estimates along a run"),
    Term("recursion", "a formula that gives the error’s mean and variance step by step, without simulation"),
)
# By the name of the check. Checks of one name ask the same of every kind of subject.
QUESTIONS = {
    "contract": "Does the code take complex inputs, and keep CCSGD’s rules?",
    "holomorphy": "Is it smooth in complex inputs, as the correction needs?",
    "growth": "Does the corrected gradient have a finite variance?",
    "identity": "Does the correction remove the bias from each row’s gradient?",
    "wiring": "Does the loop call the model and take its steps as CCSGD does?",
    "sampler": "Does the loop draw the right imaginary noise?",
    "unbiasedness": "Are the steps unbiased all along a run?",
    "variance_scaling": "Do more imaginary draws lower the variance as they should?",
    "convergence": "Does training with the correction end where it should?",
    "variance_split": "How much variance do the data bring, and how much the correction?",
    "relative_variance": "Does the variance keep under the bound that the theory assumes?",
    "rates": "Does the error fall at the stated rate for each kind of step size?",
    "error_bounds": "Does the error keep under the theory’s bounds?",
    "limit_laws": "Are the estimates normal in the limit, with the stated covariance?",
}


def terms_in(html: str) -> list[Term]:
    """The symbols, and then the words, that a piece of the page uses outside code."""
    text = MARKUP.sub(" ", html)
    distinct_lines = "\n".join({line.strip() for line in text.splitlines()})  # a large page repeats itself
    return [term for term in (*SYMBOLS, *WORDS) if re.search(_whole_word(term), distinct_lines)]


def _whole_word(term: Term) -> str:
    """A dot joins words, so that neither "np.T" nor a formula's "region[T.south]" is a use of T."""
    return rf"(?<![\w'’.])(?:{term.pattern or re.escape(term.name)})(?!\.?\w)"
