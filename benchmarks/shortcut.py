"""The single-index shortcut against the literal algorithm, which a user's score gets.

5,000 rows and a dense Ω; the same Poisson score, as a plain function, takes the literal algorithm.
"""

from functools import partial

import ccsgd_verify as cv

from .data import poisson, regression
from .timing import Row, best_seconds

ROWS, DIM, DRAWS = 5_000, 50, 64


def ratios() -> list[Row]:
    theta, w, y, noise = regression(ROWS, DIM)
    correct = partial(cv.corrected_score, theta=theta, w=w, y=y, noise=noise, m=DRAWS, rng=0)
    short, literal = best_seconds(lambda: correct(cv.scores.poisson), lambda: correct(poisson))
    work = "corrected_score, scores.poisson, d = 50, m = 64"
    return [(work, "the same score with all m · d normals", "at least 10× faster", literal / short)]
