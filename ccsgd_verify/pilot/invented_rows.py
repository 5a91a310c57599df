"""Rows for a problem that has no sample.

They should neither hide a fault nor cause one. So responses of every common kind are tried, and only the kinds on
which the score is finite are kept. z is standard normal, unless the score is not defined there.

The first kind that is left is used throughout. If the score indexes columns of y, it is given two to four, or as many
as z has, or one more. The search also tries one value of z as large as 10,000, and small whole numbers in the error-
free columns.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from .._util.arrays import Array
from ..calling.form import CallError, adapt
from ..method.adapter import Score, ScoreError, ScoreFunction
from ..method.noise.base import Noise
from ..validity.budget import SAMPLE_ROWS

Draw = Callable[[np.random.Generator, tuple[int, ...]], Array]

NORMAL, POSITIVE = "standard normal", "between 4 and 8"
INPUTS: dict[str, Draw] = {
    NORMAL: lambda rng, shape: rng.standard_normal(shape),
    POSITIVE: lambda rng, shape: rng.uniform(4, 8, shape),
    "between 0.25 and 0.75": lambda rng, shape: rng.uniform(0.25, 0.75, shape),
}
RESPONSES: dict[str, Draw] = {
    "0 or 1": lambda rng, shape: rng.integers(2, size=shape).astype(float),
    "positive": lambda rng, shape: rng.lognormal(0, 1, shape),
    "a proportion": lambda rng, shape: rng.uniform(0.01, 0.99, shape),
    "−1 or 1": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
    "a small count": lambda rng, shape: rng.integers(5, size=shape).astype(float),
    "a count": lambda rng, shape: np.floor(10 ** rng.uniform(-0.3, 4, shape)),
    "any real number": lambda rng, shape: rng.standard_normal(shape) * 10 ** rng.uniform(-1, 3, shape),
}
MOST_RESPONSE_COLUMNS = 4  # that are tried, beside one for each input and one more


@dataclass(frozen=True)
class InventedRows:
    """A sampler, in words. ``response`` is None if the score takes none, and ``columns`` is the shape of one.

    ``bound`` is that of a bounded noise. Such noise cannot carry a real row to zero, so positive z keep clear of it.
    """

    dim: int
    inputs: str = NORMAL
    response: str | None = None
    columns: tuple[int, ...] = ()
    bound: float = 0.0

    @property
    def scale(self) -> float:
        return max(self.bound, 1.0) if self.inputs == POSITIVE else 1.0

    @property
    def inputs_in_words(self) -> str:
        return self.inputs if self.scale == 1 else f"{self.inputs} times the noise's bound"

    def __call__(self, rng: np.random.Generator, n: int) -> tuple[Array, Array | None]:
        z = self.scale * INPUTS[self.inputs](rng, (n, self.dim))
        return z, None if self.response is None else RESPONSES[self.response](rng, (n, *self.columns))


def invent_rows(
    function: ScoreFunction, theta: Array, dim: int, noise: Noise | None, rng: np.random.Generator
) -> tuple[Score, list[InventedRows]]:
    """The score in its form, and the kinds of row that suit it, the plainest first.

    If none does, the plainest is returned alone, or its ScoreError is raised: the fault is then the score's.
    """
    bound = 0.0 if noise is None else float(noise.bounds.max())
    response = next(iter(RESPONSES)) if _has_room_for_response(function) else None
    plainest = InventedRows(dim, response=response, bound=bound)
    try:
        return _suited(function, theta, plainest, rng)
    except ScoreError as error:
        if plainest.response is None:
            raise
        others = [replace(plainest, response=None)]  # a third argument that is not y
        if isinstance(error, CallError):  # as it would if it read columns of y
            widths = sorted({*range(2, MOST_RESPONSE_COLUMNS + 1), dim, dim + 1} - {1})
            others += [replace(plainest, columns=(width,)) for width in widths]
        for other in others:
            with suppress(ScoreError):
                return _suited(function, theta, other, rng)
        raise


def _suited(
    function: ScoreFunction, theta: Array, plainest: InventedRows, rng: np.random.Generator
) -> tuple[Score, list[InventedRows]]:
    responses = [None] if plainest.response is None else list(RESPONSES)
    for inputs in INPUTS:
        kinds = [replace(plainest, inputs=inputs, response=response) for response in responses]
        for kind in kinds:
            with suppress(ScoreError):
                score = adapt(function, theta, *kind(rng, SAMPLE_ROWS))
                if inputs == NORMAL and kind.bound and _has_pole_at_zero(score, theta, *kind(rng, kind.dim)):
                    break
                if suited := [other for other in kinds if _is_defined(score, theta, *other(rng, SAMPLE_ROWS))]:
                    # Values that are not finite would agree with any form.
                    return adapt(function, theta, *suited[0](rng, SAMPLE_ROWS)), suited
                break
    return adapt(function, theta, *plainest(rng, SAMPLE_ROWS)), [plainest]


def _is_defined(score: Score, theta: Array, z: Array, y: Array | None) -> bool:
    return bool(np.isfinite(score.tolerant(theta, z, y)).all())


def _has_pole_at_zero(score: Score, theta: Array, z: Array, y: Array | None) -> bool:
    """On d rows, each with another column set to zero."""
    return bool(np.isinf(score.tolerant(theta, z * (1 - np.eye(len(z))), y)).any())


def _has_room_for_response(function: ScoreFunction) -> bool:
    """A third argument is y, unless it has a default other than None."""
    try:
        signature = inspect.signature(function)
        third = signature.parameters[list(signature.bind(None, None, None).arguments)[-1]]
    except TypeError:
        return False
    except ValueError:  # compiled code has no signature to read
        return True
    return third.default is None or third.default is third.empty
