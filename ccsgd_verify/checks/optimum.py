"""What a check needs of the optimum, and its verdict where that is missing.

Multiplying by the inverse Jacobian would hide a root that plain SGD runs away from, so stability is tested first, from
the eigenvalues of the Jacobian itself. Before a check is skipped for want of a root, descent with growing steps is run
on clean rows. If that runs off without bound, the check fails where negating the score mends it. It is otherwise
inconclusive, as it always is on invented rows.
"""

import numpy as np

from .._util.arrays import Array
from .._util.text import vector
from ..pilot.pilot import Pilot
from ..pilot.runaway import runs_away
from ..pilot.signs import reversed_at_root, reversed_on_any_data
from ..results import Verdict
from ..solving.preconditioner import Preconditioner
from ..solving.stability import Stability, eigenvalues
from .check import Decided

# Sets of invented rows. On one, a sound score may run away by chance, as that of an instrumental variable does.
INVENTED_SETS = 16
PRECONDITION = "For ccsgd, multiply the score by a matrix near the inverse of its Jacobian; fit does so by itself."
NO_MINIMUM, REPELLED, REVERSED = "no minimum", "an unstable root", "a reversed sign"


def strongly_convex_optimum(pilot: Pilot) -> tuple[Array, Preconditioner]:
    """The optimum and the preconditioner there, or else the reason why no rate can be checked."""
    if pilot.invented:
        raise Decided(Verdict.SKIPPED, "No sample was given, so there is no optimum to converge to.")
    if pilot.overparameterised:
        message = "The objective is not convex and most parameters are redundant, so no rate theorem applies."
        raise Decided(Verdict.SKIPPED, message)
    if (optimum := pilot.optimum) is None:
        raise Decided(
            Verdict.INCONCLUSIVE,
            f"No isolated minimum of the clean objective was found from θ = {vector(pilot.problem.theta0)}.",
            "Give optimum= or a nearer theta0=. There may be none, as when a column separates the responses.",
            NO_MINIMUM,
        )
    if optimum.stability is Stability.AT_A_KINK:
        raise Decided(
            Verdict.SKIPPED,
            f"Descent on clean rows settles at a kink in θ, at {vector(optimum.theta)}, as with a lasso penalty. The "
            "rate theorems need a smooth objective.",
        )
    if (preconditioner := optimum.preconditioner) is not None:
        if optimum.stability is Stability.STABLE:
            return optimum.theta, preconditioner
        if optimum.stability is Stability.UNSTABLE:
            raise _unstable(optimum.theta, preconditioner)
        if preconditioner.curvatures is None:  # the score is no gradient
            raise Decided(
                Verdict.INCONCLUSIVE,
                f"SGD may circle the score's root, at θ = {vector(optimum.theta)}, and never settle: its Jacobian has "
                "an eigenvalue whose real part cannot be told from zero.",
                PRECONDITION,
                REPELLED,
            )
    raise Decided(Verdict.SKIPPED, "The Hessian is singular at the optimum, so the rate theorem does not apply.")


def require_plausible_sign(pilot: Pilot, rng: np.random.Generator) -> None:
    """Without a sample there is no optimum, but a score may still lead uphill on every data set."""
    if pilot.invented and len(components := reversed_on_any_data(pilot, rng)):
        raise _reversed_sign(
            "Whatever the data, SGD runs away from any root of this score.", components, pilot.score.n_params
        )


def require_bounded_descent(pilot: Pilot, rng: np.random.Generator) -> None:
    """Where no rate can be checked, descent on clean rows must at least not run away."""
    if not all(runs_away(pilot, rng) for _ in range(INVENTED_SETS if pilot.invented else 1)):
        return
    rows = "invented" if pilot.invented else "clean"
    message = f"On {rows} rows, descent from theta0 runs away: θ and the score grow without bound."
    negation_helps = not runs_away(pilot, rng, negated=True)
    if negation_helps and not pilot.invented:
        raise _reversed_sign(message, np.arange(pilot.score.n_params), pilot.score.n_params)
    if negation_helps:
        advice = "If its sign is reversed, negate it for ccsgd; fit takes either. Give sample= to settle it."
        raise Decided(Verdict.INCONCLUSIVE, f"{message} With the score negated it does not.", advice, REVERSED)
    if not pilot.invented:
        advice = "Check the sign of each component, and that the objective has a minimum."
        raise Decided(Verdict.INCONCLUSIVE, message, advice, NO_MINIMUM)


def _unstable(theta: Array, preconditioner: Preconditioner) -> Decided:
    message = f"SGD runs away from the score's root, at θ = {vector(theta)}."
    if len(components := reversed_at_root(preconditioner)):
        return _reversed_sign(message, components, len(theta))
    if preconditioner.curvatures is not None:
        advice = (
            "Give a theta0= nearer to a minimum, and check optimum= if you gave one. If the score stacks several "
            "equations, list them in the order of their parameters."
        )
        return Decided(Verdict.FAIL, f"{message} It is a saddle point of the objective.", advice, REPELLED)
    lowest = min(eigenvalues(preconditioner), key=np.real)
    value = f"{lowest.real:.2g}" + (f" ± {abs(lowest.imag):.2g}i" if lowest.imag else "")
    return Decided(
        Verdict.FAIL,
        f"{message} Its Jacobian has the eigenvalue {value}, and every one needs a positive real part.",
        PRECONDITION,
        REPELLED,
    )


def _reversed_sign(message: str, components: Array, n_params: int) -> Decided:
    why = "SGD moves against the score, so it must have the sign of a loss's gradient, not a log-likelihood's."
    named = f"component{'s' * (len(components) > 1)} {', '.join(map(str, components))}"
    sign, what = ("Its sign", "it") if len(components) == n_params else (f"The sign of {named}", named)
    advice = f"{why} Negate {what} for ccsgd; fit takes either."
    return Decided(Verdict.FAIL, f"{message} {sign} is reversed.", advice, REVERSED)
