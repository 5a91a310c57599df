"""CCSGD in a JAX training loop."""

from collections.abc import Callable
from typing import Any

from ._util.validation import MAX_DRAWS, true_or_false, whole_number
from .method.noise.base import Noise
from .subjects.jax.arithmetic import Loss, call_loss, require_loss
from .subjects.model_batch import batch_noise, drawn_v, floored, require_floor
from .validity.jax_guard import JaxGuard

import jax  # isort: skip  (after our own, which say what to install if it is missing)
import jax.numpy as jnp  # isort: skip


def corrected_loss(
    loss: Loss, *, noise: Noise, m: int = 1, floor: float | None = None, check_bias: bool = True
) -> Callable[..., jax.Array]:
    """Turns a loss into the real part of its mean at W + iV, whose gradient is the corrected score of the batch.

    The result is a pure function, so ``jit``, ``scan`` and ``vmap`` apply to it.

    Parameters
    ----------
    loss
        ``loss(params, z, y)``, or ``loss(params, z)`` if there is no y, with one value for each row. ``params`` is a
        pytree of real arrays.
    noise
        The law of W − Z, with a column for each number in one input. If the inputs were rescaled, it must be too.
    m
        Draws of V for each row.
    floor
        For rows that are used more than once: the least that a clean loss can be, such as 0.0 for a squared error. The
        batch's loss L becomes ``abs(L - floor) + floor``, which is biased where L often falls below it by chance.
    check_bias
        Whether to refuse a loss that the correction may leave biased. Inside ``jit`` or ``grad`` only its operations
        can be seen, so each one on a noisy number must be entire. Called on plain arrays, it is examined in full.

    Returns
    -------
    callable
        ``corrected(params, key, w, y=None)``, which returns a real number. Give it a new ``key`` at each step.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> def loss(slopes, z, y):
    ...     return (z @ slopes - y) ** 2
    >>> gradient = jax.jit(jax.grad(corrected_loss(loss, noise=GaussianNoise(sd=[0.5, 0]))))
    >>> gradient(jnp.ones(2), jax.random.key(0), jnp.ones((32, 2)), jnp.zeros(32)).shape
    (2,)
    """
    require_loss(loss)
    require_floor(floor)
    m, check_bias = whole_number("m", m, most=MAX_DRAWS), true_or_false("check_bias", check_bias)
    if not isinstance(noise, Noise):
        raise TypeError(f"noise must be a noise law such as GaussianNoise(sd=...), got {type(noise).__name__}.")

    guard = JaxGuard(loss)

    def corrected(params: Any, key: jax.Array, w: Any, y: Any = None) -> jax.Array:
        laid_out, w, y = batch_noise(noise, w, y, is_native=lambda value: isinstance(value, jax.Array))
        if jnp.iscomplexobj(w):
            raise ValueError("w must be real: corrected_loss adds the imaginary noise itself.")
        w = jnp.asarray(w)
        w = w.astype(jnp.promote_types(w.dtype, jnp.float32))
        if check_bias and laid_out.rank:
            guard.check(params, w, y, laid_out)

        normals = jax.random.normal(key, (m, len(w), laid_out.rank), w.dtype)
        v = drawn_v(laid_out, normals, jnp, jax.scipy.special.ndtr, lambda values: jnp.asarray(values, w.dtype))
        q = w + 1j * v.reshape(m, *w.shape)
        return floored(jax.vmap(lambda draw: call_loss(loss, params, draw, y))(q).real.mean(), floor, jnp)

    return corrected
