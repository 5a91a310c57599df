"""``corrected_loss`` for PyTorch is the corrected score, and refuses a model that it would not correct."""

import tracemalloc

import numpy as np
import pytest
from scipy.stats import ks_2samp

import ccsgd_verify as cv

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.nn.functional import mse_loss, poisson_nll_loss  # noqa: E402

from ccsgd_verify.subjects.torch.arithmetic import ComplexArithmetic  # noqa: E402
from ccsgd_verify.torch import corrected_loss  # noqa: E402

NEVER = 1e-9  # the level of the tests of a law


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def inputs_of(model):
    seen = []
    model.register_forward_pre_hook(lambda _, args: seen.append(args[0].detach().numpy()))
    return seen


@pytest.mark.parametrize("m", [1, 3])
@pytest.mark.parametrize(
    ("loss", "score"), [(mse_loss, cv.scores.least_squares), (poisson_nll_loss, cv.scores.poisson)]
)
def test_the_gradient_is_the_corrected_score_on_the_same_draws(noise, m, loss, score, monkeypatch):
    rng, model = np.random.default_rng(1), nn.Linear(2, 1, bias=False)
    w, y, seen = rng.standard_normal((50, 2)), rng.poisson(2, 50) * 1.0, inputs_of(model)
    corrected_loss(model, loss, w, y, noise=noise, m=m).backward()

    v = seen[-1].imag.reshape(m, 50, 2).swapaxes(0, 1)
    monkeypatch.setattr(type(noise), "draw_v", lambda *_: v)
    theta = model.weight.detach().numpy()[0]
    expected = cv.corrected_score(lambda *a: score(*a), theta, w, y, noise=noise, m=m, check_bias=False, rng=0)
    factor = 2 if loss is mse_loss else 1
    assert model.weight.grad.dtype == torch.float32
    np.testing.assert_allclose(model.weight.grad[0], factor * expected.mean(axis=0), rtol=1e-4, atol=1e-5)


def test_v_has_the_conjugate_law(noise):
    model = nn.Linear(2, 1)
    seen = inputs_of(model)
    corrected_loss(model, mse_loss, torch.zeros(40_000, 2), torch.zeros(40_000), noise=noise, check_bias=False)
    drawn, reference = seen[-1].imag @ [1, 1], noise.conjugate(0, 40_000) @ [1, 1]
    assert ks_2samp(drawn, reference).pvalue > NEVER
    assert ks_2samp(drawn, 2**-0.5 * reference).pvalue < NEVER


def test_each_row_gets_its_own_noise():
    model, sd = nn.Linear(1, 1), np.array([[0.0], [1.0], [100.0]])
    seen = inputs_of(model)
    corrected_loss(model, mse_loss, np.ones((3, 1)), np.ones(3), noise=cv.GaussianNoise(sd=sd), m=4000)
    np.testing.assert_allclose(seen[-1].imag.reshape(4000, 3).std(axis=0), sd[:, 0], rtol=0.07)  # 6 standard errors


