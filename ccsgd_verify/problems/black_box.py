"""Someone's CCSGD loop, whose score is built in."""

from collections.abc import Mapping

from .implementation import ARGUMENTS, Loop, require_loop
from .problem import Problem
from .subject import Subject


class BlackBox(Subject):
    """``run(theta0, w, y, cov, step_sizes, m, rng)``, which returns θ_{T+1} for the score of ``problem``.

    The arguments are those of an ``Implementation``, and ``y`` is None if the score takes no response.
    Only results can be seen, so they are compared in law with the reference's on the problem's data.

    >>> BlackBox(lambda theta0, *rest: theta0, Problem(lambda theta, z: theta - z, dim=2), name="idle")
    <BlackBox idle>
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
        if problem.noise is not None and not problem.noise.is_gaussian:
            raise ValueError(f"problem must have Gaussian noise, since run is given only cov; got {problem.noise!r}.")
        super().__init__(run, name, expected_failures)
        self.run, self.problem = run, problem
