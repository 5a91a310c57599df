"""Traces a model in whichever framework it is written. Neither is imported until it is needed."""

from typing import Any

from ..._util.arrays import Array
from ..._util.quiet import quietly
from ...subjects.model import Model
from .dependence import Trace
from .numpy import trace_score


def trace_model(model: Model, theta: Array, z: Array, y: Array | None, sd: Array) -> Trace:
    """What the loss of the batch z shows. The noise moves the columns in which ``sd`` is not zero."""
    native: Any = model
    q, degrees = z + 1j * sd, 1.0 * (sd > 0)
    if model.framework == "PyTorch":
        from .torch import trace_module

        with quietly():
            return trace_module(native, theta, q, y, degrees)
    if model.framework == "JAX":
        from .jax import trace_loss

        data = model.layout.inputs(q), model.layout.responses(y)
        return trace_loss(native.loss_function, native.params(theta), *data, degrees)
    return trace_score(model.loss, theta, z, y, sd, [len(z)])
