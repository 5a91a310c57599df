"""What is known of each operation of NumPy, PyTorch and JAX, by name: its action if it is entire, or else its fault.

The result of each has a shape that its operands' shapes decide. One that has not, such as ``nonzero`` or ``unique``,
must stay out of the table: a loop over its result would take some steps on some rows only.
"""

from dataclasses import dataclass
from enum import Enum, auto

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
CONJUGATES = "drops or conjugates the imaginary part"
UNSEEN = "is not known to be entire"


class Action(Enum):
    """How an entire operation passes on its operands' dependence on the noise."""

    SHAPE = auto()  # reads no value

    # Entry by entry, with broadcasting.
    COPY = auto()  # of its first operand, up to a constant factor
    SUM = auto()
    PRODUCT = auto()
    QUOTIENT = auto()
    RECIPROCAL = auto()
    POWER = auto()
    SQUARE = auto()
    EXPONENTIAL = auto()
    SINE = auto()  # of order 1, with zeros
    ERROR_FUNCTION = auto()  # of order 2
    REAL_PART = auto()  # or the imaginary part, or the conjugate: each is linear over the real numbers

    # The entries of the first operand in other places.
    MOVE = auto()
    LOOKUP = auto()  # the same, by indices that may depend on the data

    # Any entry of the result may depend on any entry of the operands.
    TOTAL = auto()  # linear in all operands together
    CONTRACTION = auto()  # linear in each
    HERMITIAN = auto()  # the same, with the first operand conjugated
    SOLVE = auto()  # linear in the second operand
    POLYNOMIAL = auto()
    EXPONENTIAL_SUM = auto()


@dataclass(frozen=True)
class Operation:
    """An entire operation has an ``action``. ``fault`` and ``advice`` say what is wrong where none applies."""

    action: Action | None = None
    fault: str = UNSEEN
    advice: str = GENERAL_ADVICE
    title: str = ""  # what users call it, if not by its name


NOT_LISTED = Operation()


def _entire(action: Action, names: str, fault: str = UNSEEN) -> dict[str, Operation]:
    return dict.fromkeys(names.split(), Operation(action, fault))


def _not_entire(names: str, fault: str, advice: str = GENERAL_ADVICE, title: str = "") -> dict[str, Operation]:
    """``names`` are spelt as their layers are."""
    return {name.lower(): Operation(None, fault, advice, title or name) for name in names.split()}


