"""What does Gaussian CCSGD cost when it is wrong about the error?

    python examples/misspecified_noise.py

Every line believes in a normal error of variance 0.36, and meets another. Least squares is quadratic in z,
so it needs only the variance to be right. A cubic regression needs the first six moments.
"""

import numpy as np

import ccsgd_verify as cv

SD = 0.6
REAL_ERRORS = {
    "normal, as believed": lambda rng, n: rng.normal(0, SD, (n, 1)),
    "normal, variance 20% larger": lambda rng, n: rng.normal(0, SD * 1.2**0.5, (n, 1)),
    "normal, variance 20% smaller": lambda rng, n: rng.normal(0, SD * 0.8**0.5, (n, 1)),
    "Laplace, same variance": lambda rng, n: rng.laplace(0, SD / 2**0.5, (n, 1)),
    "5% outliers, same variance": lambda rng, n: rng.normal(0, SD / 1.4**0.5, (n, 1)) * outliers(rng, n),
}


def outliers(rng, n):
    return np.where(rng.random((n, 1)) < 0.05, 3, 1)


def polynomial(name, coefficients):
    def features(z):
        return np.vander(z[:, 0], len(coefficients), increasing=True)

    def score(theta, z, y):
        return (features(z) @ theta - y)[:, None] * features(z)

    def sample(rng, n):
        z = rng.uniform(-3, 3, (n, 1))
        return z, features(z) @ coefficients + rng.standard_normal(n)

    noise = cv.GaussianNoise(sd=[SD])
    return cv.Problem(score, dim=1, n_params=len(coefficients), sample=sample, noise=noise, name=name)


def cell(limit):
    if limit.theta is None:
        return "no limit found"
    return f"{limit.squared_bias:.2g} ± {limit.squared_bias_error:.1g}"


if __name__ == "__main__":
    for problem in (polynomial("line", [0, 1]), polynomial("cubic", [0, 1, 0.5, -0.3])):
        print(f"\n{'Squared bias on the ' + problem.name:32}{'CCSGD':22}naive")
        for name, error in REAL_ERRORS.items():
            found = cv.compare(problem, methods=["CCSGD", "naive"], error=error)
            print(f"{name:32}{cell(found['CCSGD']):22}{cell(found['naive'])}")
