"""The usual layers and losses that are not entire: what is wrong with each, and what can take its place."""

from dataclasses import dataclass

# What an operation that is not listed was seen to do.
CONJUGATES = "drops or conjugates the imaginary part"
NOT_ENTIRE = "has a kink, a pole or a branch cut"
NO_COMPLEX_VERSION = "does not take complex input"

GENERAL_ADVICE = (
    "From the input to the loss, use only linear layers, convolutions, sums, products, whole powers, exp, sin and cos. "
    "Do not take .real, .float() or abs of anything that depends on the input, or write it into a real array."
)
ACTIVATION = "Use an entire activation: sin(x), the snake x + sin(x)**2, or a polynomial such as x + x**2 / 4."
NORMALISATION = (
    "Replace the normalisation by a learned scale and shift, and standardise the inputs and the noise beforehand. "
    "BatchNorm with stored statistics, after .eval(), is affine and may stay."
)
CLASSIFICATION = (
    "To classify, use the squared error against one-hot labels, or for two classes the exponential loss, "
    "exp((0.5 - y) * output)."
)
SQUARED_ERROR = "Use the squared error, written (output - y)**2."


@dataclass(frozen=True)
class KnownOperation:
    title: str
    fault: str
    advice: str


def _each(names: str, fault: str, advice: str, title: str = "") -> dict[str, KnownOperation]:
    """``names`` are spelt as their layers are, and stored as ``known_operation`` looks them up."""
    return {name.lower(): KnownOperation(title or name, fault, advice) for name in names.split()}


KNOWN = {
    **_each("ReLU ReLU6 LeakyReLU PReLU ELU SELU CELU Hardtanh Hardswish Hardsigmoid", "has a kink", ACTIVATION),
    **_each("clamp clip clampmin clampmax maximum minimum", "has a kink, as a ReLU has", ACTIVATION),
    **_each("gt ge lt le greater less", "makes a kink or a jump, as in a ReLU", ACTIVATION, "a comparison"),
    **_each("tanh sigmoid SiLU swish GLU", "has poles", ACTIVATION),
    **_each("logistic expit", "has poles", ACTIVATION, "sigmoid"),
    **_each("softplus Mish LogSigmoid", "has branch points", ACTIVATION),
    **_each(
        "GELU",
        "has poles in its tanh form, and in its exact form no complex version, which would grow as exp(x**2 / 2)",
        ACTIVATION,
    ),
    **_each(
        "LayerNorm BatchNorm GroupNorm InstanceNorm RMSNorm normalize standardize",
        "divides by the root of a noisy variance",
        NORMALISATION,
    ),
    **_each("MaxPool MaxPool1d MaxPool2d MaxPool3d", "has a kink", "Use average pooling."),
    **_each("softmax LogSoftmax logsumexp", "divides by a noisy sum, or takes its logarithm", CLASSIFICATION),
    **_each(
        "crossentropy binarycrossentropy binarycrossentropywithlogits softmaxcrossentropy sigmoidbinarycrossentropy",
        "takes the logarithm of a noisy quantity",
        CLASSIFICATION,
        "cross-entropy",
    ),
    **_each("l1loss smoothl1loss huberloss", "has a kink", SQUARED_ERROR, "an absolute or Huber loss"),
}


def known_operation(name: str) -> KnownOperation | None:
    return KNOWN.get(name.replace("_", "").lower())
