"""Calls someone's loop, and holds it to returning a θ."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._util.arrays import Array
from ..._util.precision import SINGLE
from ..._util.source import where_raised
from ..._util.text import describe_error, kind_of
from ...method.adapter import ScoreError
from ...results import Verdict
from ...subjects.loops import Loop
from ...subjects.model import Model, flatten
from ..check import Decided
from .mistakes import COMPLEX_PARAMETERS

JITTER = 1e-8  # the most that a sound loop adds to the diagonal of Ω so that Cholesky succeeds
# The level of a test whose rejection is final. A thousand such tests add nothing to any error budget in use.
NEVER = 1e-13
ROUNDING = 32 * SINGLE  # of a value's size: what a few operations may lose in a loop that works in single precision
SEEDS = 2**30  # so many seeds suit every library, and a loop may seed each of its draws from no more

RAISED = "the loop raised"  # the cause of such a failure

LoopSeed = int | np.random.BitGenerator  # what the loop's generator is made from


def call(run: Callable[..., Any], *arguments: object) -> Any:
    """What the loop returns, given copies of the arrays. Raises ``ScoreError`` from whatever it raises."""
    copies = [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]
    try:
        return run(*copies)
    except ScoreError:  # our own guard has refused the score, and says why
        raise
    except Exception as error:
        advice = "The input was valid, and its arrays were NumPy's. Call the loop with the like to see the traceback."
        if isinstance(error, np.linalg.LinAlgError):
            advice = "Ω may be singular or zero, where Cholesky fails. Use eigh, and set negative eigenvalues to 0."
        raise ScoreError(f"The loop raised {describe_error(error)}.", advice, where_raised(error), RAISED) from error


def as_weights(returned: object, size: int, model: Model | None = None) -> Array:
    """What a loop returned, as a complex vector of this size. Raises ``ScoreError`` if it is anything else."""
    advice = "Return the last θ alone. From a training loop, that is the module (PyTorch) or the pytree (JAX)."
    try:
        theta = np.array(returned if model is None else flatten(model.weights_of(returned)), complex, ndmin=1)
    except (TypeError, ValueError):
        theta = None
    if theta is None or returned is None:
        raise ScoreError(f"The loop returned {kind_of(returned)}, and not θ.", advice)
    if theta.shape != (size,):
        raise ScoreError(f"The loop returned shape {theta.shape}, not ({size},).", advice)
    return theta


@dataclass(frozen=True)
class LoopArguments:
    """What an ``Implementation`` or a ``BlackBox`` is given for one run. ``noise`` puts Ω into words."""

    theta0: Array
    w: Array
    y: Array | None
    cov: Array
    step_sizes: Array
    m: int
    noise: str

    def result_of(self, run: Loop, seed: LoopSeed) -> Array:
        """θ_{T+1}. Raises Decided if the loop raises, or returns anything else."""
        with self.quoted():
            rng = np.random.default_rng(copy(seed))
            returned = call(run, self.theta0, self.w, self.y, self.cov, self.step_sizes, self.m, rng)
            theta = as_weights(returned, len(self.theta0))
            if theta.imag.any():
                raise COMPLEX_PARAMETERS.failure("The loop returned a complex θ.")
        return theta.real

    @contextmanager
    def quoted(self) -> Iterator[None]:
        """A failure inside ends by saying with which arguments it was seen."""
        seen = f" Seen with T = {len(self.w):,}, d = {len(self.cov)}, m = {self.m} and {self.noise}."
        try:
            yield
        except ScoreError as error:
            raise Decided(Verdict.FAIL, error.message + seen, error.advice, error.cause, error.locations) from error
        except Decided as decided:
            decided.finding = replace(decided.finding, message=decided.finding.message + seen)
            raise


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def in_single_precision(values: Array) -> Array:
    """Whether single precision holds each row exactly, which is almost never so of a computed double."""
    return (values.astype(np.float32) == values).all(axis=-1)
