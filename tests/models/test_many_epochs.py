"""Rows that are used again and again: the refusal of overfitting, the floor's gain, and the held-out clean loss."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.subjects.model_batch import LossEstimate

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.nn.functional import mse_loss, poisson_nll_loss  # noqa: E402

from ccsgd_verify.torch import clean_loss, corrected_loss  # noqa: E402

WIDE = cv.GaussianNoise(sd=np.ones(20))


def train(batches, loss=mse_loss, noise=WIDE, step=0.1, **options):
    model, losses = nn.Linear(noise.dim, 1), []
    optimiser = torch.optim.Adam(model.parameters(), step)
    for w, y in batches:
        optimiser.zero_grad()
        losses.append(corrected_loss(model, loss, w, y, noise=noise, **options))
        losses[-1].backward()
        optimiser.step()
    return torch.stack(losses).detach()


def too_few_rows(epochs):
    """With fewer rows than columns, W'W/n − Ω has negative eigenvalues, and the corrected loss no minimum."""
    w, y = 2**0.5 * torch.randn(16, 20), torch.randn(16, 1)
    return [(w[rows], y[rows]) for _ in range(epochs) for rows in torch.randperm(16).split(8)]


@pytest.mark.parametrize("loss", [mse_loss, lambda output, y: (output - y) ** 2 - 5], ids=["squares", "negative"])
def test_a_loss_that_runs_away_on_the_same_rows_is_refused_with_the_remedies(loss):
    with pytest.raises(ValueError, match=r"floor=0\.0.*clean_loss") as refusal:
        train(too_few_rows(200), loss)
    assert refusal.value.cause == "overfits the noise"


def test_a_floor_stops_it():
    assert train(too_few_rows(100), check_bias=False)[-20:].mean() < -30
    assert 0 <= train(too_few_rows(100), floor=0.0)[-20:].mean() < 30


def test_the_test_changes_no_loss():
    batches = too_few_rows(18)
    with torch.random.fork_rng():
        guarded = train(batches)
    assert torch.equal(guarded, train(batches, check_bias=False))


def test_fresh_rows_are_never_refused_however_low_the_loss_goes():
    """The inputs vary less than the noise is said to, so the loss falls just as it does on too few rows."""
    assert train((torch.randn(8, 20) / 2, torch.randn(8, 1)) for _ in range(200))[-20:].mean() < -30


def test_a_likelihood_that_is_rightly_negative_is_not_refused():
    z, noise = torch.randn(500, 1), cv.GaussianNoise(sd=[0.2])
    batch = z + 0.2 * torch.randn(500, 1), torch.poisson(torch.exp(4.6 + z / 2))
    losses = train([batch] * 300, poisson_nll_loss, noise, step=0.01)
    assert losses[-50:].max() < -losses[:32].abs().max()  # as low as a runaway, but for the least loss


def test_a_sound_loop_is_not_refused_though_half_its_losses_are_negative():
    z = torch.randn(200, 1)
    batches = list(zip((z + torch.randn(200, 1) / 2).split(2), z.split(2), strict=True))
    assert (train(4 * batches, noise=cv.GaussianNoise(sd=[0.5]), step=0.03)[200:] < 0).float().mean() > 0.2


@pytest.mark.slow
def test_forty_epochs_with_a_floor_end_a_quarter_below_no_correction():
    """One seed's ratio is 0.65 ± 0.03, so that of three is six standard errors from 0.75."""
    pytest.importorskip("sklearn")
    benchmark = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "many_epochs.py")
    splits = [benchmark["Split"].of(*benchmark["friedman"](seed)) for seed in range(3)]
    run, activation = benchmark["losses_on_test_rows"], benchmark["Quadratic"]
    corrected, uncorrected = (
        sum(run(data, data.w, activation, is_corrected=is_corrected)[0] for data in splits)
        for is_corrected in (True, False)
    )
    assert corrected < 0.75 * uncorrected


@pytest.mark.parametrize(("reduction", "scale"), [("mean", 1), ("none", 1), ("sum", 40_000)])
def test_the_clean_loss_and_its_standard_error_have_their_closed_forms(reduction, scale):
    """With a residual of variance 1, and errors of variance 1, a row's loss is 2χ² less the mean of m others."""
    model, n, m = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Dropout()), 40_000, 2
    nn.init.ones_(model[0].weight)
    z, u, residual = torch.randn(3, n, 1)
    loss, noise = nn.MSELoss(reduction=reduction), cv.GaussianNoise(sd=[1])
    estimate = clean_loss(model, loss, z + u, z + residual, noise=noise, m=m)
    se = scale * ((8 + 2 / m) / n) ** 0.5
    assert estimate.mean == pytest.approx(scale, abs=6 * se)  # the loss on the noisy rows is twice that
    assert estimate.se == pytest.approx(se, rel=0.05)
    assert estimate.upper == estimate.mean + 3 * estimate.se
    assert {type(estimate.mean), type(estimate.se), type(estimate.upper)} == {float}
    assert model[1].training


def test_a_loss_that_is_no_mean_over_rows_gets_no_standard_error():
    w, y = torch.randn(50, 20), torch.linspace(1, 100, 50)[:, None]
    with pytest.raises(ValueError, match="mean or the sum"):
        clean_loss(nn.Linear(20, 1), lambda output, y: (y * (output - y) ** 2).sum() / y.sum(), w, y, noise=WIDE)


@pytest.mark.parametrize("outlier", [-1e6, -np.inf, np.nan])
def test_one_wild_row_cannot_make_a_checkpoint_the_best(outlier):
    losses = np.linspace(0, 1, 100)[None]
    assert LossEstimate.of(np.c_[losses, outlier]).upper > LossEstimate.of(losses).upper
