"""What a trace proves of a PyTorch model, and what ``corrected_loss`` then lets through."""

import numpy as np
import pytest

import ccsgd_verify as cv

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

from ccsgd_verify.torch import corrected_loss  # noqa: E402
from ccsgd_verify.validity import torch_guard  # noqa: E402
from ccsgd_verify.validity.trace.models import trace_model  # noqa: E402

NOISE = cv.GaussianNoise(sd=[0.4, 0.4, 0.4, 0])  # the last column has no error
RNG = np.random.default_rng(0)
Z, Y = RNG.standard_normal((200, 4)), RNG.poisson(2, (200, 1)) * 1.0
NEVER = 99


@pytest.fixture(autouse=True)
def seeded_weights():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def hidden(*steps):
    steps = [step if isinstance(step, nn.Module) else Apply(step) for step in steps]
    return nn.Sequential(nn.Linear(4, 4), *steps, nn.Linear(4, 1))


def first(step):
    return nn.Sequential(Apply(step), nn.Linear(4, 1))


def trace(model, loss=functional.mse_loss):
    problem = cv.Problem.from_torch(model, loss, Z, Y, noise=NOISE)
    return trace_model(problem.model, problem.theta0, Z, Y, NOISE.sd)


def correct(model, loss=functional.mse_loss, noise=NOISE):
    return corrected_loss(model, loss, Z, Y, noise=noise)


def into_a_buffer(h):
    out = torch.zeros_like(h)
    out[:, :2], out[:, 2:] = h[:, 2:] ** 2, h[:, :2]
    return out


def convolution():
    return nn.Sequential(nn.Unflatten(1, (1, 4)), nn.Conv1d(1, 2, 2), Apply(torch.cos), nn.AvgPool1d(3), nn.Flatten())


SOUND = {
    "linear": (lambda: nn.Linear(4, 1), 0),
    "squares": (lambda: hidden(torch.square, nn.Linear(4, 4), lambda h: h * h), 0),
    "buffer": (lambda: hidden(into_a_buffer), 0),
    "frozen normalisation": (lambda: hidden(nn.BatchNorm1d(4).eval()), 0),
    "relu of the exact column": (lambda: first(lambda x: torch.cat([x[:, :3], x[:, 3:].relu()], 1)), 0),
    "sine": (lambda: hidden(torch.sin), 1),
    "snake with dropout": (lambda: hidden(lambda h: h + torch.sin(h) ** 2, nn.Dropout(0.2)), 1),
    "convolution": (lambda: nn.Sequential(convolution(), nn.Linear(2, 1)), 1),
    "bells": (lambda: hidden(lambda h: torch.exp(-(h**2))), 2),
    "two layers of sines": (lambda: hidden(torch.sin, nn.Linear(4, 4), torch.sin), np.inf),
}


@pytest.mark.parametrize(("make", "order"), SOUND.values(), ids=SOUND)
def test_an_entire_network_is_proved_with_its_order(make, order):
    found = trace(make())
    assert (found.suspects, found.order) == ((), order)


