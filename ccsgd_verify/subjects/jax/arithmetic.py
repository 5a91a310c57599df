"""Lets a loss with real weights take complex input."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from ..subject import require_function

Loss = Callable[..., Any]


def call_loss(loss: Loss, params: Any, q: Any, y: Any) -> Any:
    """``loss`` at real or complex q. It gets y only if there is one."""
    data = (q,) if y is None else (q, y)
    try:
        return loss(params, *data)
    except TypeError:
        # jax.numpy mixes real weights with complex input, but the convolutions and products of jax.lax do not.
        if not jnp.iscomplexobj(q):
            raise
        as_complex = jax.tree.map(lambda leaf: leaf.astype(q.dtype) if has_dtype(leaf, jnp.floating) else leaf, params)
        return loss(as_complex, *data)


def row_losses(loss: Loss, params: Any, q: Any, y: Any) -> Any:
    """(n,). If the loss averages over its batch, each row is a batch of its own."""
    if jnp.shape(values := call_loss(loss, params, q, y))[:1] == (len(q),):
        return jnp.mean(values.reshape(len(q), -1), axis=1)
    return jax.vmap(partial(one_rows_loss, loss, params))(q, y)


def one_rows_loss(loss: Loss, params: Any, q: Any, y: Any) -> Any:
    return jnp.mean(call_loss(loss, params, q[None], None if y is None else y[None]))


def weights_in(params: Any) -> list[Any]:
    """The leaves that are trained. Others, such as counts and flags, are not."""
    return list(filter(_is_weight, jax.tree.leaves(params)))


def with_weights(params: Any, weights: Iterable[Any]) -> Any:
    """The same pytree, with others in the places of ``weights_in``."""
    remaining = iter(weights)
    return jax.tree.map(lambda leaf: next(remaining) if _is_weight(leaf) else leaf, params)


def _is_weight(leaf: Any) -> bool:
    return isinstance(leaf, float) or has_dtype(leaf, jnp.inexact)


def has_dtype(leaf: Any, kind: Any) -> bool:
    """Whether a leaf of a pytree is an array of this kind, such as ``jnp.floating``."""
    return hasattr(leaf, "dtype") and bool(jnp.issubdtype(leaf.dtype, kind))


def require_loss(loss: object) -> None:
    require_function("loss", loss, "(params, z, y) with one value for each row")
