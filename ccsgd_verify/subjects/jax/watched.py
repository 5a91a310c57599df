"""A loss that reports what a training loop does with it, even under ``jit``, ``scan`` and ``vmap``."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

from ..model_watch import Watch
from .arithmetic import Loss, has_dtype


def watched_loss(loss: Loss, watch: Watch) -> Loss:
    """A call is reported by the backward pass, so that one which only evaluates the loss is left out."""
    if not (watch.records or watch.removes_v or watch.removes_floor):
        return loss  # for which the loop may have compiled its step already, floor and all
    report = _reporter(watch)
    reported = jax.custom_vjp(lambda values, seen: values)

    def backward(seen: Any, gradient: Any) -> tuple[Any, None]:
        report({**seen, "gradient": gradient})
        return gradient, None

    reported.defvjp(lambda values, seen: (values, seen), backward)
    watch.finishers.callback(jax.effects_barrier)

    def watched(params: Any, q: Any, *y: Any) -> Any:
        if watch.is_probed:
            return loss(params, q, *y)
        if watch.removes_v:
            q = jnp.real(q).astype(q.dtype)
        values = loss(params, q, *y)
        if not watch.records:
            return values
        imaginary = [leaf.imag.any() for leaf in jax.tree.leaves(params) if has_dtype(leaf, jnp.complexfloating)]
        seen = {"q": jnp.asarray(q), "y": jnp.asarray(y[0]) if y else None, "complex": jnp.array(imaginary).any()}
        seen = jax.lax.stop_gradient(seen)
        if watch.sees_gradients:
            return reported(values, seen)
        report(seen)
        return values

    return watched


def _reporter(watch: Watch) -> Any:
    """Under ``vmap`` a callback is made for each row. This makes one for them all."""
    report = custom_vmap(lambda seen: jax.debug.callback(partial(_record, watch), seen))

    def for_a_batch(size: int, is_mapped: Any, seen: Any) -> tuple[None, None]:
        def with_batch_axis(value: Any, mapped: bool) -> Any:
            return value if mapped else jnp.broadcast_to(value, (size, *value.shape))

        report(jax.tree.map(with_batch_axis, seen, is_mapped[0]))
        return None, None

    report.def_vmap(for_a_batch)
    return report


def _record(watch: Watch, seen: Any) -> None:
    seen = jax.device_get(seen)
    watch.complex_weights |= bool(seen.pop("complex").any())
    watch.saw(**seen)
