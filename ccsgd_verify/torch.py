"""CCSGD in a PyTorch training loop."""

from typing import Any

from ._util.validation import MAX_DRAWS, true_or_false, whole_number
from .method.noise.base import Noise
from .subjects.model_batch import batch_noise, drawn_v, floored, require_floor
from .subjects.torch.arithmetic import ComplexArithmetic
from .subjects.torch.model import Loss, require_module_and_loss
from .subjects.torch.modules import Output, is_transformed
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
    loss
        ``loss(output, y)``, such as ``F.mse_loss``, or ``loss(output)`` if there is no y. If it returns a value for
        each row, they are averaged.
    w
        The noisy inputs (n, ...), as a tensor, an array or a table. They get the model's device and precision.
    y
        The responses, which are never perturbed.
    noise
        The law of W − Z, with a column for each number in one input. If the inputs were rescaled, it must be too.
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
        the noise or the data grow.

    Returns
    -------
    Tensor
        A real number, to call ``backward()`` on.

    Raises
    ------
    ValueError
        If the model drops or conjugates the imaginary part, or has a kink or a pole whose bias matters. It names the
        layer.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> model, noise = torch.nn.Linear(2, 1), GaussianNoise(sd=[0.5, 0])
    >>> w, y = torch.randn(32, 2), torch.randn(32, 1)
    >>> corrected_loss(model, torch.nn.functional.mse_loss, w, y, noise=noise).backward()
    >>> model.weight.grad.dtype
    torch.float32
    """
    require_module_and_loss(model, loss)
    require_floor(floor)
    m = whole_number("m", m, most=MAX_DRAWS)
    noise, w, y = batch_noise(noise, w, y, is_native=torch.is_tensor)
    w, y = _on_device(model, w, y)
    is_guarded = true_or_false("check_bias", check_bias) and noise.rank and not (w.is_meta or is_transformed())

    def like_w(values: Any) -> torch.Tensor:
        return torch.as_tensor(values, dtype=w.dtype, device=w.device)

    device = w.device if generator is None else generator.device
    normals = torch.randn((m, len(w), noise.rank), generator=generator, dtype=w.dtype, device=device)
    v = drawn_v(noise, like_w(normals), torch, torch.special.ndtr, like_w).reshape(m, *w.shape)
    q = torch.complex(w, v).flatten(0, 1)
    responses = () if y is None else (y,)
    with TorchGuard(model, loss, w, y, noise, m) if is_guarded else ComplexArithmetic():
        losses = [loss(output, *responses) for output in _by_draw(model(q), len(q), m)]
    return floored(torch.stack(losses).real.mean(), floor, torch)


def _on_device(model: torch.nn.Module, w: Any, y: Any) -> tuple[torch.Tensor, torch.Tensor | None]:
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
    return w.to(weights), y


def _by_draw(returned: Any, rows: int, m: int) -> list[Any]:
    """The model's outputs for each draw, so that the loss sees a batch of the size that it would without V."""
    if m == 1:
        return [returned]
    output = Output.of(returned, (rows,))
    return [output.with_rows(parts).whole() for parts in zip(*(part.chunk(m) for part in output.by_row), strict=True)]
