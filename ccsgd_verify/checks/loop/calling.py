"""Calls someone's loop, and holds it to returning a θ."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import RLock

import numpy as np

from ..._util.arrays import Array
from ..._util.location import Location
from ..._util.source import where_raised
from ..._util.text import describe_error, kind_of
from ...results import Verdict
from ...subjects.loops import Loop
from ..check import Decided

JITTER = 1e-8  # the most that a sound loop adds to the diagonal of Ω so that Cholesky succeeds
# The level of a test whose rejection is final. A thousand such tests add nothing to any error budget in use.
NEVER = 1e-13

LoopSeed = int | np.random.BitGenerator  # what the loop's generator is made from

# Advice that more than one kind of loop is given.
USE_THE_GENERATOR = "Draw V from the rng that is passed in, and never from a fixed seed."
DRAW_AFRESH = "Make a fresh draw of V for each step and each of its m calls. Re g is even in V, so −V repeats V."

_GLOBAL_STATE = RLock()


@dataclass(frozen=True)
class Inputs:
    """The arguments of one run. ``noise`` puts Ω into words."""

    theta0: Array
    w: Array
    y: Array | None
    cov: Array
    step_sizes: Array
    m: int
    noise: str

    def __str__(self) -> str:
        steps, dim = self.w.shape
        return f"T = {steps:,}, d = {dim}, m = {self.m} and {self.noise}"

    def failure(self, message: str, advice: str = "", locations: tuple[Location, ...] = ()) -> Decided:
        """A failure that says with which inputs it was seen, ready to be raised."""
        return Decided(Verdict.FAIL, f"{message} Seen with {self}.", advice, locations=locations)


def call(run: Loop, inputs: Inputs, seed: LoopSeed) -> object:
    """What the loop returns, given copies. If it raises, the failure has that error as its cause."""
    y = None if inputs.y is None else inputs.y.copy()
    arrays = inputs.theta0.copy(), inputs.w.copy(), y, inputs.cov.copy(), inputs.step_sizes.copy()
    try:
        return run(*arrays, inputs.m, np.random.default_rng(seed))
    except Exception as error:
        advice = "The input was valid. Call the loop with such arguments to see the traceback."
        if isinstance(error, np.linalg.LinAlgError):
            advice = "Ω may be singular or zero, where Cholesky fails. Use eigh, and set negative eigenvalues to 0."
        raise inputs.failure(f"The loop raised {describe_error(error)}.", advice, where_raised(error)) from error


def as_theta(returned: object, inputs: Inputs) -> Array:
    """What a loop returned, as a real vector. Raises a failure if it is not one of θ's length."""
    try:
        theta = np.array(returned, complex, ndmin=1)
    except (TypeError, ValueError):
        theta = None
    if theta is None or returned is None:
        raise inputs.failure(f"The loop returned {kind_of(returned)}, not an array.", "Return the last iterate alone.")
    if theta.shape != inputs.theta0.shape:
        message = f"The loop returned shape {np.asarray(returned).shape}, not {inputs.theta0.shape}."
        raise inputs.failure(message, "Return the last iterate alone.")
    if theta.imag.any():
        raise inputs.failure("The loop returned a complex θ.", "Step along the real part of the score.")
    return theta.real


def result_of_run(run: Loop, inputs: Inputs, seed: LoopSeed) -> Array:
    """θ_{T+1} of one run. Raises a failure if the loop raises, or returns anything else."""
    return as_theta(call(run, inputs, seed), inputs)


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def in_single_precision(values: Array) -> Array:
    """Whether single precision holds each row exactly, which is almost never so of a computed double."""
    return np.asarray((values.astype(np.float32) == values).all(axis=-1))


@contextmanager
def seeded_globals(rng: np.random.Generator) -> Iterator[None]:
    """Makes a loop that draws from NumPy's or Python's global state reproducible, and then restores both."""
    # The lock keeps one thread from rewinding the state under another, which would repeat its draws.
    with _GLOBAL_STATE:
        numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
        np.random.seed(rng.integers(2**32, size=4))  # noqa: NPY002
        random.seed(new_seed(rng))
        try:
            yield
        finally:
            np.random.set_state(numpy_state)  # noqa: NPY002
            random.setstate(python_state)