class SquareByHand(torch.autograd.Function):
    """Right on real numbers. On complex ones PyTorch wants the conjugate of the derivative."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return 2 * ctx.saved_tensors[0] * gradient


def through_a_view(h):
    out = h.clone()
    out[:, 0].copy_(h[:, 0].abs())
    return out


def conjugate_view(h):
    buffer = torch.zeros_like(h)
    view = buffer.conj()
    buffer.copy_(h)
    return view * h


def imaginary_part_cleared(h):
    out = h.clone()
    if out.is_complex():
        out.imag.zero_()
    return out


COMPILED = torch.jit.CompilationUnit("def step(h):\n    return h * h.conj()\n")

UNSOUND = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "normalisation": lambda: nn.LayerNorm(4),
    "normalisation by the batch": lambda: nn.BatchNorm1d(4),
    "conjugate": lambda: lambda h: h * h.conj(),
    "reflected quotient": lambda: lambda h: 1 / (NEVER + h),
    "a choice that no row makes": lambda: lambda h: torch.where(h.real > NEVER, 0, h),
    "a branch that no row takes": lambda: lambda h: h.abs() if h.real.max() > NEVER else h,
    "by way of NumPy": lambda: lambda h: h + torch.tensor(np.abs(h.detach().numpy())),
    "a quotient that is rounded": lambda: lambda h: torch.div(h.real, 2, rounding_mode="floor") + 0j,
    "after requires_grad_": lambda: lambda h: torch.tanh(h.requires_grad_()),
    "a product in a list": lambda: lambda h: torch.einsum("nj,nj->nj", [h.conj(), h]),
    "a conjugate view of a later write": lambda: conjugate_view,
    "through a view": lambda: through_a_view,
    "imaginary part cleared": lambda: imaginary_part_cleared,
    "its own backward pass": lambda: SquareByHand.apply,
    "compiled": lambda: lambda h: COMPILED.step(h),
}


@pytest.mark.parametrize("make", UNSOUND.values(), ids=UNSOUND)
def test_no_other_network_is_proved(make):
    linear_in_the_output = lambda output, y: (output * y).mean()  # noqa: E731  (so that a real part is no fault)
    assert trace(hidden(torch.real), linear_in_the_output).is_entire
    assert not trace(hidden(make()), linear_in_the_output).is_entire


def test_noisy_weights_in_a_loss_are_not_proved():
    assert not trace(nn.Linear(4, 1), lambda output, y: functional.mse_loss(output, y, weight=output.exp())).is_entire


def test_noise_that_a_model_adds_itself_keeps_its_variance():
    model = first(lambda x: 2 * torch.randn_like(x) + 0 * x)
    expected = 4 * model[1].weight.square().sum() + model[1].bias.square()
    loss = corrected_loss(model, functional.mse_loss, Z, 0 * Y, noise=NOISE, m=100)
    assert loss.item() == pytest.approx(expected.item(), rel=0.06)  # six standard errors


def test_a_branch_on_the_type_is_refused():
    with pytest.raises(ValueError, match="typed as complex"):
        correct(hidden(lambda h: h if h.is_complex() else h.relu()))


def test_a_proved_network_is_examined_once_however_its_weights_and_noise_grow(monkeypatch):
    examined, examine = [], torch_guard.examine_model
    monkeypatch.setattr(torch_guard, "examine_model", lambda *args: examined.append(1) or examine(*args))
    model = hidden(torch.sin)
    for step in range(1, 150):
        model[0].weight.data *= 1.01
        correct(model, noise=NOISE.scaled(step / 50))
    assert len(examined) == 1


def test_verify_says_that_it_is_proved():
    problem = cv.Problem.from_torch(hidden(torch.sin), functional.mse_loss, Z, Y, noise=NOISE)
    results = cv.verify(problem, checks=["holomorphy", "growth"], effort="quick").results
    assert [(result.verdict, result.proved, "proved" in result.scope) for result in results] == [
        ("pass", True, True)
    ] * 2


@pytest.mark.parametrize(
    "loss",
    [
        lambda output, y: (output - y).var(),
        lambda output, y: ((output - y).abs() ** 2).mean() / y.var(),
        lambda output, y: torch.linalg.norm(output - y) ** 2 / y.std(),
    ],
    ids=["variance", "absolute over a variance", "norm over an sd"],
)
@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_a_conjugate_in_a_loss_of_the_whole_batch_is_refused(loss):
    with pytest.raises(ValueError, match="conjugates"):
        correct(nn.Linear(4, 1), loss)


def test_an_entire_loss_of_the_whole_batch_is_not():
    assert correct(nn.Linear(4, 1), lambda output, y: ((output - y) ** 2).mean() / y.var()).isfinite()


def test_a_backward_pass_without_the_conjugate_is_refused():
    with pytest.raises(ValueError, match="backward"):
        correct(hidden(SquareByHand.apply))


def test_todays_noise_is_checked():
    model = hidden(nn.Tanh())
    correct(model, noise=NOISE.scaled(0.02))
    with pytest.raises(ValueError, match="Tanh"):
        correct(model, noise=NOISE.scaled(10))


def test_todays_code_is_checked():
    model = hidden(torch.sin)
    correct(model)
    model[1].function = lambda h: h * h.conj()
    with pytest.raises(ValueError, match="conj"):
        correct(model)


def test_dropout_is_checked_at_the_scale_of_training():
    """A kept unit is ten times as large as at evaluation, and the bell after it then has no mean."""
    model = nn.Sequential(nn.Dropout(0.9), Apply(lambda x: torch.exp(-((x / 3) ** 2))), nn.Linear(4, 1))
    assert correct(model.eval()).isfinite()
    with pytest.raises(ValueError, match="no mean"):
        correct(model.train())
