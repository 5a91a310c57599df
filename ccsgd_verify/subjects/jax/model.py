"""A JAX loss and its pytree of weights, as the checks see them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from threading import RLock
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import dtypes

from ..._util.arrays import Array, take
from ..model import ROWS_AT_ONCE, Model
from ..model_layout import Layout
from ..model_watch import Watch
from ..subject import name_of
from .arithmetic import Loss, call_loss, one_rows_loss, require_loss, row_losses, weights_in, with_weights
from .watched import watched_loss

FEW_ROWS = 32  # a batch is padded to this size or to the largest, since each new shape is compiled afresh
_PATCHING = RLock()


class JaxModel(Model):
    """The weights are the leaves of ``params`` that hold real numbers. Other leaves stay as they are."""

    framework = "JAX"

    def __init__(self, loss: Loss, params: Any, layout: Layout) -> None:
        require_loss(loss)
        weights = list(map(np.array, weights_in(params)))
        self.loss_function, self.start = loss, with_weights(params, weights)
        super().__init__(name_of(loss) or "model", layout, weights)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def batch_loss(self, theta: Array, z: Array, y: Array | None) -> float:
        return float(self._call("batch loss", theta, z, y))

    def gradient(self, theta: Array, z: Array, y: Array | None) -> Array:
        return self._call("gradient", theta, z, y)

    def watched(self, watch: Watch) -> Loss:
        return watched_loss(self.loss_function, watch)

    def weights_of(self, trained: Any) -> list[Array]:
        weights = weights_in(trained)
        if list(map(np.shape, weights)) != list(map(np.shape, weights_in(self.start))):
            raise TypeError("That is not a pytree like params.")
        return list(map(np.asarray, weights))

    def _losses(self, theta: Array, z: Array, y: Array | None) -> Array:
        rows = _padded(len(z))
        return self._call("losses", theta, z[rows], take(y, rows))[: len(z)]

    def _row_gradients(self, thetas: Array, z: Array, y: Array | None) -> Array:
        rows = _padded(len(z))
        return self._call("row gradients", thetas[rows], z[rows], take(y, rows))[: len(z)]

    def _call(self, name: str, theta: Array, z: Array, y: Array | None) -> Array:
        with _in_double_precision():
            return np.array(self._compiled[name](theta, self.layout.inputs(z), self.layout.responses(y)))

    @cached_property
    def _compiled(self) -> dict[str, Callable[..., Any]]:
        def batch_loss(theta: Any, q: Any, y: Any) -> Any:
            return jnp.mean(call_loss(self.loss_function, self.params(theta), q, y)).real

        def one_row(theta: Any, q: Any, y: Any) -> Any:
            return one_rows_loss(self.loss_function, self.params(theta), q, y).real

        def losses(theta: Any, q: Any, y: Any) -> Any:
            return row_losses(self.loss_function, self.params(theta), q, y)

        return {
            "losses": jax.jit(losses),
            "batch loss": jax.jit(batch_loss),
            "gradient": jax.jit(jax.grad(batch_loss)),
            "row gradients": jax.jit(jax.vmap(jax.grad(one_row))),
        }

    def params(self, theta: Any) -> Any:
        weights = weights_in(self.start)
        parts = jnp.split(theta, np.cumsum(list(map(np.size, weights))))
        return with_weights(self.start, map(jnp.reshape, parts, map(np.shape, weights)))


@contextmanager
def _in_double_precision() -> Iterator[None]:
    """JAX 0.10 remembers the precision that it gave a NumPy array, even after ``enable_x64`` has changed.

    A loss that holds such an array would then break in the user's next call, or in ours after theirs. A view of the
    array is new to that memory.
    """
    with _PATCHING, jax.enable_x64():
        canonical = dtypes.canonicalize_value
        dtypes.canonicalize_value = lambda value: canonical(value.view() if type(value) is np.ndarray else value)
        try:
            yield
        finally:
            dtypes.canonicalize_value = canonical


def _padded(count: int) -> Array:
    return np.arange(FEW_ROWS if count <= FEW_ROWS else ROWS_AT_ONCE) % count
