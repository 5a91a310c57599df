"""Prints the table of docs/models.md: where a corrected network beats its rivals, and where it does not.

    python -m benchmarks.many_epochs

Inputs are noised once, and each method is judged on clean test rows. Needs the extra torch, and scikit-learn.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from sklearn import datasets
from torch import Tensor, nn
from torch.nn.functional import mse_loss

import ccsgd_verify as cv
from ccsgd_verify.torch import clean_loss, corrected_loss

SD, EPOCHS, BATCH, WIDTH, STEP, SEEDS = 0.5, 40, 64, 32, 0.01, 8


class Quadratic(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x + x**2 / 4


@dataclass(frozen=True)
class Split:
    """Of the rows, 64% train, 16% choose the epoch, and 20% test."""

    z: Tensor
    w: Tensor
    y: Tensor
    train: Tensor
    held_out: Tensor
    test: Tensor

    @classmethod
    def of(cls, z: np.ndarray, y: np.ndarray) -> "Split":
        clean, responses = (torch.tensor(values, dtype=torch.float32) for values in (z, y.reshape(len(y), -1)))
        parts = torch.randperm(len(z)).tensor_split([round(0.64 * len(z)), round(0.8 * len(z))])
        return cls(clean, clean + SD * torch.randn_like(clean), responses, *parts)


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def friedman(seed: int) -> tuple[np.ndarray, np.ndarray]:
    z, y = datasets.make_friedman1(7000, noise=1, random_state=seed)
    return standardised(z), standardised(y)


def diabetes(seed: int) -> tuple[np.ndarray, np.ndarray]:
    z, y = datasets.load_diabetes(return_X_y=True)
    return standardised(z), standardised(y)


def digits(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Pixels from 0 to 1, and one-hot labels."""
    z, labels = datasets.load_digits(return_X_y=True)
    return z / 16, np.eye(10)[labels]


def calibrated(data: Split) -> Tensor:
    """The best linear prediction of Z from W."""
    mean, cov = data.w[data.train].mean(0), data.w[data.train].T.cov()
    variances, axes = torch.linalg.eigh(cov)
    reliabilities = (1 - SD**2 / variances).clamp(min=0)
    return mean + (data.w - mean) @ axes * reliabilities @ axes.T


def losses_on_test_rows(
    data: Split, inputs: Tensor, activation: Callable[[], nn.Module], *, is_corrected: bool = False
) -> tuple[float, float]:
    """After the last epoch, and after the one that the held-out rows choose."""
    dim, y = inputs.shape[1], data.y
    hidden = nn.Linear(dim, WIDTH), activation(), nn.Linear(WIDTH, WIDTH), activation()
    model, noise = nn.Sequential(*hidden, nn.Linear(WIDTH, y.shape[1])), cv.GaussianNoise(sd=np.full(dim, SD))
    optimiser = torch.optim.AdamW(model.parameters(), STEP)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)

    def training_loss(rows: Tensor) -> Tensor:
        if is_corrected:
            return corrected_loss(model, mse_loss, inputs[rows], y[rows], noise=noise, floor=0.0)
        return mse_loss(model(inputs[rows]), y[rows])

    def held_out_loss(rows: Tensor) -> float:
        if is_corrected:
            return clean_loss(model, mse_loss, inputs[rows], y[rows], noise=noise).upper
        return training_loss(rows).item()

    history = []
    for _ in range(EPOCHS):
        for rows in data.train[torch.randperm(len(data.train))].split(BATCH):
            optimiser.zero_grad()
            training_loss(rows).backward()
            optimiser.step()
        schedule.step()
        history.append((held_out_loss(data.held_out), mse_loss(model(data.z[data.test]), y[data.test]).item()))
    return history[-1][1], min(history)[1]


def compared(data: Split) -> dict[str, float]:
    last, chosen = losses_on_test_rows(data, data.w, Quadratic, is_corrected=True)
    return {
        "uncorrected, last epoch": losses_on_test_rows(data, data.w, Quadratic)[0],
        "`floor=0.0`, last epoch": last,
        "`floor=0.0` and `clean_loss`": chosen,
        "ReLU, uncorrected": losses_on_test_rows(data, data.w, nn.ReLU)[1],
        "ReLU, regression calibration": losses_on_test_rows(data, calibrated(data), nn.ReLU)[1],
        "ReLU, on clean rows": losses_on_test_rows(data, data.z, nn.ReLU)[1],
    }


def main() -> None:
    torch.set_num_threads(1)
    columns = []
    for make in (friedman, diabetes, digits):
        torch.manual_seed(0)
        columns.append([compared(Split.of(*make(seed))) for seed in range(SEEDS)])
    print("| training | Friedman 1 | diabetes | digits |\n|---|---|---|---|")
    for method in columns[0][0]:
        losses = [np.array([run[method] for run in column]) for column in columns]
        cells = (f"{runs.mean():.3f} ± {runs.std(ddof=1) / SEEDS**0.5:.3f}" for runs in losses)
        print(f"| {method} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
