"""The causes that several checks can find, and which other checks each one upsets."""

NOT_HOLOMORPHIC = "not holomorphic"
GROWS_TOO_FAST = "grows too fast"
OVERFITS = "overfits the noise"

_AVERAGES = (
    "identity",
    "unbiasedness",
    "variance_scaling",
    "convergence",
    "variance_split",
    "relative_variance",
    "rates",
    "error_bounds",
    "limit_laws",
)
# For each check, the others that its failure may keep from passing. Earlier entries take precedence.
UPSETS = {
    "holomorphy": ("growth", *_AVERAGES),
    "growth": ("holomorphy", *_AVERAGES),
    "identity": _AVERAGES[1:],
    "sampler": ("unbiasedness", "variance_scaling", "convergence"),
    "unbiasedness": ("convergence",),
}

# Ends the advice of one case, which cannot know how the others ended. An account puts the exact list in its place.
HOW_TO_ACCEPT = (
    "list holomorphy, growth and identity under expected_failures, with any other check that then does not pass."
)
# Ends the message of a defect whose cost is not known. An account puts that check's figure in its place.
SEE_IDENTITY = " The identity check gives the size of the bias."
