"""Someone's CCSGD loop, which takes the score as an argument."""

from collections.abc import Callable, Mapping
from inspect import signature

from numpy.typing import ArrayLike

from ..method.noise.base import Noise
from .subject import Subject, require_function

Loop = Callable[..., ArrayLike]

ARGUMENTS = ("theta0", "w", "y", "cov", "step_sizes", "m", "rng")


class Implementation(Subject):
    """A CCSGD loop that takes the score as an argument, to be verified.

    It is given a score that records its calls, so every θ, row, draw and update is seen.

    Parameters
    ----------
    run
        ``run(score, theta0, w, y, cov, step_sizes, m, rng)``, which returns θ_{T+1}. ``w`` is (T, d), ``y`` and
        ``step_sizes`` are (T,), and ``rng`` is a Generator. Step t takes row t and m draws of V ~ N(0, cov), where
        ``cov`` may be singular. ``score(theta, q, y)`` accepts complex q of shape (d,) or (k, d).
    noise
        The Gaussian noise that the loop will be used with. Its Ω is tried as well as the usual ones, and each
        column is held to its own variance, with no allowance for an absolute jitter or cutoff.
    name
        What reports call it. By default, the name of ``run``.
    expected_failures
        Maps the name of a check to the reason why it should fail.

    See Also
    --------
    BlackBox : For a loop whose score is built in.

    Examples
    --------
    >>> import numpy as np
    >>> from ccsgd_verify import verify
    >>> def run(score, theta, w, y, cov, step_sizes, m, rng):
    ...     for w_t, y_t, eta in zip(w, y, step_sizes):
    ...         v = rng.multivariate_normal(np.zeros(len(cov)), cov, size=m)
    ...         theta = theta - eta * score(theta, w_t + 1j * v, y_t).real.sum(axis=0)  # should be the mean
    ...     return theta
    >>> print(verify(Implementation(run), checks="wiring").results[0].message)
    Step 1 takes the sum over the m draws, not their mean. Seen with T = 6, d = 4, m = 3 and a dense Ω.
    """

    def __init__(
        self,
        run: Loop,
        *,
        noise: Noise | None = None,
        name: str | None = None,
        expected_failures: Mapping[str, str] | None = None,
    ) -> None:
        require_loop(run, ("score", *ARGUMENTS), "a loop whose score is built in goes to BlackBox(run, problem)")
        if noise is not None:
            require_one_gaussian("noise", noise)
        super().__init__(run, name, expected_failures)
        self.run, self.noise = run, noise


def require_one_gaussian(name: str, noise: object) -> None:
    """A loop is given one ``cov`` and nothing else, so only one Gaussian law for all rows can be described to it."""
    if not isinstance(noise, Noise):
        raise TypeError(
            f"{name} must be a GaussianNoise(cov=...) or a GaussianNoise(sd=...), got {type(noise).__name__}."
        )
    if not noise.is_gaussian or noise.per_row:
        raise ValueError(
            f"{name} must be Gaussian and the same for all rows, since run is given only cov; got {noise!r}."
        )


def require_loop(run: Loop, arguments: tuple[str, ...], remedy: str, name: str = "run") -> None:
    """Raises a TypeError, which ends with ``remedy``, unless ``run`` can be called with these arguments."""
    listed = f"({', '.join(arguments)})"
    require_function(name, run, listed)
    try:
        signature(run).bind(*arguments)
    except TypeError:
        raise TypeError(f"{name} must take {listed}, got {signature(run)}; {remedy}.") from None
    except ValueError:  # a compiled function may publish no signature
        return
