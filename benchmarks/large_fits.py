"""``fit`` on many rows, and on as many columns as it takes."""

import ccsgd_verify as cv

from .data import NOISE_SD, noisy_regression, poisson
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

    wide = noisy_regression("least_squares", WIDE_ROWS, WIDEST, WIDEST - 1, WIDE_SD)
    noise = cv.GaussianNoise(sd=[0] + [WIDE_SD] * (WIDEST - 1))
    (seconds,) = best_seconds(lambda: cv.fit(cv.scores.least_squares, *wide, noise=noise), rounds=1)
    return [
        ("fit, scores.poisson, 1e6 rows", "a tenth of them", "at most 11×", growth(cv.scores.poisson)),
        ("fit, a plain function, 1e6 rows", "a tenth of them", "at most 11×", growth(poisson)),
        ("the same: peak resident memory", "0.7 GB", "at most 1×", peak / 0.7e9),
        ("fit, least squares, 4,000 rows, p = 2,000", "a minute", "at most 1×", seconds / 60),
    ]


def _fit_plain_function() -> None:
    cv.fit(poisson, *noisy_regression("poisson", ROWS, COLUMNS, 1), noise=NOISE)
