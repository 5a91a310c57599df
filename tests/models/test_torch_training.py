"""Audits of PyTorch loops: sound ones in several styles pass, and each mistake is named."""

import copy
import io
import sys
import types

import numpy as np
import pytest

import ccsgd_verify as cv

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.nn.functional import mse_loss  # noqa: E402

from ccsgd_verify.torch import corrected_loss  # noqa: E402

SD = torch.tensor([0.3, 0.2, 0.0])


class Line(nn.Module):
    """Takes complex input by itself, so that a loop can be written by hand."""

    def __init__(self):
        super().__init__()
        self.slopes, self.intercept = nn.Parameter(torch.full((3,), 0.1)), nn.Parameter(torch.zeros(1))
        self.register_buffer("origin", torch.zeros(3))

    def forward(self, x):
        return ((x - self.origin) * self.slopes).sum(dim=-1) + self.intercept


def by_hand(
    draw=lambda w, step: torch.randn_like(w),
    loss=lambda output, y: ((output - y) ** 2).real.mean(),
    prepare=lambda model, w, y: (w, y, SD),
    clears=True,
):
    def train(model, w, y, seed):
        w, y, sd = prepare(model, torch.tensor(w).float(), torch.tensor(y).float())
        optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
        batches = torch.cat([torch.randperm(len(w)) for _ in range(8)]).split(64)
        for step, rows in enumerate(batches):
            optimiser.zero_grad() if clears else None
            loss(model(w[rows] + 1j * sd * draw(w[rows], step)), y[rows]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 10)
            optimiser.step()
        model(w)  # to log the loss, on real rows
        return model

    return train


def standardised(model, w, y):
    return (w - w.mean(0)) / w.std(0), (y - y.mean()) / y.std(), SD / w.std(0)


def standardised_after_a_split(model, w, y):
    kept = torch.randperm(len(w))[:700]
    return standardised(model, w[kept], y[kept])


def centred_in_a_buffer(model, w, y):
    model.origin.copy_(w.mean(0))
    return w, y, SD


def two_draws(w, step):
    return torch.randn(2, *w.shape)


def real_output(output, y):
    return ((output.real - y) ** 2).mean()


def made_complex(model, w, y):
    model.slopes.data = model.slopes.data + 0j
    return w, y, SD


def with_corrected_loss(model, w, y, seed):
    model, noise = copy.deepcopy(model), cv.GaussianNoise(sd=SD)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.7)
    for step, rows in enumerate(np.split(np.random.default_rng(seed).integers(len(w), size=9600), 150)):
        penalty = 1e-3 * model.slopes.square().sum()
        (corrected_loss(model, nn.MSELoss(), w[rows], y[rows], noise=noise, m=2) + penalty).backward()
        if step % 2:  # gradients are summed over two batches
            optimiser.step()
            optimiser.zero_grad()
    return model


@pytest.fixture
def audit(regression):
    z, y, noise = regression
    problem = cv.Problem.from_torch(Line(), mse_loss, z, y, noise=noise)
    return lambda train, checks=None: cv.verify(cv.Training(train, problem), checks=checks, effort="quick")


@pytest.mark.slow
@pytest.mark.parametrize(
    "train",
    [
        by_hand(),
        by_hand(two_draws, prepare=standardised),
        by_hand(prepare=standardised_after_a_split),
        with_corrected_loss,
    ],
)
def test_a_sound_loop_passes(audit, train):
    state = torch.get_rng_state()
    report = audit(train)
    assert [result.verdict for result in report.results] == ["pass"] * 3, str(report)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("train", "check", "words"),
    [
        (by_hand(draw=lambda w, _: torch.randn_like(w + 0j)), "sampler", "of its due variance"),
        (by_hand(draw=lambda w, _: torch.randn_like(w + 0j).imag), "sampler", "half the variance"),
        (by_hand(draw=lambda w, _: torch.randn(w.shape, generator=torch.Generator())), "sampler", "reused"),
        (by_hand(draw=lambda w, _: torch.randn(3).expand_as(w)), "sampler", "repeat"),
        (by_hand(draw=lambda w, _: (torch.rand_like(w) - 0.5) * 12**0.5), "sampler", "departure"),
        (by_hand(prepare=lambda *data: (*standardised(*data)[:2], SD)), "sampler", "not rescaled"),
        (by_hand(prepare=lambda _, w, y: (w, y, 0.3)), "sampler", "error-free column"),
        (by_hand(loss=real_output), "wiring", ".real of the output"),
        (by_hand(two_draws, real_output), "wiring", ".real of the output"),
        (by_hand(loss=lambda output, y: (output - y).abs().square().mean()), "wiring", "that of abs"),
        (by_hand(loss=lambda output, y: ((output - y) ** 2).abs().mean()), "wiring", "that of abs"),
        (by_hand(loss=lambda output, y: mse_loss(output.abs(), y)), "wiring", "that of abs"),
        (by_hand(prepare=made_complex), "wiring", "complex parameters"),
        (by_hand(clears=False), "wiring", "last step's gradient"),
        (lambda *arguments: by_hand()(*arguments).state_dict(), "wiring", "returned a"),
    ],
)
def test_a_mistake_is_named(audit, train, check, words):
    (result,) = (result for result in audit(train, check).results if result.check == check)
    assert result.verdict == "fail", result.message
    assert words in result.message