def test_independent_errors_that_differ_by_row_need_no_matrix_for_each_row():
    rows, dim = 8, 1000
    sd = np.outer(np.arange(1, rows + 1), np.arange(dim) % 3)
    model, noise = nn.Linear(dim, 1), cv.TwoPointNoise(size=sd)
    seen = inputs_of(model)
    tracemalloc.start()
    corrected_loss(model, mse_loss, np.ones((rows, dim)), np.ones(rows), noise=noise, check_bias=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6  # those matrices are 43 MB
    v = seen[-1].imag
    assert not v[sd == 0].any()
    units = (v[sd > 0] / sd[sd > 0]).reshape(rows, -1)
    assert ks_2samp(units.ravel(), cv.TwoPointNoise(size=[1]).conjugate(0, 40_000)[:, 0]).pvalue > NEVER
    assert len(np.unique(units, axis=1).T) == noise.rank


def test_linear_layers_of_every_kind_give_the_exact_mean():
    """For an affine model the corrected squared error at V = ±v is that at w, less the squared change along v."""
    model = nn.Sequential(
        nn.Conv2d(1, 2, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2d(2),
        nn.AvgPool2d(2),
        nn.ConvTranspose2d(2, 1, 2),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(4, 1),
    ).double()
    model(5 + torch.randn(8, 1, 4, 4).double())  # so that the stored statistics are not trivial
    w, y, seen = torch.randn(6, 1, 4, 4).double(), torch.randn(6, 1).double(), inputs_of(model.eval())
    loss = corrected_loss(model, nn.MSELoss(), w, y, noise=cv.GaussianNoise(sd=np.ones(16)))
    along_v = model(w + torch.tensor(seen[-1].imag)) - model(w)
    assert loss.item() == pytest.approx((mse_loss(model(w), y) - (along_v**2).mean()).item(), rel=1e-10)


@pytest.mark.parametrize("function", [torch.sin, torch.cos, torch.exp, torch.Tensor.sin])
def test_elementary_functions_and_two_derivatives_are_pytorchs_own(function):
    x = (3 * torch.randn(1000, dtype=torch.cdouble)).requires_grad_()

    def derivatives():
        value = function(x.conj())
        (first,) = torch.autograd.grad((value * value).real.sum(), x, retain_graph=True)
        (again,) = torch.autograd.grad((value * value).real.sum(), x, create_graph=True)
        return value, first, torch.autograd.grad(again.real.sum(), x)[0]

    with ComplexArithmetic():
        ours = derivatives()
    torch.testing.assert_close(ours, derivatives())


def test_a_generator_fixes_the_draws_and_the_check_leaves_the_global_state_alone(noise):
    model, w, y = nn.Linear(2, 1), torch.randn(8, 2), torch.randn(8, 1)
    state = torch.get_rng_state()
    first, same, other = (
        corrected_loss(model, mse_loss, w, y, noise=noise, generator=torch.Generator().manual_seed(seed))
        for seed in (1, 1, 2)
    )
    assert first == same != other
    assert torch.equal(state, torch.get_rng_state())


def test_it_stays_on_the_models_device(noise):
    model = nn.Linear(2, 1, device="meta")
    assert corrected_loss(model, mse_loss, np.ones((4, 2)), np.ones((4, 1)), noise=noise).device.type == "meta"


def test_a_table_goes_by_its_column_names():
    pandas, model = pytest.importorskip("pandas"), nn.Linear(2, 1)
    seen, table = inputs_of(model), pandas.DataFrame({"a": [1, 2], "b": [3.0, 4.0]})
    corrected_loss(model, mse_loss, table, table["a"], noise=cv.GaussianNoise(sd={"b": 1}))
    assert (seen[-1].imag != 0).tolist() == [[False, True]] * 2


@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize(
    ("layer", "words"),
    [
        (Apply(lambda x: x.real), "drops"),
        (Apply(lambda x: x.float()), r"drops.*x\.float\(\)"),
        (Apply(lambda x: x.abs()), r"x\.abs\(\)"),
        (Apply(lambda x: x * x.conj()), "conj"),
        (Apply(lambda x: torch.where(x.real > 0, x, 0)), "ReLU"),
        (Apply(lambda x: torch.tanh(8 * x)), "tanh"),
        (nn.ReLU(), r"layer 1 \(ReLU\)"),
        (nn.BatchNorm1d(8), "BatchNorm"),
    ],
)
def test_a_model_that_is_not_corrected_is_refused_by_name(layer, words):
    model, noise = nn.Sequential(nn.Linear(2, 8), layer, nn.Linear(8, 1)), cv.GaussianNoise(sd=[0.5, 0.5])
    for _ in range(2):  # a refusal is not forgotten
        with pytest.raises(ValueError, match=words):
            corrected_loss(model, mse_loss, torch.randn(64, 2), torch.randn(64, 1), noise=noise)


def test_poles_are_refused_once_the_weights_bring_them_into_reach():
    model = nn.Sequential(nn.Linear(1, 1), nn.Tanh(), nn.Linear(1, 1))
    w, y, noise = torch.randn(64, 1), torch.randn(64, 1), cv.GaussianNoise(sd=[0.5])

    def train(weight, steps, **options):
        nn.init.constant_(model[0].weight, weight)
        return [corrected_loss(model, mse_loss, w, y, noise=noise, **options) for _ in range(steps)]

    train(0.05, 1)
    train(4.0, 200, check_bias=False)
    with pytest.raises(ValueError, match="Tanh"):
        train(4.0, 200)


class Awkward(nn.Linear):
    """It keeps an activation, which deepcopy refuses, and returns a part that has no rows."""

    def forward(self, x):
        self.last = super().forward(x)
        return self.last[:, 0], self.bias.sum()


def test_stored_activations_shared_outputs_and_masks_do_not_upset_the_check():
    def masked(output, y):
        return ((output[0] - y)[y > 0] ** 2).mean() + output[1] ** 2

    model, w, y = Awkward(2, 1), torch.randn(16, 2), torch.linspace(-1, 1, 16)
    model(w)
    corrected_loss(model, masked, w, y, noise=cv.GaussianNoise(sd=[1, 1]), m=2).backward()
    assert model.weight.grad.isfinite().all()


def test_any_function_may_act_on_an_error_free_column_or_on_the_weights():
    model = nn.Sequential(Apply(lambda x: torch.stack([x[:, 0], torch.relu(x[:, 1])], 1)), nn.Linear(2, 1))
    loss = corrected_loss(model, mse_loss, torch.randn(8, 2), torch.randn(8), noise=cv.GaussianNoise(sd=[1, 0]))
    assert loss.isfinite()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": "net"}, "torch.nn.Module"),
        ({"model": nn.Linear(2, 1, dtype=torch.cfloat)}, "complex parameters"),
        ({"loss": nn.MSELoss}, r"nn\.MSELoss\(\)"),
        ({"w": torch.ones(4, 2) + 0j}, "must be real"),
        ({"w": torch.ones(4, 3)}, "3 columns"),
        ({"y": torch.ones(5)}, "4 rows"),
        ({"m": 0}, "m must be"),
        ({"noise": 0.5}, "noise law"),
    ],
)
def test_bad_arguments_are_named(change, words):
    good = {"model": nn.Linear(2, 1), "loss": mse_loss, "w": torch.ones(4, 2), "y": torch.ones(4)}
    with pytest.raises((TypeError, ValueError), match=words):
        corrected_loss(**{**good, "noise": cv.GaussianNoise(sd=[1, 1]), **change})


@pytest.mark.parametrize(("shift", "sign"), [(-1, 1), (1, -1)])
def test_a_floor_reflects_the_batchs_loss_and_its_gradient(shift, sign):
    model, w, y, noise = nn.Linear(2, 1), torch.randn(8, 2), torch.randn(8, 1), cv.GaussianNoise(sd=[1, 1])

    def with_gradient(floor):
        loss = corrected_loss(model, mse_loss, w, y, noise=noise, floor=floor, generator=torch.Generator())
        return loss.item(), torch.autograd.grad(loss, model.weight)[0]

    plain, gradient = with_gradient(None)
    value, reflected = with_gradient(plain + shift)
    assert value == pytest.approx(plain + shift + 1, abs=1e-5)
    assert torch.equal(reflected, sign * gradient)
