"""How often the 95% intervals of one pass of ``ccsgd`` hold the truth: ``python -m benchmarks.intervals``."""

import click
import numpy as np

import ccsgd_verify as cv

RUNS, AT_ONCE = 1000, 100
TRUTH, NOISE = np.array([0.5, -0.3, 0.2]), cv.GaussianNoise(sd=[0.5, 0.3, 0])
SETTINGS = (  # the score, the rows, the batch size and the steps
    ("least_squares", 30_000, 1, cv.PowerSchedule(0.5, offset=50, power=0.6)),
    ("least_squares", 3_000, 1, cv.PowerSchedule(0.5, offset=50, power=0.6)),
    ("least_squares", 30_000, 30, cv.PowerSchedule(2, offset=20, power=0.6)),
    ("poisson", 30_000, 1, cv.PowerSchedule(0.3, offset=500, power=0.6)),
    ("least_squares", 30_000, 1, cv.PowerSchedule(3, offset=50)),
    ("least_squares", 30_000, 1, cv.PowerSchedule(1, offset=10)),
    ("least_squares", 30_000, 1, cv.PowerSchedule(0.03, offset=10, power=0.6)),
    ("least_squares", 30_000, 1, 0.005),
)


def covers(score: str, rows: int, batch_size: int, steps: object, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((AT_ONCE, rows, 3))
    y = rng.poisson(np.exp(z @ TRUTH)) if score == "poisson" else rng.normal(z @ TRUTH)
    w, options = z + NOISE.draw_u(rng, y.shape), {"step_size": steps, "batch_size": batch_size, "radius": 2}
    limits = cv.ccsgd(getattr(cv.scores, score), np.zeros(3), w, y, noise=NOISE, rng=rng, **options).conf_int()
    return (limits[..., 0] < TRUTH) & (limits[..., 1] > TRUTH)


if __name__ == "__main__":
    click.echo("| score | rows | batch | steps | coverage, by parameter |\n|---|---|---|---|---|")
    for setting in SETTINGS:
        shares = np.vstack([covers(*setting, seed) for seed in range(RUNS // AT_ONCE)]).mean(axis=0)
        click.echo(f"| {' | '.join(map(str, setting))} | {', '.join(f'{share:.1%}' for share in shares)} |")
