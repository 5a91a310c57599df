"""Someone's CCSGD loop, which takes the score as an argument."""

from collections.abc import Callable, Mapping
from inspect import signature

from numpy.typing import ArrayLike

from .subject import Subject, require_function

Loop = Callable[..., ArrayLike]

ARGUMENTS = ("theta0", "w", "y", "cov", "step_sizes", "m", "rng")


class Implementation(Subject):
    """``run(score, theta0, w, y, cov, step_sizes, m, rng)``, which returns θ_{T+1}.

    ``w`` is (T, d), ``y`` and ``step_sizes`` are (T,), and ``rng`` is a Generator. Step t takes row t and m
    draws of V ~ N(0, cov). ``score(theta, q, y)`` accepts complex q of shape (d,) or (k, d).
    ``expected_failures`` maps a check to the reason why it should fail.

    >>> Implementation(lambda score, theta0, w, y, cov, step_sizes, m, rng: theta0, name="idle")
    <Implementation idle>
    """

    def __init__(
        self, run: Loop, *, name: str | None = None, expected_failures: Mapping[str, str] | None = None
    ) -> None:
        require_loop(run, ("score", *ARGUMENTS), "a loop whose score is built in goes to BlackBox(run, problem)")
        super().__init__(run, name, expected_failures)
        self.run = run


def require_loop(run: Loop, arguments: tuple[str, ...], remedy: str) -> None:
    listed = f"({', '.join(arguments)})"
    require_function("run", run, listed)
    try:
        signature(run).bind(*arguments)
    except TypeError:
        raise TypeError(f"run must take {listed}, got {signature(run)}; {remedy}.") from None
    except ValueError:  # a compiled function may publish no signature
        return
