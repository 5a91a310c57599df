"""CCSGD in a PyTorch training loop."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ._util.validation import MAX_DRAWS, true_or_false, whole_number
from .method.noise.base import Noise
from .subjects.model_batch import (
    HELD_OUT_DRAWS,
    LossEstimate,
    as_terms_of,
    batch_noise,
    drawn_v,
    floored,
    require_floor,
)
from .subjects.torch.arithmetic import ComplexArithmetic, without_autocast
from .subjects.torch.model import require_module_and_loss
from .subjects.torch.modules import Loss, Output, as_array, is_transformed
from .validity.torch_guard import TorchGuard

import torch  # isort: skip  (after our own, which say what to install if it is missing)


def corrected_loss(
    model: torch.nn.Module,
    loss: Loss,
    w: Any,
    y: Any = None,
    *,
    noise: Noise,
    m: int = 1,
    floor: float | None = None,
    generator: torch.Generator | None = None,
    check_bias: bool = True,
) -> torch.Tensor:
    """The real part of the loss at W + iV, whose gradient is the corrected score of the batch.

    Parameters
    ----------
    model
        A module with real weights, in single or double precision, on any device. It needs no change to take complex
        input, but each step from its input to the loss must be entire, as linear layers, convolutions and sines are.
        Under autocast it keeps its own precision.
    loss
        ``loss(output, y)``, such as ``F.mse_loss``, or ``loss(output)`` if there is no y. If it returns a value for
        each row, they are averaged. ``mse_loss`` and ``poisson_nll_loss`` match a y (n,) to an output (n, 1).
    w
        The noisy inputs (n, ...), as a tensor, an array or a table. They get the model's device and precision.
    y
        The responses, which are never perturbed.
    noise
        The law of W − Z, with a column for each number in one input. If the inputs were rescaled, it must be too.
        If it differs by row, it describes the rows of this batch.
    m
        Draws of V for each row.
    floor
        For rows that are used more than once: the least that a clean loss can be, such as 0.0 for a squared error. The
        batch's loss L becomes ``abs(L - floor) + floor``, which is biased where L often falls below it by chance.
    generator
        The source of V: by default PyTorch's own. Seed it once, before the loop.
    check_bias
        Whether to refuse a model that the correction leaves biased. A copy is examined, with random numbers of its own,
        whenever the model or the loss takes new steps. One that is not proved sound is examined again as its weights,
        the noise or the data grow. Without a floor, the loss of each training step is also read, to refuse overfitting.

    Returns
    -------
    Tensor
        A real number, to call ``backward()`` on.

    Raises
    ------
    ValueError
        If the model drops or conjugates the imaginary part, or has a kink or a pole whose bias matters. It names the
        layer. Also if the loss compares every row with every other, and once the model overfits the noise: rows have
        come back, and batch after batch has a loss far below any that real outputs could give.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> model, noise = torch.nn.Linear(2, 1), GaussianNoise(sd=[0.5, 0])
    >>> w, y = torch.randn(32, 2), torch.randn(32, 1)
    >>> corrected_loss(model, torch.nn.functional.mse_loss, w, y, noise=noise).backward()
    >>> model.weight.grad.dtype
    torch.float32
    """
    require_floor(floor)
    m = whole_number("m", m, most=MAX_DRAWS)
    noise, w, y = _batch(model, loss, w, y, noise)
    arithmetic = _arithmetic(model, loss, w, y, noise, m, check_bias)
    responses = () if y is None else (y,)
    with without_autocast():
        q = _with_v(w, noise, m, generator)
        with arithmetic:
            losses = [loss(output, *responses) for output in _by_draw(model(q), len(q), m)]
        mean = torch.stack(losses).real.mean()
    if floor is None and mean.requires_grad and isinstance(arithmetic, TorchGuard):
        arithmetic.refuse_overfitting(mean)
    return floored(mean, floor, torch)


def clean_loss(
    model: torch.nn.Module,
    loss: Loss,
    w: Any,
    y: Any = None,
    *,
    noise: Noise,
    m: int = HELD_OUT_DRAWS,
    generator: torch.Generator | None = None,
    check_bias: bool = True,
) -> LossEstimate:
    """Estimates the loss that the model would have on clean rows, from noisy rows that it was not trained on.

    The model is run in evaluation mode and without gradients, once for each draw, and is left as it was.

    Parameters
    ----------
    model, w, y, noise, m, generator, check_bias
        As for ``corrected_loss``.
    loss
        The same, but it must be the mean or the sum of a loss for each row.

    Returns
    -------
    LossEstimate
        With the floats ``mean``, ``se`` and ``upper``. Keep the checkpoint whose ``upper`` is least.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> model, noise = torch.nn.Linear(2, 1), GaussianNoise(sd=[0.5, 0])
    >>> estimate = clean_loss(model, torch.nn.MSELoss(), torch.randn(500, 2), torch.randn(500, 1), noise=noise)
    >>> estimate.mean < estimate.upper
    True
    """
    m = whole_number("m", m, most=MAX_DRAWS)
    noise, w, y = _batch(model, loss, w, y, noise)
    responses = () if y is None else (y,)

    def by_row(q: torch.Tensor) -> Any:
        with _arithmetic(model, loss, w, y, noise, 1, check_bias):
            output = model(q)
            whole = loss(output, *responses)
        with ComplexArithmetic():
            losses = Output.of(output, [len(w)]).row_losses(loss, responses)
        return as_terms_of(whole.real.mean().item(), as_array(losses.real))

    with _evaluating(model), torch.no_grad(), without_autocast():
        return LossEstimate.of(np.array([by_row(_with_v(w, noise, 1, generator)) for _ in range(m)]))


def _batch(model: torch.nn.Module, loss: Loss, w: Any, y: Any, noise: Noise) -> tuple[Noise, torch.Tensor, Any]:
    """The noise over the numbers in one input, and w and y with the model's device and precision."""
    require_module_and_loss(model, loss)
    noise, w, y = batch_noise(noise, w, y, is_native=torch.is_tensor)
    weights = next(model.parameters(), None)
    if weights is None or weights.dtype not in (torch.float32, torch.float64):
        found = "none" if weights is None else "complex parameters" if weights.is_complex() else weights.dtype
        raise ValueError(f"model must have real parameters in float32 or float64, but it has {found}.")
    w = w if torch.is_tensor(w) else torch.tensor(w)
    if w.is_complex():
        raise ValueError("w must be real: corrected_loss adds the imaginary noise itself.")
    if y is not None:
        y = y if torch.is_tensor(y) else torch.tensor(y)
        y = y.to(weights) if y.is_floating_point() else y.to(weights.device)
    return noise, w.to(weights), y


