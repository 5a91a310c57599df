"""The built-in problems, by name. Each knows its loss and its optimum in closed form."""

from collections.abc import Callable

from ..problem import Problem
from .feature_regression import feature_regression
from .fourier import fourier
from .least_squares import least_squares
from .logistic import logistic
from .moment_matching import moment_matching
from .poisson import poisson
from .polynomial import polynomial
from .random_holomorphic import random_holomorphic
from .sine import sine

BUILT_IN: dict[str, Callable[[], Problem]] = {
    "least_squares": least_squares,
    "polynomial": polynomial,
    "fourier": fourier,
    "feature_regression": feature_regression,
    "poisson": poisson,
    "sine": sine,
    "moment_matching": moment_matching,
    "random_holomorphic": random_holomorphic,
    "logistic": logistic,
}
