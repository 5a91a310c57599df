"""Ordinary PyTorch code works, or is refused by name, and is left as it was."""

import copy

import numpy as np
import pytest

import ccsgd_verify as cv

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.nn.functional import mse_loss  # noqa: E402
from torch.utils._pytree import tree_leaves, tree_map_only  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from ccsgd_verify.torch import clean_loss, corrected_loss  # noqa: E402

NOISE = cv.GaussianNoise(cov=[[0.09, 0.03], [0.03, 0.04]])
W, Y = torch.randn(150, 2), torch.randn(150, 1)


class Block(nn.Module):
    """``call(layer, x)`` says how its layer is used."""

    def __init__(self, call=lambda layer, x: layer(x), layer=None):
        super().__init__()
        self.call, self.layer = call, layer or nn.Linear(2, 2)

    def forward(self, x):
        return self.call(self.layer, x)


def around(layer):
    return nn.Sequential(nn.Linear(2, 2), layer, nn.Linear(2, 1))


def gradient(model, loss=mse_loss, **options):
    with torch.random.fork_rng():
        torch.manual_seed(1)
        return torch.autograd.grad(corrected_loss(model, loss, W, Y, noise=NOISE, **options), list(model.parameters()))


def contract(model, loss=mse_loss):
    problem = cv.Problem.from_torch(model, loss, W, Y, noise=NOISE)
    return cv.verify(problem, checks="contract", effort="quick").results[0]


def test_autocast_changes_no_gradient():
    model = around(Block())
    expected = gradient(model)
    with torch.autocast("cpu", torch.bfloat16):
        loss = corrected_loss(model, mse_loss, W, Y, noise=NOISE, generator=torch.Generator().manual_seed(1))
    torch.testing.assert_close(torch.autograd.grad(loss, list(model.parameters())), expected)
    model[1].call = torch.autocast("cpu", torch.bfloat16)(model[1].call)
    torch.testing.assert_close(gradient(model), expected)


def test_checkpointing_changes_no_gradient_and_still_computes_its_steps_again():
    calls = []
    inner = nn.Sequential(nn.Dropout(0.2), Block(lambda layer, x: calls.append(1) or layer(x).sin()))
    model = around(Block(layer=inner))
    expected = gradient(model)
    model[1].call = lambda layer, x: checkpoint(layer, x, use_reentrant=False)
    torch.testing.assert_close(gradient(model), expected)
    calls.clear()
    gradient(model)
    assert len(calls) == 2
    assert contract(model).verdict == "pass"


def test_a_bilinear_layer_is_its_polynomial():
    model = around(Block(lambda layer, x: layer(x, x.flip(1)), nn.Bilinear(2, 2, 2)))
    found = gradient(model)
    model[1].call = lambda layer, x: (
        (x[:, None, :, None] * layer.weight * x.flip(1)[:, None, None]).sum((2, 3)) + layer.bias
    )
    torch.testing.assert_close(found, gradient(model))


def test_inference_mode_changes_no_verdict_and_no_refusal():
    with torch.inference_mode():
        assert contract(around(Block())).verdict == "pass"
        assert np.isfinite(clean_loss(around(Block()), mse_loss, W + 0, Y, noise=NOISE).upper)
        with pytest.raises(ValueError, match="ReLU"):
            clean_loss(around(nn.ReLU()), mse_loss, W + 0, Y, noise=NOISE)


@pytest.mark.parametrize(
    ("layer", "words"),
    [(nn.SiLU(), "SiLU"), (Block(lambda layer, x: checkpoint(layer, x, use_reentrant=True)), "use_reentrant=False")],
)
def test_what_cannot_run_is_named_and_no_way_round_is_promised(layer, words):
    with pytest.raises(ValueError, match=words) as refusal:
        gradient(around(layer))
    assert "check_bias=False" not in str(refusal.value)


WEIGHTS = torch.rand(150)


@pytest.mark.parametrize(
    "loss",
    [
        lambda output, y: torch.exp(output * y[:, 0]),
        lambda output, y: ((output[:, 0] - y) ** 2).mean(),
        lambda output, y: (WEIGHTS * (output - y) ** 2).mean(),
        lambda output, y: nn.functional.gaussian_nll_loss(output[:, 0], y, torch.ones_like(y)[:, 0]),
    ],
)
def test_a_loss_that_pairs_every_row_with_every_other_is_refused(loss):
    with pytest.raises(ValueError, match=r"shape \(n, n\)"):
        gradient(nn.Linear(2, 1), loss)


@pytest.mark.parametrize("n", [1, 2, 3, 10])
def test_as_many_outputs_as_rows_are_not(n):
    scales = torch.rand(n)
    loss = corrected_loss(nn.Linear(2, n), lambda output, y: scales * (output - y) ** 2, W[:n], Y[:n], noise=NOISE)
    assert loss.isfinite()


