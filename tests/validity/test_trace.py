"""A trace proves the scores that are entire, with their order of growth, and never one that is not."""

import math
import pickle
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import ccsgd_verify as cv
from ccsgd_verify.method.adapter import Form, Score
from ccsgd_verify.subjects.builtin import BUILT_IN
from ccsgd_verify.validity.trace.numpy import trace_score

RNG = np.random.default_rng(0)
THETA, Z, Y = np.array([0.8, -0.5]), RNG.standard_normal((7, 2)), RNG.integers(2, size=7) * 1.0
SD = np.array([0.3, 0])  # the second column has no error
NEVER = 99  # a response that no traced row has


def trace(function, form=Form.BATCH, sizes=(7,)):
    return trace_score(Score(function, form, 2), THETA, Z, Y, SD, sizes)


def linear(t, z, y):
    return (z @ t - y)[:, None] * z


def into_a_buffer(t, z, y):
    g = np.empty((len(z), 2), dtype=z.dtype)
    for j in range(2):
        g[:, j] = (np.exp(z @ t) - y) * z[:, j]
    return g


def into_a_real_buffer_at_the_end(t, z, y):
    g = np.zeros(z.shape)
    g[:] = linear(t, z, y)
    return g


def with_a_norm_that_is_not_used(t, z, y):
    np.linalg.norm(z)
    return linear(t, z, y)


def in_place(t, z, y):
    z -= 0.5
    r = z @ t
    r *= r
    return r[:, None] * z


SOUND = {
    "least squares": (linear, 0),
    "converted": (lambda t, z, y: np.asarray(linear(np.array(t), np.asarray(z, complex), y)), 0),
    "powers": (lambda t, z, y: z[:, :1] ** np.arange(1, 3) * t, 0),
    "polyval": (lambda t, z, y: np.c_[np.polyval(t, z[:, 0]), np.ones(len(z))], 0),
    "legendre": (lambda t, z, y: np.polynomial.legendre.legvander(z[:, 0], 1) * t, 0),
    "einsum": (lambda t, z, y: np.einsum("n,nj->nj", np.einsum("nj,j->n", z, t) - y, z), 0),
    "weighted by a solve": (lambda t, z, y: np.linalg.solve(np.diag(1 + t**2), z.T).T, 0),
    "vecdot, with z second": (lambda t, z, y: (np.vecdot(t, z) - y)[:, None] * z, 0),
    "lasso": (lambda t, z, y: linear(t, z, y) + np.sign(t), 0),
    "anything of y and the exact column": (lambda t, z, y: z * np.maximum(np.abs(z[:, 1]), np.log1p(y))[:, None], 0),
    "after stacking": (lambda t, z, y: np.abs(np.column_stack([z[:, 0] ** 2, z[:, 1]])[:, 1:]) * z, 0),
    "a choice by y": (lambda t, z, y: np.where(y[:, None] == 1, z**2, z) - t, 0),
    "an effect for each level": (lambda t, z, y: t[y.astype(int), None] * z, 0),
    "real at the end": (lambda t, z, y: 2 * (z**2).real - t, 0),
    "real buffer": (into_a_real_buffer_at_the_end, 0),
    "unused norm": (with_a_norm_that_is_not_used, 0),
    "in place": (in_place, 0),
    "poisson": (into_a_buffer, 1),
    "gamma": (lambda t, z, y: (1 - y / np.exp(z @ t))[:, None] * z, 1),
    "a power of a constant": (lambda t, z, y: 10**z - t, 1),
    "sine": (lambda t, z, y: ((np.sin(z @ t) - y) * np.cos(z @ t))[:, None] * z, 1),
    "characteristic function": (lambda t, z, y: (np.exp(1j * z) * np.conj(np.exp(1j * t))).real, 1),
    "bell": (lambda t, z, y: t - np.exp(-(z**2)), 2),
    "probit mean": (lambda t, z, y: (special.ndtr(z @ t) - y)[:, None] * z, 2),
    "two layers": (lambda t, z, y: np.sin(t * np.sin(z)), np.inf),
}


@pytest.mark.parametrize(("function", "order"), SOUND.values(), ids=SOUND)
def test_an_entire_score_is_proved_with_its_order(function, order):
    found = trace(function)
    assert (found.suspects, found.order) == ((), order)


def test_a_score_for_one_row_is_proved():
    def score(t, z, y):
        slope, shift = t
        residual = slope * z[0] + shift
        residual -= y
        return np.array([residual * z[0], residual])

    assert trace(score, Form.ROW).is_entire
    assert not trace(lambda t, z, y: score(t, [abs(z[0])], y), Form.ROW).is_entire


def through_a_view(t, z, y):
    g = np.zeros(z.shape, complex)
    g[:, 1][:] = np.abs(z[:, 0])
    return g


