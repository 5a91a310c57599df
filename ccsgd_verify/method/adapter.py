"""One way to call a score, however its author wrote it."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np

from .._util.arrays import Array, take
from .._util.location import Location
from .._util.text import listed

ScoreFunction = Callable[..., Any]

# From this many rows per θ, a call for each θ costs less than copying θ onto every row.
ROWS_WORTH_A_CALL = 192
MOST_PLACES = 3  # that one message names


@dataclass(eq=False)
class ScoreError(ValueError):
    """A score cannot be used. ``advice`` tells its author what to change, and ``locations`` where."""

    message: str
    advice: str = ""
    locations: tuple[Location, ...] = ()
    cause: str = ""

    def arising_at(self, locations: tuple[Location, ...]) -> "ScoreError":
        """The same error, with a sentence that names the places if there are any."""
        places = listed([str(location) for location in locations[:MOST_PLACES]])
        return ScoreError(
            f"{self.message} See {places}." if places else self.message, self.advice, locations, self.cause
        )

    def __str__(self) -> str:
        return f"{self.message} {self.advice}".strip()


class Form(StrEnum):
    """What a score function takes in one call."""

    ROW = "one observation"  # θ (p,), z (d,) → (p,)
    BATCH = "a batch"  # θ (p,), z (n, d) → (n, p)
    BROADCAST = "a batch with a θ per row"  # θ (n, p), z (n, d) → (n, p) as well


@dataclass(frozen=True)
class Score:
    """A score function of known form. Calls return Re g in double precision, and hand the function copies."""

    function: ScoreFunction
    form: Form
    n_params: int
    _: KW_ONLY
    rows_worth_a_call: float = ROWS_WORTH_A_CALL
    names: tuple[str, ...] = ()  # of the parameters, if the user gave them any
    is_model: bool = False  # whether it is a PyTorch or JAX model's loss
    is_loss: bool = False  # whether it is the ``loss`` that was given beside a score
    loops_over_rows: bool = False  # whether a batch takes Python some steps for each row

    @property
    def is_slow(self) -> bool:
        return self.form is Form.ROW or self.loops_over_rows

    @property
    def tolerant(self) -> "Score":
        """The same, with NaN where the user's function raises, as it may further out than it was written for."""
        return _TolerantScore(**vars(self))

    @property
    def noun(self) -> str:
        """What a message calls it."""
        return "loss" if self.is_model or self.is_loss else "score"

    def mapped(self, function: Callable[[Array], Array], width: int) -> "Score":
        """The score whose ``width`` components are a ``function`` of this one's (n, p)."""
        return replace(
            self,
            function=lambda *arguments: function(self(*arguments)),
            form=Form.BATCH,
            n_params=width,
            loops_over_rows=self.is_slow,
        )

    def component(self, j: int) -> str:
        """What a message calls one entry of the score."""
        if self.is_model:
            return self.names[j] if self.names else "the loss"
        return f"the component for {self.names[j]}" if self.names else f"component {j}"

    def __call__(self, theta: Array, z: Array, y: Array | None = None) -> Array:
        """Re g for one θ (p,) and rows z (n, d)."""
        return self.each(theta[None], z[None].copy(), take(y, None))[0]

    def each(self, thetas: Array, z: Array, y: Array | None) -> Array:
        """Re g for R values of θ (R, p), each on its own rows z (R, n, d). The function may overwrite z."""
        return self._answers(thetas, z, y).real.astype(float)

    def unreduced(self, thetas: Array, z: Array, y: Array | None) -> Array:
        """As ``each``, but g as the function returned it, imaginary part and all."""
        return self._answers(thetas, z, y).copy()

    def _answers(self, thetas: Array, z: Array, y: Array | None) -> Array:
        """The result may be a buffer that the function fills again at its next call."""
        count, rows, dim = z.shape
        worth_a_call_each = count == 1 or rows >= self.rows_worth_a_call
        if self.form is Form.BATCH or (self.form is Form.BROADCAST and worth_a_call_each):
            thetas = thetas.copy()
        else:  # every row gets its own θ, in a call for each row or in one call for all
            shape = (count * rows,) if self.form is Form.ROW else (1, count * rows)
            thetas = np.repeat(thetas, rows, axis=0).reshape(*shape, thetas.shape[1])
            z = z.reshape(*shape, dim)
            y = None if y is None else y.reshape(*shape, *y.shape[2:])
        arguments = (thetas, z) if y is None else (thetas, z, y.copy())
        answers, size = map(self.function, *arguments), math.prod(z.shape[1:-1]) * self.n_params
        values = np.asarray(next(answers) if len(z) == 1 else [of_size(answer, size).copy() for answer in answers])
        return values.reshape(count, rows, self.n_params)


def of_size(answer: Any, size: int) -> Array:
    """What a score returned, as a vector. One of another ``size`` might broadcast in silence."""
    values = np.asarray(answer)
    if values.size != size:
        raise ValueError(f"The score returned {values.size} values in place of {size}.")
    return values if values.ndim == 1 else values.ravel()


class _TolerantScore(Score):
    def each(self, thetas: Array, z: Array, y: Array | None) -> Array:
        try:
            return super().each(thetas, z, y)
        except Exception:
            return np.full((*z.shape[:2], self.n_params), np.nan)
