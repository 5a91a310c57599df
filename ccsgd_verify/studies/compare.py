"""CCSGD beside the baselines, on a user's own problem."""

from collections.abc import Callable, Iterable

import numpy as np

from .._util.quiet import working
from .._util.streams import named_stream
from .._util.text import vector
from .._util.validation import as_list, one_of, whole_number
from ..baselines import reference
from ..baselines.update import Update
from ..method.noise.base import Noise
from ..method.noise.gaussian import GaussianNoise
from ..pilot.pilot import Pilot, pilot_study
from ..pilot.search import at_unusual_rows
from ..solving.stability import BLOCKS
from ..subjects.problem import Problem
from ..validity.tails import Excursion, Tails
from .comparison import Comparison, Limit
from .expected_z import fit_expected_z
from .method_root import Method, NoLimitError, Root, root_of_method
from .noisy_copies import ErrorSampler, NoisyCopies, draw_copies, real_errors

CLEAN = "clean data"
LEAST_ROWS = 64 * BLOCKS  # with fewer, roots are too far from normal for a standard error to mean much
PAIRS_PER_ROW = 64  # that a block's calibration is fitted to, so that it adds little to the block's error
MOST_PAIRS = 2**17  # its basis is held in memory

Line = tuple[Method, Excursion]  # of the table: a method, and how far from z it evaluates the score


def compare(
    problem: Problem,
    *,
    methods: str | Iterable[str] | None = None,
    error: ErrorSampler | None = None,
    rows: int = 8192,
    seed: int = 0,
) -> Comparison:
    """Where CCSGD and each baseline would end on ``problem``, given unlimited data.

    A method's limit is the stable root of its mean update, which is estimated from noisy copies of simulated
    rows. The last lines of the table show CCSGD under a wrong belief about the error.

    Parameters
    ----------
    problem
        It must have a ``sample`` and a ``noise``.
    methods
        The name of a line of the table, or several; all by default. Selecting changes no figure.
    error
        ``error(rng, n)`` draws the real error (n, d), while every method believes in the problem's ``noise``.
    rows
        The number of clean rows. Four times as many halve the Monte Carlo errors.
    seed
        The seed of all draws.

    Returns
    -------
    Comparison
        A mapping from each method's name to its ``Limit``, which prints as a table.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> sample = lambda rng, n: rng.standard_normal((n, 1))
    >>> variance = Problem(lambda theta, z: theta - z**2, dim=1, sample=sample, noise=GaussianNoise(sd=[1]))
    >>> round(compare(variance, methods="naive")["naive"].squared_bias)
    1
    """
    noise = _noise_of(problem)
    rows, seed = whole_number("rows", rows, least=LEAST_ROWS), whole_number("seed", seed, least=0)
    with working():
        pilot = pilot_study(problem, named_stream(seed, "study"))
        known = _methods(pilot, noise, error, named_stream(seed, "calibration"), rows // BLOCKS)
        names = [one_of("methods", name, known) for name in as_list(known if methods is None else methods)]
        blocks = [draw_copies(pilot, noise, error, named_stream(seed, k), rows // BLOCKS) for k in range(BLOCKS)]
        clean = _clean_root(pilot, blocks)
        limits = Comparison({CLEAN: Limit.of(clean, clean)})
        for name in names:
            method, excursion = known[name]
            try:
                root = root_of_method(pilot, blocks, method, clean[0])
                limit = Limit.of(root, clean)
            except NoLimitError as reason:
                root, limit = clean, Limit(note=str(reason))
            rng = named_stream(seed, "tails")
            limits[name] = limit.with_tails(Tails.of(at_unusual_rows(pilot, root[0], rng), noise, rng, excursion))
    believed = "" if error is None else ", which is not the real error"
    limits.title = f"Limits on {problem.name}, for {noise}{believed}"
    return limits


def require_sample(problem: Problem) -> None:
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, got {problem!r:.60}.")
    if problem.sample is None:
        raise ValueError("problem has no sample, and a study needs data; give sample= or use Problem.from_data.")


def _noise_of(problem: Problem) -> Noise:
    require_sample(problem)
    if problem.noise is None or not problem.noise.rank:
        raise ValueError("problem has no noise, so every method would agree; give it a noise= that is not zero.")
    if problem.noise.per_row:
        raise ValueError("compare does not take per-row noise; give the problem one noise= for all rows.")
    return problem.noise


def _methods(
    pilot: Pilot, noise: Noise, error: ErrorSampler | None, rng: np.random.Generator, block_rows: int
) -> dict[str, Line]:
    # Nothing is known of the tails of a user's own error, so only those of V are then judged.
    stated = 1.0 if error is None else 0.0

    def one_run(update: Callable[[NoisyCopies], Update], reach: float = stated) -> Line:
        return lambda block: [(1, update(block))], Excursion(reach, 0)

    def taylor(order: int) -> Line:
        return one_run(
            lambda block: reference.taylor(block.w, noise, order, along=block.normal, precision=pilot.precision)
        )

    def calibrated(block: NoisyCopies) -> Update:
        z = pilot.draw(rng, min(PAIRS_PER_ROW * block_rows, MOST_PAIRS)).z
        expected_z = fit_expected_z(z, z + real_errors(noise, error, rng, len(z)), rng)
        return reference.regression_calibration(block.w, expected_z)

    def ccsgd(factor: float, *, laplace: bool = False) -> Line:
        """Told that the covariance is ``factor`` times Ω."""
        return (
            lambda block: [(1, Update(block.laplace if laplace else block.w, [(1, 1j * factor**0.5 * block.v)]))],
            Excursion(stated, factor**0.5, laplace),
        )

    # The last run of SIMEX adds twice the stated variance to the error. Of exponential tails, the wider counts.
    simex_excursion = Excursion((2 + stated * (noise.order > 1)) ** 0.5, 0)
    methods = {
        "CCSGD": ccsgd(1),
        "naive": one_run(lambda block: reference.naive(block.w)),
        "Taylor, order 2": taylor(2),
        "Taylor, order 4": taylor(4),
        "fixed imaginary shift": one_run(lambda block: reference.imaginary_shift(block.w, noise)),
        "quadratic SIMEX": (lambda block: reference.simex(block.w, block.added), simex_excursion),
        "regression calibration": one_run(calibrated, reach=0),  # E[Z | W] has no heavier tails than Z
    }
    if error is None:
        methods |= {"CCSGD, variance 20% low": ccsgd(0.8), "CCSGD, variance 20% high": ccsgd(1.2)}
        if isinstance(noise, GaussianNoise):
            methods["CCSGD, Laplace error"] = ccsgd(1, laplace=True)
    return methods


def _clean_root(pilot: Pilot, blocks: list[NoisyCopies]) -> Root:
    start = pilot.problem.theta0 if pilot.optimum is None else pilot.optimum.theta
    try:
        return root_of_method(pilot, blocks, lambda block: [(1, Update(block.z))], start)
    except NoLimitError:
        raise ValueError(
            f"problem has no clear, isolated minimum near θ = {vector(start)} to measure bias from; "
            "check the score's sign, look for collinear columns, or give a nearer theta0= or more rows=."
        ) from None
