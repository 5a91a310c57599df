"""The symbols, terms and checks that a page explains to its reader: only those that it uses."""

import re

MARKUP = re.compile(r"<pre.*?</pre>|<code.*?</code>|<[^>]*>", re.DOTALL)  # code has symbols of its own

# The symbols, and then the words.
MEANINGS = {
    "θ": "the parameters that are estimated",
    "θ*": "the best θ on data without measurement error",
    "theta0": "the θ that training starts from",
    "z": "a row’s true inputs",
    "y": "its response",
    "d": "the number of inputs",
    "p": "the number of parameters",
    "U": "the measurement error",
    "Ω": "the covariance of the measurement error",
    "sd": "standard deviation",
    "W": "the inputs as measured: the true ones plus the error",
    "V": "the noise that CCSGD adds as an imaginary part, to cancel the error",
    "m": "the number of draws of imaginary noise for each row",
    "n": "the number of rows in a batch, or of draws in a sample",
    "t": "the number of steps taken",
    "T": "the number of steps in a run",
    "η": "the step size",
    "α": "the power of the number of steps by which the step size falls",
    "g": "the score",
    "G": "the corrected score",
    "Re": "the real part",
    "E": "the mean over the noise and the rows",
    "F": "the mean loss on data without measurement error; ∇F is its gradient",
    "H": "the Hessian of the mean loss",
    "μc": "the least curvature of the mean loss, times the constant c in steps of size c/t",
    "σ², ρ": "the constants that bound the corrected score’s variance",
    "v_obs, v_sim": "the variance that the data bring, and that the imaginary noise adds",
    "score": "the gradient of one row’s loss, which SGD follows",
    "clean": "without measurement error",
    "holomorphic": "differentiable in complex inputs, as CCSGD needs; abs and clip are not",
    "entire": "holomorphic everywhere, as polynomials, exp and sin are",
    "pole": "a complex input at which the score is infinite",
    "circle": "complex inputs around a row; a holomorphic score’s mean there is its value at the row",
    "the reference": "a CCSGD loop that is known to be right",
    "whitened": "rescaled so that every direction of the parameters counts alike",
    "preconditioned": "with steps rescaled by the curvature of the loss",
    "floor": "the part of the variance that more imaginary draws cannot remove",
    "kurtosis": "how heavy a sample’s tails are; 3 for a normal law",
    "Polyak average": "the mean of all the estimates along a run",
    "recursion": "a formula that gives the error’s mean and variance step by step, without simulation",
}
# What finds a use of a term as a whole word, where its name alone does not.
PATTERNS = {
    "θ*": r"θ\*",
    "z": "[zZ](?!-score)",
    "y": "[yY]",
    "d": "d(?= [=≤])",
    "p": "p(?= [=≤])",
    "W": "W(_t)?",
    "V": "i?V",
    "n": "n(?= [=≤] | and m| rows)|(?<=/ )n",
    "η": "η(_t)?",
    "g": "g|H⁻¹g",
    "G": "G(_t)?",
    "H": "H|H⁻¹g",
    "μc": "2?μc",
    "σ², ρ": "σ²|ρ",
    "v_obs, v_sim": "v_obs|v_sim",
    "score": "[sS]cores?",
    "holomorphic": "holomorph(ic|y)",
    "pole": "poles?",
    "circle": "circles?",
}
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


def terms_in(html: str) -> dict[str, str]:
    """The meanings of the terms that a piece of the page uses outside code."""
    text = MARKUP.sub(" ", html)
    distinct_lines = "\n".join({line.strip() for line in text.splitlines()})  # a large page repeats itself
    return {term: meaning for term, meaning in MEANINGS.items() if re.search(_whole_word(term), distinct_lines)}


def _whole_word(term: str) -> str:
    """A dot joins words, so that neither "np.T" nor a formula's "region[T.south]" is a use of T."""
    return rf"(?<![\w'’.])(?:{PATTERNS.get(term, term)})(?!\.?\w)"
