"""The corrected gradient, G = Re g(θ; W + iV, Y), averaged over m draws of V."""

from collections.abc import Iterator
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array, repeat, take
from .._util.blocks import block_length
from .._util.frames import column_names
from .._util.labels import in_column_order, require_aligned
from .._util.streams import Seed, spawn
from .._util.validation import MAX_DRAWS, observations, parameters, true_or_false, whole_number
from .adapter import Score, ScoreFunction
from .bias_check.check import needs_check, require_unbiased
from .bias_check.sample import NoisyRows
from .form_detection import adapt_for_correction
from .noise.base import Noise, if_labelled, noise_for
from .scores import SingleIndexScore
from .single_index import corrected_single_index, shortcut_pays


def corrected_score(
    score: ScoreFunction,
    theta: ArrayLike,
    w: ArrayLike,
    y: ArrayLike | None = None,
    *,
    noise: Noise,
    m: int = 1,
    check_bias: bool = True,
    rng: Seed,
) -> Array:
    """The corrected gradient of each noisy row: (1/m) Σ_k Re g(θ; w + iV_k, y).

    If w = z + U and the score is entire, its mean over U and V is g(θ; z, y). Where it pays, the built-in
    scores under Gaussian noise draw that same law from m + rank normals a row, not m · rank.

    Parameters
    ----------
    score
        g(θ, z) or g(θ, z, y), written for one row or for a batch. It must take complex z.
    theta
        θ, of shape (p,). If it is labelled by the columns of ``w``, it is put in their order.
    w
        The noisy rows (n, d), as an array or a table.
    y
        The response, (n,) or (n, k). It is never perturbed.
    noise
        The law of W − Z.
    m
        Draws of V for each row.
    check_bias
        Whether to refuse a score whose bias at this noise matters, at this θ. The check
        uses random numbers of its own, and changes no result.
    rng
        A seed or a Generator. In a loop pass a Generator, so that each call has new draws.

    Returns
    -------
    ndarray
        Shape (n, p). A row on which the score overflows is infinite or NaN.

    Raises
    ------
    ValueError
        If the score cannot be used, or its bias matters. It names the cause.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> square = lambda theta, z: z**2
    >>> corrected_score(square, [0], [[3]], noise=GaussianNoise(sd=[1]), m=100_000, rng=0).round(1)
    array([[8.]])
    """
    m, columns = whole_number("m", m, most=MAX_DRAWS), column_names(w)
    check_bias = true_or_false("check_bias", check_bias)
    require_aligned({"w": w, "y": y, "noise": if_labelled(noise)})
    rows, y = observations(w, y)
    theta = parameters("theta", in_column_order(theta, columns, rows.shape[1]))
    noise = noise_for(noise, rows.shape[1], columns, len(rows))
    adapted = adapt_for_correction(score, theta, rows, y, one_theta=True)
    stream = spawn(rng, 1)[0]
    if check_bias and needs_check(score, noise):
        require_unbiased(adapted, theta, NoisyRows.of(rows[None], take(y, None), noise))
    return corrected(adapted, theta, rows, y, noise, m, stream)


def corrected(
    score: Score, theta: Array, w: Array, y: Array | None, noise: Noise, m: int, rng: np.random.Generator
) -> Array:
    """``corrected_score`` on checked arguments, with V straight from ``rng``."""
    if y is not None and shortcut_pays(score, y, noise, m):
        return corrected_single_index(cast(SingleIndexScore, score.function), theta, w, y, noise, m, rng)
    gradients = np.zeros((len(w), score.n_params))
    values_per_draw = 2 * max(noise.dim, score.n_params)  # complex numbers count twice
    for rows, draws in draw_blocks(len(w), m, block_length(values_per_draw)):
        v = noise.rows(rows).draw_v(rng, (len(w[rows]), draws))
        mean = corrected_at(score, theta[None], w[None, rows], take(y, (None, rows)), v[None])[0]
        # Adding to fresh pages faults them in twice, so it is left to rows whose draws fill several blocks.
        gradients[rows] = mean if draws == m else gradients[rows] + mean * (draws / m)
    return gradients


def draw_blocks(n: int, m: int, draws_per_block: int) -> Iterator[tuple[slice, int]]:
    """Cuts m draws for each of n rows into blocks, in order: whole rows, or some of one row's draws."""
    rows_per_block = max(draws_per_block // m, 1)
    for start in range(0, n, rows_per_block):
        for done in range(0, m, draws_per_block):
            yield slice(start, start + rows_per_block), min(draws_per_block, m - done)


def corrected_at(score: Score, thetas: Array, w: Array, y: Array | None, v: Array) -> Array:
    """G (R, n, p) from given draws v (R, n, m, d), for R values of θ that each have n rows w (R, n, d)."""
    count, n, m, _ = v.shape
    values = score.each(thetas, complex_points(w, v), y if m == 1 else repeat(y, m, axis=1))
    return values if m == 1 else np.einsum("rnmp->rnp", values.reshape(count, n, m, -1)) / m


def complex_points(w: Array, v: Array) -> Array:
    """W + iV (…, n · m, d), from rows w (…, n, d) and m draws for each, v (…, n, m, d)."""
    *leading, n, m, dim = v.shape
    if w.shape[:-2] != v.shape[:-3]:  # rows shared by every θ
        w = np.broadcast_to(w, (*leading, n, dim))
    q = w.astype(complex, order="C")
    if m > 1:
        q = np.repeat(q, m, axis=-2)
    q.imag = v.reshape(q.shape)
    return q
