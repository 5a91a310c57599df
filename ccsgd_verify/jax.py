"""CCSGD in a JAX training loop."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._util.frames import column_names
from ._util.labels import require_aligned
from ._util.tables import numeric_array
from ._util.validation import MAX_DRAWS, true_or_false, whole_number
from .method.noise.base import Noise
from .subjects.jax.arithmetic import Loss, call_loss, require_loss, row_losses
from .subjects.model_batch import (
    HELD_OUT_DRAWS,
    LossEstimate,
    as_terms_of,
    batch_noise,
    drawn_v,
    floored,
    require_floor,
)
from .validity.jax_guard import JaxGuard, is_traced

import jax  # isort: skip  (after our own, which say what to install if it is missing)
import jax.numpy as jnp  # isort: skip


def corrected_loss(
    loss: Loss, *, noise: Noise, m: int = 1, floor: float | None = None, check_bias: bool = True
) -> Callable[..., jax.Array]:
    """Turns a loss into the real part of its mean at W + iV, whose gradient is the corrected score of the batch.

    The result is a pure function, so ``jit``, ``scan`` and ``vmap`` apply to it. It cannot refuse a model that overfits
    the noise, as PyTorch's does. A pure function has no memory of earlier steps and cannot raise on a value, and a loss
    that hides the model's output does not show how low it can rightly go. So give it a ``floor`` whenever rows are used
    more than once.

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
        can be seen, so they must prove it sound: each one on a noisy number must be entire, and its growth at most
        exponential under Gaussian noise, or polynomial under any other. Called on plain arrays, it is examined in full.

    Returns
    -------
    callable
        ``corrected(params, key, w, y=None, sd=None)``, which returns a real number. Give it a new ``key`` at each step.
        ``sd`` has the standard deviations of this batch's errors. It broadcasts to w, and may be traced. ``noise`` then
        says only which law they have, and which columns have none. An sd that is negative, or is not 0 in such a
        column, is refused; if it is traced, it makes the loss NaN.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> def loss(slopes, z, y):
    ...     return (z @ slopes - y) ** 2
    >>> gradient = jax.jit(jax.grad(corrected_loss(loss, noise=GaussianNoise(sd=[0.5, 0]))))
    >>> gradient(jnp.ones(2), jax.random.key(0), jnp.ones((32, 2)), jnp.zeros(32)).shape
    (2,)
    """
    require_floor(floor)
    with_v = _WithV(loss, noise, m, check_bias)

    def corrected(params: Any, key: jax.Array, w: Any, y: Any = None, sd: Any = None) -> jax.Array:
        q, y = with_v(params, key, w, y, sd)
        return floored(jax.vmap(lambda draw: call_loss(loss, params, draw, y))(q).real.mean(), floor, jnp)

    return corrected


def clean_loss(
    loss: Loss, *, noise: Noise, m: int = HELD_OUT_DRAWS, check_bias: bool = True
) -> Callable[..., LossEstimate]:
    """Turns a loss into an estimator of its mean on clean rows, from noisy rows that the model was not trained on.

    Parameters
    ----------
    loss, noise, m, check_bias
        As for ``corrected_loss``.

    Returns
    -------
    callable
        ``estimate(params, key, w, y=None, sd=None)``, to call outside ``jit``. Its result has the floats ``mean``,
        ``se`` and ``upper``. Keep the checkpoint whose ``upper`` is least.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> estimator = clean_loss(lambda slopes, z, y: (z @ slopes - y) ** 2, noise=GaussianNoise(sd=[0.5, 0]))
    >>> estimate = estimator(jnp.ones(2), jax.random.key(0), jnp.ones((500, 2)), jnp.zeros(500))
    >>> estimate.mean < estimate.upper
    True
    """
    with_v = _WithV(loss, noise, m, check_bias)

    def estimate(params: Any, key: jax.Array, w: Any, y: Any = None, sd: Any = None) -> LossEstimate:
        q, y = with_v(params, key, w, y, sd)
        if is_traced((params, q, y)):
            raise TypeError("clean_loss returns floats, so it must be called outside jit, grad, scan and vmap.")

        def by_row(draw: jax.Array) -> Any:
            whole = jnp.mean(call_loss(loss, params, draw, y)).real
            return as_terms_of(float(whole), np.asarray(row_losses(loss, params, draw, y).real))

        return LossEstimate.of(np.array([by_row(draw) for draw in q]))

    return estimate


class _WithV:
    """Reads a batch, guards the loss on it, and gives W + iV (m, n, ...) and y."""

    def __init__(self, loss: Loss, noise: Noise, m: int, check_bias: bool) -> None:
        require_loss(loss)
        self.noise, self.m = noise, whole_number("m", m, most=MAX_DRAWS)
        self.guard = JaxGuard(loss) if true_or_false("check_bias", check_bias) else None
        if not isinstance(noise, Noise):
            raise TypeError(f"noise must be a noise law such as GaussianNoise(sd=...), got {type(noise).__name__}.")

    def __call__(self, params: Any, key: jax.Array, w: Any, y: Any, sd: Any) -> tuple[jax.Array, Any]:
        if sd is not None:
            _require_like_w(sd, w)
        noise, w, y = batch_noise(self.noise if sd is None else _of_unit_sd(self.noise), w, y, is_native=_is_native)
        if jnp.iscomplexobj(w):
            raise ValueError("w must be real: corrected_loss adds the imaginary noise itself.")
        w = jnp.asarray(w)
        w = w.astype(jnp.promote_types(w.dtype, jnp.float32))
        sd = None if sd is None else _checked_sd(sd, w, noise)
        if self.guard and noise.rank:
            is_known = not is_traced(sd)
            widest = noise if sd is None or not is_known else noise.with_sd(np.asarray(sd).reshape(len(w), -1))
            self.guard.check(params, w, y, widest, is_noise_known=is_known)

        normals = jax.random.normal(key, (self.m, len(w), noise.rank * noise.normals_per_unit), w.dtype)
        v = drawn_v(noise, normals, jnp, jax.scipy.special.ndtr, lambda values: jnp.asarray(values, w.dtype))
        v = v.reshape(self.m, *w.shape)
        return w + 1j * (v if sd is None else sd * v), y


def _is_native(value: Any) -> bool:
    return isinstance(value, jax.Array)


def _of_unit_sd(noise: Noise) -> Noise:
    if noise.is_correlated:
        raise ValueError("sd= is for independent errors, but those of noise are correlated.")
    return noise.with_sd(1.0 * (noise.largest_sd > 0))


def _require_like_w(sd: Any, w: Any) -> None:
    """Tables are read by position, so their labels must agree."""
    require_aligned({"w": w, "sd": sd})
    if not _is_native(sd) and column_names(sd) not in (None, column_names(w)):
        raise ValueError("sd must have the columns of w, in the same order, or be a plain array.")


def _checked_sd(sd: Any, w: jax.Array, noise: Noise) -> jax.Array:
    """With the shape of w. Where it is traced no error can be raised, and a wrong entry becomes NaN."""
    sd = jnp.asarray(sd if _is_native(sd) else numeric_array("sd", sd), w.dtype)
    shape = (1,) * (w.ndim - sd.ndim) + sd.shape
    is_ambiguous = sd.ndim < w.ndim and sd.shape[:1] == w.shape[:1] != (1,)  # one for each row, or for each column?
    if is_ambiguous or sd.ndim > w.ndim or any(k not in (1, n) for k, n in zip(shape, w.shape, strict=True)):
        raise ValueError(f"sd must broadcast to w's shape {w.shape}: give it as many axes. It has shape {sd.shape}.")
    is_right = (sd == 0) | ((sd > 0) & (noise.sd > 0).reshape(w.shape[1:]))
    if not is_traced(is_right) and not is_right.all():
        raise ValueError("sd must be 0 in the columns to which noise gives no error, and 0 or more in the others.")
    return jnp.broadcast_to(jnp.where(is_right, sd, jnp.nan), w.shape)
