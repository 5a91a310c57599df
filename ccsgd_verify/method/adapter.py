"""One way to call a score, however its author wrote it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from .arguments import Array, take

ScoreFunction = Callable[..., Any]

# From this many rows per θ, a call for each θ costs less than copying θ onto every row.
ROWS_WORTH_A_CALL = 192


class ScoreError(ValueError):
    """A score cannot be used. ``advice`` tells its author what to change."""

    def __init__(self, message: str, advice: str = "") -> None:
        super().__init__(message, advice)
        self.message, self.advice = message, advice

    def __str__(self) -> str:
        return f"{self.message} {self.advice}".strip()


class Form(StrEnum):
    ROW = "one observation"  # θ (p,), z (d,) → (p,)
    BATCH = "a batch"  # θ (p,), z (n, d) → (n, p)
    BROADCAST = "a batch with a θ per row"  # θ (n, p), z (n, d) → (n, p) as well


@contextmanager
def quietly() -> Iterator[None]:
    """Probes overflow and cast on purpose; they are judged by their values, not by their warnings."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


@dataclass(frozen=True)
class Score:
    """A score function of known form. Calls return Re g in double precision, and hand the function copies."""

    function: ScoreFunction
    form: Form
    n_params: int

    def __call__(self, theta: Array, z: Array, y: Array | None = None) -> Array:
        """Re g for one θ (p,) and rows z (n, d)."""
        return self.each(theta[None], z[None].copy(), take(y, None))[0]  # type: ignore[no-any-return]

    def each(self, thetas: Array, z: Array, y: Array | None) -> Array:
        """Re g for R values of θ (R, p), each on its own rows z (R, n, d). The function may overwrite z."""
        return self.unreduced(thetas, z, y).real.astype(float, copy=False)

    def unreduced(self, thetas: Array, z: Array, y: Array | None) -> Array:
        """As ``each``, but g as the function returned it, imaginary part and all."""
        count, rows, dim = z.shape
        if self.form is Form.BATCH or (
            self.form is Form.BROADCAST and (count == 1 or rows >= ROWS_WORTH_A_CALL)
        ):
            values = self._map(thetas.copy(), z, None if y is None else y.copy())
        else:
            flat_y = None if y is None else y.reshape(count * rows, *y.shape[2:]).copy()
            flat = np.repeat(thetas, rows, axis=0), z.reshape(count * rows, dim), flat_y
            values = self._map(*flat) if self.form is Form.ROW else self._map(*(take(a, None) for a in flat))
        return values.reshape(count, rows, self.n_params)

    def _map(self, *arguments: Array | None) -> Array:
        # np.array copies, because a function may return the same buffer from every call.
        answers = list(map(np.array, map(self.function, *(a for a in arguments if a is not None))))
        return answers[0] if len(answers) == 1 else np.array(answers)
