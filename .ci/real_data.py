"""Checks `fit` on four real data sets against roots and sandwiches computed here without it.

    python .ci/real_data.py FOLDER

FOLDER holds nhanes3_sbp.csv, framingham641.csv and nemmen2012_jets.csv; the RAND data ship with
statsmodels. Each is fitted on 20 seeds, with the built-in score and with the same score as a plain
function, which has no closed form to use. Exits with 1 if any fit misses.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.optimize import root

import ccsgd_verify as cv

SEEDS = range(20)
ESTIMATE_TOLERANCE = 0.1  # in standard errors
BSE_TOLERANCE = 0.05  # relative

# The inverse link and its derivative.
LINKS = {
    "least_squares": (lambda a: a, np.ones_like),
    "poisson": (np.exp, np.exp),
    "logistic": (lambda a: 1 / (1 + np.exp(-a)), lambda a: 1 / (2 + 2 * np.cosh(a))),
}


class Pilot(NamedTuple):
    name: str
    model: str
    w: pd.DataFrame
    y: pd.Series
    noisy: str
    sd: object
    offset: object = None


def studies(folder):
    nhanes = pd.read_csv(folder / "nhanes3_sbp.csv").dropna(subset="sbp1")
    w = sm.add_constant(nhanes[["sbp1", "sex", "age", "smoke", "diabetes"]])
    sd = (nhanes.sbp1 - nhanes.sbp2).std() / 2**0.5
    yield Pilot("NHANES III", "poisson", w, nhanes.d, "sbp1", sd, np.log(nhanes.t))

    heart = pd.read_csv(folder / "framingham641.csv")
    w = sm.add_constant(heart.assign(sbp=(heart.sbp1 + heart.sbp2) / 2)[["sbp", "smoking"]])
    yield Pilot("Framingham", "logistic", w, heart.disease, "sbp", (heart.sbp1 - heart.sbp2).std() / 2)

    jets = pd.read_csv(folder / "nemmen2012_jets.csv")
    yield Pilot("Jets", "least_squares", sm.add_constant(jets[["x"]]), jets.y, "x", jets.errx)

    rand = sm.datasets.randhie.load_pandas().data
    w = sm.add_constant(rand[["disea", "lncoins", "physlm"]])
    w["disea"] += np.random.default_rng(0).normal(0, 4, len(w))
    yield Pilot("RAND", "poisson", w, rand.mdvis, "disea", 4)


def exact(study):
    """The root and its standard errors, with V integrated out by Gauss–Hermite quadrature."""
    mean, slope = LINKS[study.model]
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    weights /= weights.sum()
    q = np.repeat(study.w.to_numpy(complex)[None], len(nodes), axis=0)
    q[..., study.w.columns.get_loc(study.noisy)] += 1j * np.outer(nodes, study.sd)
    y, offset = study.y.to_numpy(), 0 if study.offset is None else study.offset.to_numpy()

    def rows(theta):
        return np.einsum("k,kn,knp->np", weights, mean(q @ theta + offset) - y, q).real

    def jacobian(theta):
        weighted = (weights[:, None] * slope(q @ theta + offset))[..., None] * q
        return np.tensordot(weighted, q, axes=([0, 1], [0, 1])).real

    solution = root(lambda theta: rows(theta).sum(axis=0), np.zeros(q.shape[-1]), jac=jacobian, method="lm")
    influence = np.linalg.solve(jacobian(solution.x), rows(solution.x).T)
    bse = np.linalg.norm(influence, axis=1)
    if not np.all(np.abs(influence.sum(axis=1)) < 1e-4 * bse):
        raise RuntimeError(f"No reference root for {study.name}: {solution.message}")
    return solution.x, bse


def fits(study, plain):
    options = {"noise": cv.GaussianNoise(sd={study.noisy: study.sd})}
    score, y = getattr(cv.scores, study.model), study.y
    if plain:
        mean = LINKS[study.model][0]
        y = np.column_stack([y, np.zeros(len(y)) if study.offset is None else study.offset])

        def score(theta, z, y):
            return (mean(z @ theta + y[:, 1]) - y[:, 0])[:, None] * z
    else:
        options["offset"] = study.offset
    return [cv.fit(score, study.w, y, rng=seed, **options) for seed in SEEDS]


def main(folder):
    missed = False
    for study in studies(folder):
        theta, bse = exact(study)
        column = study.w.columns.get_loc(study.noisy)
        print(f"{study.name}: exact {study.noisy} = {theta[column]:.5f} ({bse[column]:.5f})")
        for plain in (False, True):
            results = fits(study, plain)
            distance = np.max([np.abs(fit.params - theta) / bse for fit in results])
            bse_error = np.max([np.abs(fit.bse / bse - 1) for fit in results])
            met = distance <= ESTIMATE_TOLERANCE and bse_error <= BSE_TOLERANCE
            missed |= not met
            print(
                f"  {'plain function' if plain else 'built-in':<15} worst of {len(results)} seeds: "
                f"estimates {distance:.3f} SE, standard errors {bse_error:.2%}  {'ok' if met else 'MISSED'}"
            )
    return int(missed)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1])))
