"""The data of the two training examples: years married, from age, children and schooling.

These are the 6,366 answers to a survey of 1974 that Fair (1978) analysed, and they ship with statsmodels. Suppose that
age is known in training only to within an error of sd 4 years, while the model will be used on true ages.
"""

import numpy as np
from statsmodels.datasets import fair

import ccsgd_verify as cv

NOISE_SD = np.array([4.0, 0.0, 0.0])
NOISE = cv.GaussianNoise(sd=NOISE_SD)

survey = fair.load_pandas().data.sample(frac=1, random_state=0)
inputs, years = survey[["age", "children", "educ"]], survey["yrs_married"]
z, y = inputs[:5000], years[:5000]
held_out_z, held_out_y = inputs[5000:].to_numpy(), years[5000:].to_numpy()


def compare(fit, seed=0):
    """Mean squared errors on clean held-out rows. ``fit(w, y, seed, noise_sd)`` returns a function that predicts."""
    w = z.to_numpy() + NOISE.sample(seed, len(z))
    runs = {"uncorrected": (w, 0 * NOISE_SD), "corrected": (w, NOISE_SD), "clean rows": (z.to_numpy(), 0 * NOISE_SD)}
    predictors = {name: fit(rows, y.to_numpy(), seed, sd) for name, (rows, sd) in runs.items()}
    return {name: float(np.mean((predict(held_out_z) - held_out_y) ** 2)) for name, predict in predictors.items()}
