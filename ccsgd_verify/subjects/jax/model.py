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
from .arithmetic import Loss, call_loss, has_dtype, one_rows_loss, require_loss, row_losses
from .watched import watched_loss

FEW_ROWS = 32  # a batch is padded to this size or to the largest, since each new shape is compiled afresh
_PATCHING = RLock()


class JaxModel(Model):
    """The weights are the leaves of ``params`` that hold real numbers. Other leaves stay as they are."""

    framework = "JAX"

    def __init__(self, loss: Loss, params: Any, layout: Layout) -> None:
        require_loss(loss)
        self.loss_function = loss
        leaves, self.structure = jax.tree.flatten(params)
        self.leaves = [np.array(leaf) if is_weight(leaf) else leaf for leaf in leaves]
        self.places = [place for place, leaf in enumerate(leaves) if is_weight(leaf)]
        name = getattr(loss, "__name__", "<lambda>")
        super().__init__("model" if name == "<lambda>" else name, layout, self.weights_of(params))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def batch_loss(self, theta: Array, z: Array, y: Array | None) -> float:
        return float(self._call("batch loss", theta, z, y))

    def gradient(self, theta: Array, z: Array, y: Array | None) -> Array:
        return self._call("gradient", theta, z, y)

    def watched(self, watch: Watch) -> Loss:
        return watched_loss(self.loss_function, watch)

    def weights_of(self, trained: Any) -> list[Array]:
        leaves = jax.tree.leaves(trained)
        if list(map(np.shape, leaves)) != list(map(np.shape, self.leaves)):
            raise TypeError("That is not a pytree like params.")
        return [np.asarray(leaves[place]) for place in self.places]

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
        leaves, start = list(self.leaves), 0
        for place in self.places:
            size = leaves[place].size
            leaves[place], start = theta[start : start + size].reshape(leaves[place].shape), start + size
        return jax.tree.unflatten(self.structure, leaves)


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


def is_weight(leaf: Any) -> bool:
    return isinstance(leaf, float) or has_dtype(leaf, jnp.inexact)


def _padded(count: int) -> Array:
    return np.arange(FEW_ROWS if count <= FEW_ROWS else ROWS_AT_ONCE) % count
