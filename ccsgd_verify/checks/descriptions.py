"""Describes each kind of subject for the top of a report, without calling its code."""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch

import numpy as np

from .._util.text import counted, in_plain_numbers
from ..method.noise.base import Noise
from ..results import Description
from ..subjects.loops import BlackBox, Implementation, Training
from ..subjects.noise_words import noise_by_name, typical_sd
from ..subjects.problem import DataRows, Problem, entry_names
from ..subjects.subject import Subject
from .loop.training.convergence import CONVERGENCE as TRAINING_OUTCOME

RANDOM_NOISE = "None was given, so Gaussian errors of several random covariances were tried"
RATE = (
    "With steps that shrink like 1/t, CCSGD's mean squared error should fall like 1/t, a slope of −1 on logarithmic "
    "axes. That of uncorrected SGD levels off at its squared bias."
)
RATE_OF_A_MODEL = (
    "If the objective is convex and the steps shrink like 1/t, the mean squared error should fall like 1/t. For a "
    "network with hidden layers no theorem gives a rate."
)
RATE_OF_A_LOOP = "No theorem gives a rate for an arbitrary optimiser. The loop should end where it would on clean rows."


@singledispatch
def describe(subject: Subject) -> Description:
    """What the subject's verdict is about. A new kind of subject adds its own with ``@describe.register``."""
    return Description(subject=subject.name)


@describe.register
def _problem(problem: Problem) -> Description:
    described = Description(
        subject=problem.name,
        kind="a score",
        noise=noise_in_words(problem.noise, problem.column_names),
        data=_data_in_words(problem),
        columns=problem.column_names,
        parameters=problem.parameter_names,
        rate="" if problem.sample is None else RATE,
    )
    if problem.model is None:
        return described
    kind = f"a {problem.model.framework} model of {counted(problem.n_params, 'parameter')}"
    return replace(described, kind=kind, parameters=(), rate=RATE_OF_A_MODEL)


@describe.register
def _implementation(loop: Implementation) -> Description:
    noise = "Gaussian errors of many covariances, singular and badly scaled ones among them"
    if (own := loop.noise) is not None:
        noise = f"{noise_in_words(own, entry_names(own.columns, 'z', own.dim))}. Also {noise}"
    return Description(subject=loop.name, kind="a CCSGD loop", noise=noise, data="Invented rows of many sizes")


@describe.register
def _black_box(loop: BlackBox) -> Description:
    return replace(describe(loop.problem), subject=loop.name, kind="a CCSGD loop with its score built in")


@describe.register
def _training(loop: Training) -> Description:
    trained = describe(loop.problem)
    kind = f"a training loop for {trained.kind}"
    return replace(trained, subject=loop.name, kind=kind, rate=RATE_OF_A_LOOP, outcome=TRAINING_OUTCOME.name)


def noise_in_words(noise: Noise | None, columns: Sequence[str]) -> str:
    """The law of the error, its sd in each column by name, and how many columns have none.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> noise_in_words(GaussianNoise(sd=[0, 0.5]), ["age", "sbp"])
    'Gaussian error with sd 0.5 in sbp; the other column is exact'
    """
    if noise is None:
        return RANDOM_NOISE
    if not (noisy := np.count_nonzero(typical_sd(noise))):
        return "No error in any column"
    words = in_plain_numbers(noise_by_name(noise, columns))
    if exact := noise.dim - noisy:
        words += "; the other column is exact" if exact == 1 else f"; the other {exact:,} columns are exact"
    return words


def _data_in_words(problem: Problem) -> str:
    if problem.sample is None:
        return "No sample was given, so rows were invented"
    if not isinstance(data := problem.sample, DataRows):
        return f"Rows of {counted(problem.dim, 'column')}, drawn by the problem's sample function"
    rows = f"A data set of {counted(len(data), 'row')}"
    if data.formula is not None:
        return f"{rows}, with the formula {data.formula}"
    response = "" if data.y is None else ", with a response"
    return f"{rows} and {counted(problem.dim, 'column')}{response}"
