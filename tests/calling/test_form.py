import numpy as np
import pytest

from ccsgd_verify import scores
from ccsgd_verify.calling.form import adapt
from ccsgd_verify.method.adapter import Form, Score, ScoreError


def row(theta, z, y):
    return (z @ theta - y) * z


def batch(theta, z, y):
    return (z @ theta - y)[:, None] * z


# Each with its form, and its meaning for one row.
CASES = {
    "a row, silently wrong at n = d": (row, Form.ROW, row),
    "a row whose sum swallows a batch": (lambda t, z, y: np.sum(t * z) * z, Form.ROW, None),
    "a row with a small sum": (lambda t, z, y: z - t + 1e-7 * np.sum(z), Form.ROW, None),
    "a row that reads z[0]": (lambda t, z, y: z[0] * z - t, Form.ROW, None),
    "a row that reads z[1]": (lambda t, z, y: z[1] * z - t, Form.ROW, None),
    "a row as a list": (lambda t, z, y: list(row(t, z, y)), Form.ROW, row),
    "a batch": (batch, Form.BATCH, row),
    "a batch that reads theta[0]": (lambda t, z, y: t[0] * z, Form.BATCH, None),
    "a batch with a small penalty": (lambda t, z, y: z - t + 1e-7 * np.sum(t), Form.BATCH, None),
    "broadcasting": (scores.least_squares, Form.BROADCAST, row),
}


def inputs(dim, n):
    rng = np.random.default_rng(0)
    return rng.normal(size=dim), rng.normal(size=(n, dim)), rng.normal(size=n)


@pytest.mark.parametrize(("function", "form", "meaning"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("dim", [2, 5])
@pytest.mark.parametrize("tried_on", ["d rows", "one row", "zeros"])
def test_the_form_is_found_and_is_right_at_n_equal_d(function, form, meaning, dim, tried_on):
    theta, z, y = inputs(dim, dim)
    trial = {"d rows": (z, y), "one row": (z[:1], y[:1]), "zeros": (0 * z, 0 * y)}[tried_on]
    score = adapt(function, 0 * theta, *trial)
    assert score.form is form
    thetas, q = np.outer(np.arange(1, dim + 1), theta), z + 1j * z[::-1]
    expected = [[(meaning or function)(t, *pair) for pair in zip(q, y, strict=True)] for t in thetas]
    stacked = thetas, np.array([q] * dim), np.array([y] * dim)
    np.testing.assert_allclose(score.unreduced(*stacked), expected, atol=1e-12)
    np.testing.assert_allclose(score.each(*stacked), np.real(expected), atol=1e-12)


def test_single_precision_keeps_the_batch_form():
    def single(theta, z, y):
        return batch(theta.astype("f4"), z.astype("f4"), y.astype("f4")).astype(float)

    assert adapt(single, *inputs(40, 9)).form is Form.BATCH


@pytest.mark.parametrize("function", [lambda t, z: t[0] * z[0] * z[1], lambda t, z: t[0] * z[:, 0] * z[:, 1]])
def test_one_parameter_needs_no_axis(function):
    z = np.array([[1.0, 2], [3, 4], [5, 6]])
    score = adapt(function, np.ones(1), z, None)
    values = score.each(np.array([[1.0], [2]]), np.array([z, z]), None)
    np.testing.assert_array_equal(values, [[[2], [12], [30]], [[4], [24], [60]]])


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda t, z, y: z.T @ (z @ t - y) / len(z), "no mean or sum over the batch"),
        (lambda t, z, y: batch(t, z - z.mean(axis=0), y), "coupled"),
        (lambda t, z, y: t - z + z.mean(axis=0), "coupled"),
        (lambda t, z, y: batch(t, z, y) / len(z), "coupled"),
        (lambda t, z, y: z * np.random.default_rng().random(z.shape), "not deterministic"),
        (lambda t, z: z, r"TypeError.*\(theta, z\) or score\(theta, z, y\)"),
        (lambda t, z, y: None, "not an array of numbers"),
    ],
)
def test_an_unusable_score_is_told_why(function, complaint):
    with pytest.raises(ScoreError, match=complaint):
        adapt(function, *inputs(2, 20))


def test_a_score_may_overwrite_its_arguments_and_reuse_its_buffer():
    buffer = np.empty(2)

    def untidy(theta, z, y):
        buffer[:] = row(theta, z, y)
        theta[:] = z[:] = 0
        return buffer

    given = inputs(2, 7)
    np.testing.assert_allclose(adapt(untidy, *given)(*given), batch(*inputs(2, 7)))
    np.testing.assert_equal(given, inputs(2, 7))


def test_a_whole_first_answer_does_not_round_the_others():
    score = Score(lambda theta, z: [0] if z[0] < 0 else z, Form.ROW, 1)
    np.testing.assert_array_equal(score(np.zeros(1), np.array([[-1], [0.5]])), [[0], [0.5]])
