"""Lets a loss with real weights take complex input."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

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
        return loss(jax.tree.map(lambda leaf: leaf.astype(q.dtype) if is_real(leaf) else leaf, params), *data)


def is_real(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and bool(jnp.issubdtype(leaf.dtype, jnp.floating))


def require_loss(loss: object) -> None:
    if not callable(loss):
        raise TypeError(f"loss must be a function of (params, z, y) with one value for each row, got {loss!r:.60}.")
