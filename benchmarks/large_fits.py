"""``fit`` on many rows, and on as many columns as it takes.

Four columns, one noisy; memory is that of a process of its own. At p = 2,000 every column but the constant is noisy.
"""

import ccsgd_verify as cv

from .data import NOISE_SD, noisy_regression, plain_score, poisson
from .timing import Row, best_seconds, peak_resident_bytes

ROWS, COLUMNS = 10**6, 4
NOISE = cv.GaussianNoise(sd={1: NOISE_SD})
WIDE_ROWS, WIDEST, WIDE_SD = 4000, 2000, 0.2  # with two rows to a column, more noise than this leaves no root


def ratios() -> list[Row]:
    peak = peak_resident_bytes(_fit_plain_function)
    w, y = noisy_regression("poisson", ROWS, COLUMNS, 1)

    def growth(score: object) -> float:
        tenth, whole = best_seconds(
            lambda: cv.fit(score, w[: ROWS // 10], y[: ROWS // 10], noise=NOISE),
            lambda: cv.fit(score, w, y, noise=NOISE),
            rounds=3,
        )
        return whole / tenth

    def minutes(score: object, noisy: int) -> float:
        wide = noisy_regression("least_squares", WIDE_ROWS, WIDEST, noisy, WIDE_SD)
        noise = cv.GaussianNoise(sd=dict.fromkeys(range(1, 1 + noisy), WIDE_SD))
        return best_seconds(lambda: cv.fit(score, *wide, noise=noise), rounds=1)[0] / 60

    widest = {
        "fit, least squares, 4,000 rows, p = 2,000": (cv.scores.least_squares, WIDEST - 1),
        "the same, with half of the columns error-free": (cv.scores.least_squares, WIDEST // 2),
        "the same, all noisy, as a plain function": (plain_score("least_squares"), WIDEST - 1),
    }
    return [
        ("fit, scores.poisson, 1e6 rows", "a tenth of them", "at most 11×", growth(cv.scores.poisson)),
        ("fit, a plain function, 1e6 rows", "a tenth of them", "at most 11×", growth(poisson)),
        ("the same: peak resident memory", "0.7 GB", "at most 1×", peak / 0.7e9),
        *((work, "a minute", "at most 1×", minutes(*arguments)) for work, arguments in widest.items()),
    ]


def _fit_plain_function() -> None:
    cv.fit(poisson, *noisy_regression("poisson", ROWS, COLUMNS, 1), noise=NOISE)