# The names are in lower case, and without underscores.
OPERATIONS = {
    **_entire(
        Action.SHAPE,
        "shape size ndim dim numel len dtype device layout resulttype iscomplexobj isrealobj iscomplex "
        "isfloatingpoint iscpu iscuda isleaf isnested requiresgrad zeroslike oneslike emptylike randlike randnlike "
        "newzeros newones newempty zeros ones empty",
    ),
    **_entire(
        Action.COPY,
        "copy clone contiguous detach stopgradient positive negative neg astype to type typeas cpu float double cfloat "
        "cdouble astensor "
        "convertelementtype resolveconj resolveneg deviceput name shardingconstraint "
        "dropout dropout1d dropout2d dropout3d",
    ),
    **_entire(Action.SUM, "add addany subtract sub rsub where selectn maskedfill complex"),
    **_entire(Action.PRODUCT, "multiply mul"),
    **_entire(Action.QUOTIENT, "divide div truedivide truediv", "divides by a noisy quantity, and may have poles"),
    **_entire(Action.RECIPROCAL, "reciprocal", "has a pole"),
    **_entire(Action.POWER, "power floatpower pow integerpow", "is no fixed whole power, and may have a branch cut"),
    **_entire(Action.SQUARE, "square"),
    **_entire(Action.EXPONENTIAL, "exp exp2"),
    **_entire(Action.SINE, "sin cos sinh cosh sinc expm1"),
    **_entire(Action.ERROR_FUNCTION, "erf erfc erfcx erfi ndtr dawsn wofz"),
    **_entire(Action.REAL_PART, "real imag conj conjugate conjphysical"),
    **_entire(
        Action.MOVE,
        "array asarray asanyarray ascontiguousarray reshape view ravel flatten unflatten squeeze unsqueeze expanddims "
        "atleast1d atleast2d transpose t mt permute swapaxes moveaxis movedim broadcastto broadcastindim expand tile "
        "repeat repeatinterleave flip rev roll slice narrow select delete diag diagonal tril triu split hsplit vsplit "
        "diagembed pixelshuffle "
        "arraysplit chunk unbind unstack stack hstack vstack dstack columnstack block concatenate concat cat",
    ),
    **_entire(Action.LOOKUP, "getitem take takealongaxis takealongdim gather indexselect dynamicslice embedding"),
    **_entire(
        Action.TOTAL,
        "sum reducesum mean cumsum diff trace fft ifft fftfft fftifft newtensor broadcasttensors "
        "broadcastarrays append insert pad full fulllike newfull expandas viewas "
        "reshapeas setitem scatter scatteradd scatter-add dynamicupdateslice reducewindowsum interpolate unfold "
        "avgpool1d avgpool2d avgpool3d adaptiveavgpool1d adaptiveavgpool2d adaptiveavgpool3d frozenbatchnorm",
    ),
    **_entire(
        Action.CONTRACTION,
        "matmul rmatmul dot dotgeneral mm bmm mv matvec inner outer kron einsum tensordot cross convolve addmm addmv "
        "baddbmm linear bilinear conv1d conv2d conv3d convtranspose1d convtranspose2d convtranspose3d "
        "convgeneraldilated",
    ),
    **_entire(Action.HERMITIAN, "vdot vecdot linalgvecdot vecmat"),
    **_entire(Action.SOLVE, "solve linalgsolve triangularsolve"),
    **_entire(Action.EXPONENTIAL_SUM, "poissonnllloss"),
    **_entire(Action.POLYNOMIAL, "prod reduceprod cumprod polyval vander scatter-mul addcmul lerp mseloss"),
    **_not_entire("abs absolute sign sgn angle norm linalgnorm linalgvectornorm var std cdist", CONJUGATES),
    **_not_entire("ReLU ReLU6 LeakyReLU PReLU ELU SELU CELU Hardtanh Hardswish Hardsigmoid", "has a kink", ACTIVATION),
    **_not_entire(
        "clamp clip clampmin clampmax maximum minimum max min amax amin fmax fmin",
        "has a kink, as a ReLU has",
        ACTIVATION,
    ),
    **_not_entire(
        "gt ge lt le eq ne greater less greaterequal lessequal equal notequal",
        "makes a kink or a jump, as in a ReLU",
        ACTIVATION,
        "a comparison",
    ),
    **_not_entire("tanh tan sigmoid SiLU swish GLU", "has poles", ACTIVATION),
    **_not_entire("logistic expit", "has poles", ACTIVATION, "sigmoid"),
    **_not_entire("softplus Mish LogSigmoid", "has branch points", ACTIVATION),
    **_not_entire("log log1p log2 log10 sqrt rsqrt arctan atan", "has a branch cut"),
    **_not_entire(
        "GELU",
        "has poles in its tanh form, and in its exact form no complex version, which would grow as exp(x**2 / 2)",
        ACTIVATION,
    ),
    **_not_entire(
        "LayerNorm BatchNorm GroupNorm InstanceNorm RMSNorm normalize standardize weightnorm",
        "divides by the root of a noisy variance",
        NORMALISATION,
    ),
    **_not_entire("MaxPool MaxPool1d MaxPool2d MaxPool3d", "has a kink", "Use average pooling."),
    **_not_entire("softmax LogSoftmax logsumexp", "divides by a noisy sum, or takes its logarithm", CLASSIFICATION),
    **_not_entire(
        "crossentropy binarycrossentropy binarycrossentropywithlogits softmaxcrossentropy sigmoidbinarycrossentropy",
        "takes the logarithm of a noisy quantity",
        CLASSIFICATION,
        "cross-entropy",
    ),
    **_not_entire("l1loss smoothl1loss huberloss", "has a kink", SQUARED_ERROR, "an absolute or Huber loss"),
    # These are listed because they may act on θ, on y or on an error-free column.
    **_not_entire(
        "round floor ceil sort argsort argmax argmin any all and or invert isin isnan isfinite isclose nantonum interp "
        "digitize searchsorted average inv det slogdet cholesky pinv matrixexp onehot long int bool lgamma",
        UNSEEN,
    ),
}


def operation_named(name: str) -> Operation:
    return OPERATIONS.get(name.replace("_", "").lower(), NOT_LISTED)