@pytest.mark.parametrize(
    ("prepare", "words"),
    [(lambda _, w, y: (w, y.flip(0), SD), "other responses"), (lambda _, w, y: (w.tanh(), y, SD), "not recognised")],
)
def test_what_is_only_unusual_is_put_into_words(audit, prepare, words):
    wiring = audit(by_hand(prepare=prepare), "wiring").results[0]
    assert wiring.verdict == "skipped"
    assert words in wiring.message


def saved_and_loaded(model, w, y, seed):
    torch.save(model, file := io.BytesIO())
    return by_hand()(torch.load(io.BytesIO(file.getvalue()), weights_only=False), w, y, seed)


def weighted(output, y):
    return (((output - y) ** 2).real * torch.rand(len(y))).sum()


@pytest.mark.parametrize(
    "train",
    [
        saved_and_loaded,
        lambda model, *data: by_hand()(torch.compile(model, backend="eager"), *data),
        by_hand(loss=weighted),
        by_hand(loss=weighted, prepare=standardised_after_a_split),
    ],
)
def test_a_loop_may_save_compile_and_weight(audit, train, monkeypatch):
    monkeypatch.setitem(sys.modules, __name__, types.SimpleNamespace(Line=Line))  # so that pickle finds the class
    wiring = audit(train, "wiring").results[0]
    assert wiring.verdict == "pass", wiring.message
    assert "of each row's loss" in wiring.message


def test_a_loop_that_runs_only_unwatched_does_not_fail(audit):
    def train(model, w, y, seed):
        assert type(model) is Line
        return model

    wiring = audit(train, "wiring").results[0]
    assert wiring.verdict == "inconclusive"
    assert "not while it is watched" in wiring.message


def test_a_dropped_imaginary_part_is_found_however_small_it_is_and_in_any_output(regression):
    class WithVariance(Line):
        def forward(self, x):
            return {"mean": super().forward(x), "scale": self.intercept}

    z, y, noise = regression
    problem = cv.Problem.from_torch(WithVariance(), lambda out, y: mse_loss(out["mean"], y), z, 500 + y, noise=noise)
    for loss, verdict in ((real_output, "fail"), (lambda output, y: ((output - y) ** 2).real.mean(), "pass")):
        train = by_hand(loss=lambda out, y, loss=loss: loss(out["mean"], y))
        assert cv.verify(cv.Training(train, problem), checks="wiring", effort="quick").verdict_of("wiring") == verdict


@pytest.mark.slow
def test_the_clean_loss_is_that_of_the_module_with_its_buffers(audit, regression):
    z, y, _ = regression
    least = np.linalg.lstsq(np.column_stack([z, np.ones(len(z))]), y)[1][0] / len(z)
    evidence = audit(by_hand(prepare=centred_in_a_buffer), "convergence").results[-1].evidence
    assert least <= evidence["clean loss, clean rows"] < least + 0.5  # without the buffer it is over 1 higher


def audit_of_a_slope(*, floor=None, plain_steps=0, converts=False):
    """Standardised steps for a slope of 1, which the noise halves."""
    rng, noise = np.random.default_rng(0), cv.GaussianNoise(sd=[1])
    z = rng.standard_normal((2000, 1))

    def train(model, w, y, seed):
        scale = w.std()
        w, y = torch.tensor(w / scale).float(), torch.tensor(y).float()
        optimiser = torch.optim.SGD(model.parameters(), lr=0.4)
        for step in range(8):
            optimiser.zero_grad()
            own = noise.scaled((step >= plain_steps) / scale)
            corrected_loss(model, mse_loss, w, y, noise=own, floor=floor, check_bias=False).backward()
            optimiser.step()
        model.weight.data /= scale if converts else 1
        return model

    line = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(line.weight)
    problem = cv.Problem.from_torch(line, mse_loss, z, z + rng.normal(0, 1, z.shape), noise=noise)
    return cv.verify(cv.Training(train, problem), checks="convergence", effort="quick").results[-1]


@pytest.mark.parametrize("converts", [False, True], ids=["as shown", "converted back"])
@pytest.mark.parametrize(("plain_steps", "verdict"), [(0, "pass"), (7, "fail")])
def test_an_idle_floor_excuses_no_late_start(converts, plain_steps, verdict):
    result = audit_of_a_slope(floor=0.0, plain_steps=plain_steps, converts=converts)
    assert result.verdict == verdict, result.message


def test_a_floor_excuses_the_bias_that_goes_with_it():
    result = audit_of_a_slope(floor=1.1)
    assert result.verdict == "pass", result.message
    assert "floor keeps some bias" in result.message
