"""Can CCSGD be trusted with a Poisson regression on the RAND Health Insurance Experiment?

    ccsgd-verify run examples/rand_health.py

Doctor visits are regressed on raw, unscaled columns, supposing that the count of chronic diseases is
measured with an error of sd 4. The data (20,190 rows, public domain) ship with statsmodels.
"""

import numpy as np
from statsmodels.datasets import randhie

import ccsgd_verify as cv


def score(theta, z, y):
    return (np.exp(z @ theta) - y)[:, None] * z


def loss(theta, z, y):
    return np.exp(z @ theta) - y * (z @ theta)


data = randhie.load_pandas().data.assign(const=1.0)

problem = cv.Problem.from_data(
    score,
    data[["const", "disea", "lncoins", "physlm"]],
    data["mdvis"],
    noise=cv.GaussianNoise(sd={"disea": 4.0}),
    loss=loss,
    name="rand_health",
)
