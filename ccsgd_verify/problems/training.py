"""Someone's whole training loop, with any optimiser."""

from collections.abc import Callable, Mapping
from typing import Any

from .implementation import require_loop
from .problem import Problem
from .subject import Subject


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
        super().__init__(train, name, expected_failures)
        self.train, self.problem = train, problem
