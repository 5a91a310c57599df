"""From a new estimating equation to its verdict and its simulation study: a censored Weibull regression."""

import numpy as np

import ccsgd_verify as cv


def weibull(theta, z, y):
    """The gradient of the negative log-likelihood. θ is the coefficients and the log scale; y is log time and event."""
    scale, event = np.exp(theta[-1]), y[:, 1]
    residual = (y[:, 0] - z @ theta[:-1]) / scale
    excess = event - np.exp(residual)
    return np.column_stack([excess[:, None] * z / scale, event + residual * excess])


def sample(rng, n):
    z = np.column_stack([np.ones(n), rng.standard_normal(n), rng.integers(2, size=n)])
    time, end = np.exp(z @ [1, -0.5, 0.3]) * rng.weibull(1.4, n), rng.uniform(0, 12, n)
    return z, np.column_stack([np.log(np.minimum(time, end)), time <= end])


noise = cv.GaussianNoise(sd=[0, 0.5, 0])
problem = cv.Problem(weibull, dim=3, n_params=4, sample=sample, noise=noise)

if __name__ == "__main__":
    print(cv.verify(problem, effort="quick"))
    methods = ["clean", "naive", "regression calibration", "fit"]
    study = cv.simulate(problem, n=[200, 1000], methods=methods, runs=200, n_jobs=-1)
    slope = study.table.query("parameter == 'θ[1]'").drop(columns=["noise", "parameter"])
    print(slope.round(3).to_string(index=False))
    study.to_html("reports/weibull_study.html")
