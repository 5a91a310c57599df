"""Verdicts on PyTorch models."""

import copy

import numpy as np
import pytest

import ccsgd_verify as cv

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

EXACT = ["contract", "holomorphy", "growth"]


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class SineWithoutConjugate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0].cos()


class SplitLinear(nn.Linear):
    """Holomorphic, although it takes real and imaginary parts."""

    def forward(self, x):
        if not x.is_complex():
            return super().forward(x)
        return torch.complex(super().forward(x.real), x.imag @ self.weight.T)


def one_relu_unit(h):
    return torch.cat([torch.where(h[:, :1].real > 0, h[:, :1], 0), torch.sin(h[:, 1:])], dim=1)


def network(*activations, width=8):
    sizes = [3, *[width] * len(activations)]
    hidden = [(nn.Linear(size, width), layer) for size, layer in zip(sizes, activations, strict=False)]
    return nn.Sequential(*(layer for pair in hidden for layer in pair), nn.Linear(sizes[-1], 1))


@pytest.fixture(autouse=True)
def seeded_weights():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


@pytest.fixture
def verify(regression):
    z, y, usual_noise = regression

    def run(model, checks=None, loss=functional.mse_loss, noise=usual_noise, y=y):
        return cv.verify(cv.Problem.from_torch(model, loss, z, y, noise=noise), checks=checks, effort="quick")

    return run


def words_of(report):
    return " ".join(f"{result.message} {result.advice}" for result in report.results)


@pytest.mark.slow
def test_a_deep_sine_network_of_20_000_parameters_passes_and_is_left_unchanged(verify):
    model = network(Apply(torch.sin), Apply(torch.sin), width=139)
    before = copy.deepcopy(model.state_dict())
    report = verify(model)
    assert report.verdict == "pass", str(report)
    assert "p = 20,156" in report.results[1].scope
    assert report.verdict_of("convergence") == "skipped"
    assert "not convex" in report.results[-1].message
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.slow
def test_one_relu_unit_among_276_is_found_and_named(verify):
    (result,) = verify(network(Apply(torch.sin), Apply(one_relu_unit), width=138), "holomorphy").results
    assert result.verdict == "fail"
    assert "layer 3" in result.message
    assert "ReLU" in result.message
    (location,) = result.locations
    assert (location.file, location.expression) == ("test_torch_problem.py", "h[:, :1].real > 0")


def test_every_offending_layer_is_named_with_a_replacement_and_no_other(verify):
    model = network(nn.ReLU(inplace=True), nn.LayerNorm(8), Apply(torch.sin), nn.GELU(), nn.Tanh())
    model[0] = SplitLinear(3, 8)
    (result,) = verify(model, "contract").results
    named = ["layer 1 (ReLU)", "layer 3 (LayerNorm)", "layer 7 (GELU)", "layer 9 (Tanh)"]
    assert result.verdict == "fail"
    assert [location.file for location in result.locations] == named
    assert all(name in result.message for name in named)
    assert "sin(x)" in result.advice


def test_a_loss_that_is_not_entire_is_named(verify, regression):
    report = verify(nn.Linear(3, 2), "contract", functional.cross_entropy, y=(regression[1] > 2).astype(int))
    assert report.verdict == "fail"
    assert "cross-entropy in the loss" in words_of(report)


@pytest.mark.slow
def test_poles_that_only_the_trained_weights_bring_into_reach_are_found(regression):
    z, _, noise = regression
    model = network(nn.Tanh())
    nn.init.normal_(model[0].weight, std=0.05)
    problem = cv.Problem.from_torch(model, functional.mse_loss, z, np.sign(z[:, 0]), noise=noise)
    report = cv.verify(problem, checks=EXACT, effort="quick")
    assert (report.verdict_of("holomorphy"), report.verdict_of("growth")) == ("fail", "fail")
    assert "At fault: layer 1 (Tanh) has poles. It shows at the trained weights" in words_of(report)


@pytest.mark.slow
def test_poles_that_larger_weights_would_reach_prevent_a_pass(verify):
    report = verify(network(nn.Tanh()), "holomorphy", noise=cv.GaussianNoise(sd=[0.02, 0.02, 0]))
    assert report.verdict == "inconclusive"
    assert "Tanh" in words_of(report)


@pytest.mark.slow
def test_a_kernel_narrower_than_the_noise_fails_growth(verify):
    narrow = nn.Sequential(Apply(lambda x: torch.exp(-4 * x * x)), nn.Linear(3, 1))
    assert verify(narrow, "growth").verdict == "fail"
    assert verify(narrow, "growth", noise=cv.GaussianNoise(sd=[0.1, 0.1, 0])).verdict == "pass"


@pytest.mark.parametrize(
    ("model", "loss", "words"),
    [
        (network(Apply(SineWithoutConjugate.apply)), functional.mse_loss, "conjugate of the derivative"),
        (network(), lambda output, y: (output - y) ** 2, r"shape (n, 1)"),
        (network(Apply(lambda h: h - h.mean(dim=0))), functional.mse_loss, "coupled"),
        (nn.Linear(4, 1), functional.mse_loss, "On real rows the model raised"),
    ],
)
def test_a_broken_contract_is_named(verify, model, loss, words):
    report = verify(model, "contract", loss)
    assert report.verdict == "fail"
    assert words in words_of(report)


def test_the_contract_needs_no_training(verify, monkeypatch):
    monkeypatch.setattr("ccsgd_verify.pilot.models.adam", None)
    model = network(Apply(torch.sin), nn.Dropout())
    nn.utils.parametrizations.spectral_norm(model[2])
    assert verify(model, "contract").verdict_of("contract") == "pass"


@pytest.mark.slow
def test_precision_does_not_change_a_verdict(verify):
    model = network(Apply(torch.sin))
    single, double = (verify(copy.deepcopy(model).to(dtype)) for dtype in (torch.float32, torch.float64))
    assert single.verdict == "pass"
    assert [result.message for result in single.results] == [result.message for result in double.results]


@pytest.mark.slow
def test_a_convex_model_has_its_convergence_checked(verify):
    report = verify(nn.Linear(3, 1))
    assert {result.verdict for result in report.results} == {"pass"}, str(report)


@pytest.mark.slow
@pytest.mark.parametrize(
    "noise", [cv.UniformNoise(half_width=[0.3] * 16), cv.GaussianNoise(sd=np.full((200, 16), 0.2))]
)
def test_a_convolution_on_images_passes_under_other_noises(noise):
    images = torch.randn(200, 1, 4, 4)
    model = nn.Sequential(nn.Conv2d(1, 2, 3), Apply(torch.sin), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(2, 1))
    problem = cv.Problem.from_torch(model, nn.MSELoss(), images, images.mean(dim=(2, 3)), noise=noise)
    report = cv.verify(problem, checks=[*EXACT, "identity"], effort="quick")
    assert report.verdict == "pass", str(report)


def test_the_trained_module_is_found_inside_a_wrapper_unless_there_are_two(regression):
    z, y, noise = regression
    model, trained = cv.Problem.from_torch(network(), functional.mse_loss, z, y, noise=noise).model, network()
    wrapped = nn.ModuleDict({"outer": torch.optim.swa_utils.AveragedModel(trained)})
    np.testing.assert_array_equal(model.weights_of(wrapped)[0], trained[0].weight.detach())
    with pytest.raises(TypeError, match="2 modules"):
        model.weights_of(nn.ModuleList([trained, network()]))
