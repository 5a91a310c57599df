"""Someone's loop, in the three kinds that can be verified. Each lets the checks see different things."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

from numpy.typing import ArrayLike

from ..method.noise.base import Noise
from ..method.noise.gaussian import GaussianNoise
from .problem import Problem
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


class BlackBox(Subject):
    """A CCSGD loop whose score is built in, as a compiled one's is, to be verified.

    Only its results can be seen, so they are compared in law with the reference's on the problem's data.

    Parameters
    ----------
    run
        ``run(theta0, w, y, cov, step_sizes, m, rng)``, which returns θ_{T+1}. The arguments are those of an
        ``Implementation``, and ``y`` is None if the score takes no response.
    problem
        The same score in Python, with the data and the noise, which must be Gaussian. Without a noise,
        random Ω are tried.
    name
        What reports call it. By default, the name of ``run``.
    expected_failures
        Maps the name of a check to the reason why it should fail.

    See Also
    --------
    Implementation : For a loop that takes the score, of which far more can be seen.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise, ccsgd, scores, verify
    >>> def run(theta0, w, y, cov, step_sizes, m, rng):
    ...     noise = GaussianNoise(cov=cov)
    ...     return ccsgd(scores.poisson, theta0, w, y, noise=noise, step_size=step_sizes, m=m, rng=rng).theta
    >>> problem = Problem(scores.poisson, dim=2, noise=GaussianNoise(sd=[0.3, 0]))
    >>> print(verify(BlackBox(run, problem), checks="unbiasedness", effort="quick").verdict)
    pass
    """

    def __init__(
        self,
        run: Loop,
        problem: Problem,
        *,
        name: str | None = None,
        expected_failures: Mapping[str, str] | None = None,
    ) -> None:
        require_loop(run, ARGUMENTS, "a loop that takes the score goes to Implementation(run)")
        if not isinstance(problem, Problem):
            raise TypeError(f"problem must be the Problem whose score is built into run, got {problem!r:.60}.")
        if problem.noise is not None:
            require_one_gaussian("the problem's noise", problem.noise)
        super().__init__(run, name, expected_failures)
        self.run, self.problem = run, problem


class Training(Subject):
    """A training loop to audit, with any optimiser, batches, shuffling, epochs and standardised inputs.

    The loop is given a copy of the model that reports every input that it gets, and the gradient that comes back.

    Parameters
    ----------
    train
        ``train(model, w, y, seed)``. ``model`` is a watched copy of what the problem was made from: the module
        (PyTorch), the loss (JAX) or the score (NumPy). ``w`` is the problem's rows with noise added and ``y`` their
        responses or None, as NumPy arrays. ``seed`` is an integer. It returns the trained module, pytree or θ.
    problem
        The model, the clean rows and the noise. It must have rows and a noise.
    name
        What reports call it. By default, the name of ``train``.
    expected_failures
        Maps the name of a check to the reason why it should fail.

    See Also
    --------
    Implementation : For a loop that is the algorithm to the letter, which is tried on many more inputs.

    Examples
    --------
    >>> import numpy as np
    >>> from ccsgd_verify import GaussianNoise, scores, verify
    >>> z = np.random.default_rng(0).standard_normal((2000, 1))
    >>> problem = Problem.from_data(scores.least_squares, z, 2 * z, noise=GaussianNoise(sd=[0.5]))
    >>> def train(score, w, y, seed):
    ...     theta = np.zeros(1)
    ...     for rows in np.split(np.arange(len(w)), 100):
    ...         v = 0.5 * np.random.default_rng(seed).standard_normal((20, 1))  # the same V at every step
    ...         theta = theta - 0.05 * score(theta, w[rows] + 1j * v, y[rows]).real.mean(axis=0)
    ...     return theta
    >>> print(verify(Training(train, problem)).verdict_of("sampler"))
    fail
    """

    def __init__(
        self,
        train: Callable[..., Any],
        problem: Problem,
        *,
        name: str | None = None,
        expected_failures: Mapping[str, str] | None = None,
    ) -> None:
        remedy = "a loop that is given its step sizes and cov goes to Implementation(run)"
        require_loop(train, ("model", "w", "y", "seed"), remedy, name="train")
        if not isinstance(problem, Problem):
            raise TypeError(f"problem must be the Problem whose model train fits, got {problem!r:.60}.")
        if problem.sample is None:
            raise ValueError("problem must have rows to train on: give it sample=, or use Problem.from_data.")
        if problem.noise is None or not problem.noise.rank:
            raise ValueError("problem must have the noise that train corrects for, and that noise must not be zero.")
        if not problem.noise.has_plain_v:
            raise ValueError(f"No loop can be audited under {type(problem.noise).__name__}. Verify the problem alone.")
        super().__init__(train, name, expected_failures)
        self.train, self.problem = train, problem


def require_one_gaussian(name: str, noise: object) -> None:
    """A loop is given one ``cov`` and nothing else, so only one Gaussian law for all rows can be described to it."""
    if not isinstance(noise, Noise):
        raise TypeError(
            f"{name} must be a GaussianNoise(cov=...) or a GaussianNoise(sd=...), got {type(noise).__name__}."
        )
    if not isinstance(noise, GaussianNoise) or noise.per_row:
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