def real_view_of_a_later_write(t, z, y):
    g = np.zeros(z.shape, complex)
    real = g.real
    g[:] = z
    return real * z


def imaginary_part_cleared(t, z, y):
    z.imag[:] = 0
    return z**2


def conjugated_in_place(t, z, y):
    other = z.copy()
    np.conj(other, out=other)
    return other * z


def clipped_in_place(t, z, y):
    np.clip(z, -NEVER, NEVER, z)
    return z


def sorted_in_place(t, z, y):
    z.sort()
    return z


def masked_on_no_traced_row(t, z, y):
    g = z**2
    g[y == NEVER] = np.abs(z[y == NEVER])
    return g


def loop_over_no_traced_row(t, z, y):
    g = z**2
    for row in np.flatnonzero(y == NEVER):
        g[row] = np.abs(z[row])
    return g


def count_of_no_traced_row(t, z, y):
    return np.abs(z) if len(z[y == NEVER]) else z


def into_a_plain_buffer(t, z, y, buffer=np.zeros((7, 2))):  # noqa: B008
    buffer[:] = z.real
    return buffer**2


def into_a_plain_output(t, z, y, buffer=np.zeros((7, 2), complex)):  # noqa: B008
    np.multiply(z, 2, out=buffer)
    return np.abs(buffer)


def in_another_thread(t, z, y):
    found = []
    thread = threading.Thread(target=lambda: found.append(np.abs(z)))
    thread.start()
    thread.join()
    return found[0]


UNSOUND = {
    **{
        function.__name__: function
        for function in (
            through_a_view,
            real_view_of_a_later_write,
            imaginary_part_cleared,
            conjugated_in_place,
            clipped_in_place,
            sorted_in_place,
            masked_on_no_traced_row,
            loop_over_no_traced_row,
            count_of_no_traced_row,
            into_a_plain_buffer,
            into_a_plain_output,
            in_another_thread,
        )
    },
    "real part": lambda t, z, y: linear(t, z.real, y),
    "cast": lambda t, z, y: linear(t, np.asarray(z, dtype=float), y),
    "real times whole": lambda t, z, y: z.real * z,
    "a real product": lambda t, z, y: np.multiply(z, z, dtype=float, casting="unsafe"),
    "whole numbers": lambda t, z, y: z.astype(int) - t,
    "vecdot": lambda t, z, y: (np.vecdot(z, t) - y)[:, None] * z,
    "vdot of a list": lambda t, z, y: np.vdot([t[0], z[0, 0]], z[0]) * np.ones((7, 2)),
    "solve of a list": lambda t, z, y: np.linalg.solve([[1, z[0, 0]], [z[0, 0], 1]], t) * np.ones((7, 2)),
    "viewed as real": lambda t, z, y: z.copy().view(float)[:, :2] ** 2,
    "a choice on no traced row": lambda t, z, y: np.where(y[:, None] == NEVER, np.abs(z), z),
    "a choice by z": lambda t, z, y: np.where(z, z, 1),
    "a choice by the imaginary part": lambda t, z, y: np.where(np.iscomplex(z), z, 0),
    "a branch on θ": lambda t, z, y: np.abs(z) if t[0] > NEVER else z,
    "a branch on a number from θ": lambda t, z, y: np.abs(z) if math.exp(t[0]) > NEVER else z,
    "a branch on the type": lambda t, z, y: np.abs(z) if type(z) is np.ndarray else z,
    "a branch on isinstance": lambda t, z, y: (
        np.where(y[:, None] == NEVER, z.real, z) ** 2 if isinstance(z, np.ndarray) else z**2
    ),
    "a distant clip": lambda t, z, y: np.exp(np.clip(z, -NEVER, NEVER)),
    "padded with the largest": lambda t, z, y: np.pad(z[:, :1], ((0, 0), (0, 1)), "maximum"),
    "logistic": lambda t, z, y: z / (1 + np.exp(-z)),
    "reciprocal": lambda t, z, y: z**-1,
    "one over a sine": lambda t, z, y: 1 / np.sin(z),
    "a root": lambda t, z, y: z**0.5,
    "a root of an exponential": lambda t, z, y: np.exp(z) ** 0.5,
    "a power by y": lambda t, z, y: z ** y[:, None],
    "a noisy column after a product": lambda t, z, y: np.abs((z @ np.ones((2, 2)))[:, 1:]) * t,
    "a noisy column after a flip": lambda t, z, y: np.abs(z[:, ::-1][:, 1:]) * t,
    "math": lambda t, z, y: np.array([[math.exp(row[0])] * 2 for row in z]),
    "vectorize": lambda t, z, y: np.vectorize(abs)(z),
    "a dummy by conversion": lambda t, z, y: np.array(z.real > 0, dtype=int) * t,
    "bins by conversion": lambda t, z, y: np.asarray(z.real, dtype=int) * t,
    "a ufunc with a mask": lambda t, z, y: np.square(z, out=np.zeros_like(z), where=z.real > 0),
    "what a mask leaves": lambda t, z, y: np.multiply(z, 2, out=np.tanh(z), where=y[:, None] > 0),
    "a pickled copy": lambda t, z, y: np.abs(pickle.loads(pickle.dumps(z))),
    "lists": lambda t, z, y: np.abs(z.tolist()),
}


