"""A Poisson score that PyTorch differentiates from its loss.

    pip install torch
    ccsgd-verify run examples/torch_score.py

CCSGD calls the score at complex z, where the loss is complex and autograd refuses it. Differentiate its real
part: θ is real, so that gives exactly Re g, which is all that CCSGD uses. Never call .float() or .double() on z,
which drops its imaginary part.
"""

import numpy as np
import torch

import ccsgd_verify as cv

TRUTH = np.array([0.4, -0.3])


def loss(theta, z, y):
    index = (torch.as_tensor(z) * torch.as_tensor(theta)).sum(-1)  # `@` would not mix real with complex
    return torch.exp(index) - torch.as_tensor(y) * index


def score(theta, z, y):
    # With a copy of θ for each row, one backward pass gives every row its own gradient.
    thetas = torch.tensor(np.broadcast_to(theta, z.shape), requires_grad=True)
    loss(thetas, z, y).real.sum().backward()
    return thetas.grad


def sample(rng, n):
    z = rng.standard_normal((n, 2))
    return z, rng.poisson(np.exp(z @ TRUTH))


problem = cv.Problem(score, dim=2, sample=sample, noise=cv.GaussianNoise(sd=[0.5, 0]), loss=loss, name="torch_poisson")
