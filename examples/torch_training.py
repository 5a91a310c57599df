"""Train a PyTorch network on noisy inputs with CCSGD, and audit the model and the loop.

python examples/torch_training.py              # errors on held-out rows, with and without the correction
ccsgd-verify run examples/torch_training.py    # the audit
"""

import copy

import torch
from marriage_survey import NOISE, NOISE_SD, compare, y, z
from torch import nn

import ccsgd_verify as cv
from ccsgd_verify.torch import clean_loss, corrected_loss

EPOCHS, BATCH, HELD_OUT = 8, 100, 500


class Standardise(nn.Module):
    """Inside the model, this leaves the noise in the data's own units."""

    def __init__(self, rows):
        super().__init__()
        self.register_buffer("mean", torch.tensor(rows.mean().to_numpy(), dtype=torch.float32))
        self.register_buffer("sd", torch.tensor(rows.std().to_numpy(), dtype=torch.float32))

    def forward(self, x):
        return (x - self.mean) / self.sd


class Sine(nn.Module):
    def forward(self, x):
        return torch.sin(x / 2)


torch.manual_seed(0)
network = nn.Sequential(Standardise(z), nn.Linear(3, 32), Sine(), nn.Linear(32, 1), nn.Flatten(0))
loss = nn.MSELoss()


def train(model, w, y, seed, noise_sd=NOISE_SD):
    generator, noise = torch.Generator().manual_seed(seed), cv.GaussianNoise(sd=noise_sd)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.03)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, total_iters=EPOCHS)
    w, y = torch.tensor(w), torch.tensor(y)
    checkpoints = []
    for _ in range(EPOCHS):
        for rows in (HELD_OUT + torch.randperm(len(w) - HELD_OUT, generator=generator)).split(BATCH):
            optimiser.zero_grad()
            corrected_loss(model, loss, w[rows], y[rows], noise=noise, floor=0.0, generator=generator).backward()
            optimiser.step()
        schedule.step()
        estimate = clean_loss(model, loss, w[:HELD_OUT], y[:HELD_OUT], noise=noise, generator=generator)
        checkpoints.append((estimate.upper, copy.deepcopy(model.state_dict())))
    _, best = min(checkpoints, key=lambda checkpoint: checkpoint[0])
    model.load_state_dict(best)
    return model


problem = cv.Problem.from_torch(network, loss, z, y, noise=NOISE, name="torch_network")
training = cv.Training(train, problem, name="torch_adam")


def fit(w, y, seed, noise_sd):
    model = train(copy.deepcopy(network), w, y, seed, noise_sd)
    return lambda rows: model(torch.tensor(rows, dtype=torch.float32)).detach().numpy()


if __name__ == "__main__":
    for name, error in compare(fit).items():
        print(f"{name:>12}: {error:.2f}")
