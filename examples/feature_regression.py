"""The manuscript's feature regression: simulated runs, the exact mean squared error and the limit law.

    python examples/feature_regression.py            # 256 runs of 10⁷ steps on two seeds: minutes
    python examples/feature_regression.py --short    # 64 runs of 10⁵ steps: seconds

Prints its figures, and writes them to feature_regression.json and feature_regression.svg in --out.
"""

import json
from pathlib import Path

import click
import feature_regression_exact as exact
import matplotlib.style
import numpy as np
from feature_regression_runs import simulate
from matplotlib.figure import Figure
from scipy.stats import chi2

from ccsgd_verify.report.pens import COLOURS
from ccsgd_verify.theory.limit_covariances import last_iterate
from ccsgd_verify.theory.recursion import exact_moments

TIMES = np.array([int(leading * 10**power) for power in range(1, 9) for leading in (1, 1.5, 2, 3, 5, 7)])
WINDOW_START = 50_000  # the manuscript fits its slope from here to the end
LEVELS = (0.5, 0.95)


def slope(times, values):
    window = times >= WINDOW_START
    return np.polyfit(np.log(times[window]), np.log(values[window]), 1)[0]


def summary(errors, times, sigma):
    """What one seed's runs show, from θ − θ* (runs, times, 3)."""
    squared, last = (errors**2).sum(axis=2), errors[:, -1]
    distances = times[-1] * np.vecdot(last, np.linalg.solve(sigma, last.T).T)
    return {
        "slope": slope(times, squared.mean(axis=0)),
        "final mean": squared[:, -1].mean(),
        "its standard error": squared[:, -1].std(ddof=1) / len(last) ** 0.5,
        "largest run's share of it": squared[:, -1].max() / squared[:, -1].sum(),
        **{f"runs in the {level:.0%} region": np.mean(distances <= chi2.ppf(level, 3)) for level in LEVELS},
        "mean squared error": squared.mean(axis=0),
    }


def measure(seeds, runs, steps):
    gradient = exact.corrected_gradient()
    covariance, floor = gradient.covariance_at(exact.OPTIMUM), exact.variance_floor()
    sigma = last_iterate(gradient.hessian, covariance, exact.SCHEDULE)
    # The recursion goes a decade further than the runs, to show where it meets the limit law.
    times, further = TIMES[steps >= TIMES], TIMES[10 * steps >= TIMES]
    curve = exact_moments(gradient, np.zeros(3), exact.SCHEDULE, further).squared_error(exact.OPTIMUM)
    return {
        "runs": runs,
        "t": further,
        "exact": {
            "eigenvalues of H": np.linalg.eigvalsh(gradient.hessian),
            "tr S": np.trace(covariance),
            "v_obs": floor,
            "v_sim": np.trace(covariance) - floor,
            "tr Sigma": np.trace(sigma),
            "slope": slope(times, curve[: len(times)]),
            "mean squared error": curve,
        },
        "simulated": {f"seed {seed}": summary(simulate(seed, runs, times), times, sigma) for seed in seeds},
        "limits": exact.baseline_limits() | exact.misspecified_limits(),
    }


def draw(found, path):
    times = found["t"]
    style = {"svg.fonttype": "none", "svg.hashsalt": path.name, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.style.context(["default", style]):
        figure = Figure(figsize=(6.4, 4), layout="constrained")
        axes = figure.add_subplot(xscale="log", yscale="log", xlabel="steps t", ylabel="mean squared error")
        axes.set_prop_cycle(
            color=[*COLOURS["measured"], *COLOURS["other"], *COLOURS["control"]][:6], marker=[*"os^Dv<"]
        )
        for name, seed in found["simulated"].items():
            curve, label = seed["mean squared error"], f"{found['runs']} runs, {name} (slope {seed['slope']:.2f})"
            axes.plot(times[: len(curve)], curve, markersize=3, linewidth=1, label=label)
        theory = {"color": COLOURS["theory"][0], "marker": ""}
        label = f"exact (slope {found['exact']['slope']:.2f})"
        axes.plot(times, found["exact"]["mean squared error"], label=label, **theory)
        late = times[times >= exact.SCHEDULE.offset]
        axes.plot(late, found["exact"]["tr Sigma"] / late, linestyle=":", label="limit law, tr Σ / t", **theory)
        axes.axvspan(WINDOW_START, times[len(curve) - 1], color="#f0f2f4", zorder=0, label="window of the slopes")
        axes.legend(loc="lower left", frameon=False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def show(found):
    decades = np.log10(found["t"]) % 1 == 0
    print("Mean squared errors are at t =", *(f"{t:.0e}" for t in found["t"][decades]))
    for title, figures in {"exact": found["exact"], **found["simulated"], **found["limits"]}.items():
        print(title)
        for name, values in figures.items():
            shown = values[decades[: len(values)]] if name == "mean squared error" else np.atleast_1d(values)
            print(f"  {name:27}", *(f"{value:.6g}" for value in shown))


@click.command(help=__doc__.splitlines()[0])
@click.option("--short", is_flag=True, help="64 runs of 1e5 steps, in place of 256 runs of 1e7.")
@click.option("--seed", "seeds", type=click.IntRange(0), multiple=True, default=(0, 1), help="May be repeated.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="[default: reports, or reports/short]")
def main(short, seeds, out):
    out = out or Path("reports/short" if short else "reports")
    out.mkdir(parents=True, exist_ok=True)
    found = measure(seeds, *((64, 10**5) if short else (256, 10**7)))
    show(found)
    (out / "feature_regression.json").write_text(json.dumps(found, default=np.ndarray.tolist, indent=1) + "\n")
    draw(found, out / "feature_regression.svg")


if __name__ == "__main__":
    main()