def test_a_loss_may_hold_a_weight_for_each_row_of_its_batch_but_not_conjugate():
    assert gradient(nn.Linear(2, 1), lambda output, y: WEIGHTS @ (output - y) ** 2)[0].isfinite().all()
    with pytest.raises(ValueError, match="conjugates"):
        gradient(nn.Linear(2, 1), lambda output, y: WEIGHTS @ (output - y).abs() ** 2)


@pytest.mark.parametrize(
    ("sd", "remedy"), [(0.5, r"np\.full\(16, sd\)"), (np.ones((4, 4)), "ravel"), (np.ones((1, 4, 4)), "ravel")]
)
def test_one_sd_or_an_image_of_them_is_refused_with_what_to_write(sd, remedy):
    model = nn.Sequential(nn.Flatten(), nn.Linear(16, 1))
    with pytest.raises(ValueError, match=remedy):
        corrected_loss(model, mse_loss, torch.ones(4, 1, 4, 4), Y[:4], noise=cv.GaussianNoise(sd=sd))


@pytest.mark.filterwarnings("ignore:size_average")
@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (nn.Linear(2, 1), lambda output, y: mse_loss(output, y, size_average=False)),
        (nn.Linear(2, 1), lambda output, y: mse_loss(output, y, weight=y**2)),
        (around(Block(lambda layer, x: (layer(x), x)[1], nn.Dropout(1.0, inplace=True))), mse_loss),
    ],
)
def test_without_noise_the_loss_is_pytorchs_own(model, loss):
    torch.testing.assert_close(corrected_loss(model, loss, W, Y, noise=NOISE.scaled(0)), loss(model(W), Y))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"generator": 0}, "generator must be"),
        ({"w": np.where(W > 1, np.nan, W)}, "missing"),
        ({"loss": nn.MSELoss(reduction="Sum")}, "reduction"),
    ],
)
def test_bad_arguments_are_named(change, words):
    with pytest.raises((TypeError, ValueError), match=words):
        corrected_loss(**{"model": nn.Linear(2, 1), "loss": mse_loss, "w": W, "y": Y, "noise": NOISE, **change})


class Counting(nn.Module):
    """It counts its calls, draws random numbers, and reaches its layer through a closure."""

    def __init__(self):
        super().__init__()
        self.layer, self.calls = nn.Linear(2, 1), nn.Buffer(torch.zeros(()))
        self.steps = [lambda x: self.layer(x)]

    def forward(self, x):
        self.calls += 1 + 0 * torch.rand(())
        return self.steps[0](x)

    def loss(self, output, y):
        self.calls += 1
        return mse_loss(output, y)


@pytest.mark.parametrize("loss_of", [lambda meter: meter.loss, lambda meter: lambda *both: meter.loss(*both)])
def test_verifying_changes_nothing_of_the_users(loss_of):
    model, meter = Counting(), Counting()
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    assert contract(model, loss_of(meter)).verdict == "pass"
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(state, torch.get_rng_state())
    assert (meter.calls, model.layer.weight.grad, model.training) == (0, None, True)
    corrected_loss(model, loss_of(meter), W, Y, noise=NOISE)
    assert model.calls == meter.calls == 1


def test_the_random_numbers_of_a_model_are_still_seen():
    assert contract(around(Block(lambda layer, x: layer(x) * torch.rand(())))).verdict == "fail"


class Elsewhere(torch.Tensor):
    """A tensor on another device. Like one on MPS it has no double precision, and does not mix with the CPU's."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype in (torch.float64, torch.complex128):
            raise TypeError("The device has no double precision.")
        tensor = cls._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, device="meta")
        tensor.held = values
        return tensor

    def __deepcopy__(self, copies):
        return Elsewhere(self.held.clone()).requires_grad_(self.requires_grad)

    @classmethod
    def __torch_dispatch__(cls, function, types, args, kwargs):
        if any(type(leaf) is torch.Tensor and leaf.ndim for leaf in tree_leaves(args)):
            raise RuntimeError("Expected all tensors to be on the same device.")
        device = kwargs.pop("device", torch.device("meta"))
        result = Elsewhere(function(*tree_map_only(cls, lambda tensor: tensor.held, args), **kwargs))
        return result.held if device.type == "cpu" else result


def test_tensors_on_another_device_are_brought_to_the_copy():
    scale, model = Elsewhere(torch.tensor([2.0])), around(Block(lambda layer, x: layer(x) + layer.shift * layer.gain))
    model[1].layer.shift = nn.Buffer(torch.ones(2))
    model[1].layer._buffers["shift"], model[1].layer.gain = Elsewhere(torch.ones(2)), Elsewhere(torch.ones(2))
    assert contract(model, lambda output, y: (scale * (output - y) ** 2).mean()).verdict == "pass"