@pytest.mark.parametrize("function", UNSOUND.values(), ids=UNSOUND)
@pytest.mark.filterwarnings("ignore")
def test_no_other_score_is_proved(function):
    assert np.shape(function(THETA, Z + 1j * SD, Y)) == Z.shape  # so that it does not merely raise
    assert not trace(function).is_entire


def test_a_users_own_ufunc_is_not_taken_for_its_namesake():
    def mean(index):
        return 1 / (1 + np.exp(-index))

    ufunc = pytest.importorskip("numba").vectorize(["complex128(complex128)"])(mean)
    assert not trace(lambda t, z, y: ufunc(z)).is_entire


def test_what_a_score_logs_while_it_is_traced_can_be_rounded_and_stored():
    log = []
    assert trace(lambda t, z, y: log.append(y.mean()) or z).is_entire
    assert [round(value, 2) for value in log] == [round(Y.mean(), 2)] * len(log)
    assert pickle.loads(pickle.dumps(log)) == [Y.mean()] * len(log)


def test_the_suspect_is_named_with_its_line():
    (suspect,) = trace(UNSOUND["real part"]).suspects
    assert (suspect.location.file, suspect.location.expression) == ("test_trace.py", "z.real")


def test_each_size_that_will_run_is_traced():
    def score(t, z, y):
        return np.abs(z) if len(z) == 1 else z

    assert trace(score).is_entire
    assert not trace(score, sizes=(1, 7)).is_entire


UNARY = [np.exp, np.sin, np.square, np.negative, np.real, np.conj, np.abs, np.reciprocal, np.sqrt, np.fliplr, np.cumsum]
BINARY = [np.add, np.multiply, np.divide, np.maximum, np.power, lambda a, b: np.column_stack([a[:, 1], b[:, 0]])]
LEAVES = st.sampled_from([lambda z: z, lambda z: z[:, [1, 1]], lambda z: np.full((len(z), 2), 2.0)])


def _applied(function, *operands):
    options = {"axis": 1} if function is np.cumsum else {}
    return lambda z: function(*(operand(z) for operand in operands), **options)


def _larger(smaller):
    unary = st.builds(_applied, st.sampled_from(UNARY), smaller)
    return unary | st.builds(_applied, st.sampled_from(BINARY), smaller, smaller)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.recursive(LEAVES, _larger, max_leaves=4))
def test_whatever_is_proved_has_the_mean_value_property(expression):
    if trace(lambda t, z, y: expression(z)).is_entire:
        centre, turns = np.array([[0.2, 0.7]]), np.exp(2j * np.pi * np.arange(2048) / 2048)
        with np.errstate(all="ignore"):
            values = np.real(expression(centre + np.outer(turns, [0.6, 0])))
            gap = np.abs(values.mean(axis=0) - np.real(expression(centre + 0j)))
        size = np.abs(values).max(axis=0)
        assert not ((gap > 1e-9 * size) & (size < 1e30)).any()


def test_numpy_is_left_as_it_was_and_other_threads_never_see_a_stand_in():
    asarray, seen = np.asarray, []

    def score(t, z, y):
        thread = threading.Thread(target=lambda: seen.append(np.asarray))
        thread.start()
        thread.join()
        return np.asarray(z)

    assert trace(score).is_entire
    assert set(seen) == {asarray} == {np.asarray}
    assert type(np) is type(math)


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_built_in_problems_are_proved_and_say_so(name):
    report = cv.verify(BUILT_IN[name](), checks=["holomorphy", "growth"], effort="quick")
    for result in report.results:
        assert result.proved is (name != "logistic")
        assert name == "logistic" or ("proved" in result.scope and "searched" not in result.scope)


def test_a_suspect_that_is_not_met_limits_the_scope():
    def score(t, z, y):
        return (np.exp(np.clip(z @ t, -30, 30)) - y)[:, None] * z

    problem = cv.Problem(score, dim=2, optimum=THETA, noise=cv.GaussianNoise(sd=SD))
    (result,) = cv.verify(problem, checks="holomorphy", effort="quick").results
    assert (result.verdict, result.proved) == ("pass", False)
    assert "searched" in result.scope
    assert "np.clip(z @ t, -30, 30)" in result.message


def test_the_built_in_scores_are_proved():
    scores = cv.scores.least_squares, cv.scores.poisson, cv.scores.exponential_loss
    assert [trace(score, Form.BROADCAST).settles(cv.GaussianNoise(sd=SD)) for score in scores] == [True] * 3
