"""Someone's CCSGD loop, whose score is built in."""

from collections.abc import Mapping

from .implementation import ARGUMENTS, Loop, require_loop, require_one_gaussian
from .problem import Problem
from .subject import Subject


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