def _arithmetic(
    model: torch.nn.Module, loss: Loss, w: torch.Tensor, y: Any, noise: Noise, m: int, check_bias: bool
) -> ComplexArithmetic:
    is_guarded = true_or_false("check_bias", check_bias) and noise.rank and not (w.is_meta or is_transformed())
    return TorchGuard(model, loss, w, y, noise, m) if is_guarded else ComplexArithmetic()


def _with_v(w: torch.Tensor, noise: Noise, m: int, generator: torch.Generator | None) -> torch.Tensor:
    """W + iV, with the rows of one draw after those of another."""
    if not isinstance(generator, torch.Generator | None):
        raise TypeError(f"generator must be such as torch.Generator().manual_seed(0), or None, got {generator!r:.60}.")

    def like_w(values: Any) -> torch.Tensor:
        return torch.as_tensor(values, dtype=w.dtype, device=w.device)

    device = w.device if generator is None else generator.device
    shape = m, len(w), noise.rank * noise.normals_per_unit
    normals = torch.randn(shape, generator=generator, dtype=w.dtype, device=device)
    v = drawn_v(noise, like_w(normals), torch, torch.special.ndtr, like_w).reshape(m, *w.shape)
    return (w + 1j * v).flatten(0, 1)


@contextmanager
def _evaluating(model: torch.nn.Module) -> Iterator[None]:
    modes = {layer: layer.training for layer in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode


def _by_draw(returned: Any, rows: int, m: int) -> list[Any]:
    """The model's outputs for each draw, so that the loss sees a batch of the size that it would without V."""
    if m == 1:
        return [returned]
    output = Output.of(returned, (rows,))
    return [output.with_rows(parts).whole() for parts in zip(*(part.chunk(m) for part in output.by_row), strict=True)]
