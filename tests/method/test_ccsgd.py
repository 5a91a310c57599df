import math
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv
from ccsgd_verify.method import data_pieces
from ccsgd_verify.method.adapter import Form, Score

NOISE = cv.GaussianNoise(sd=[0.3, 0, 0.2])


def run(w, y=None, score=cv.scores.least_squares, **options):
    defaults = {"noise": NOISE, "step_size": cv.PowerSchedule(0.5, 5), "engine": "numpy", "rng": 0}
    result = cv.ccsgd(score, np.zeros(3), w, y, **defaults | options)
    return np.array([result.theta, result.average])


def cut(data, *edges):
    return (tuple(part[start:stop] for part in data) for start, stop in pairwise([0, *edges, None]))


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(data_pieces, "PIECE_VALUES", 3 * 16)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 7, "m": 2, "radius": 0.1, "step_size": np.linspace(0.1, 0, 9)},
        {"batch_size": 25, "noise": cv.UniformNoise(half_width=np.linspace(0, 1, 180).reshape(60, 3))},
    ],
)
def test_neither_chunks_nor_pieces_change_the_result(data, engine, options, request):
    options = options | {"engine": engine}
    in_one_piece = run(*data, **options)
    request.getfixturevalue("small_pieces")
    whole = run(*data, **options)
    np.testing.assert_allclose(whole, in_one_piece, rtol=0, atol=1e-14)
    for edges in [(), (0, 1, 1, 16, 33), range(60)]:
        np.testing.assert_array_equal(run(cut(data, *edges), **options), whole)


def test_chunks_may_lack_a_response_and_hold_replicates(data):
    w, score = data[0].reshape(2, 30, 3), lambda theta, z: theta - z**2
    assert run(w, score=score).shape == (2, 2, 3)
    np.testing.assert_array_equal(run(iter([w[:, :7], w[:, 7:]]), score=score), run(w, score=score))


def test_a_reader_may_reuse_its_buffer(data):
    def reader():
        buffers = np.empty((10, 3)), np.empty(10)
        for buffers[0][:], buffers[1][:] in cut(data, *range(10, 60, 10)):
            yield buffers

    np.testing.assert_array_equal(run(reader()), run(*data))


def test_tables_name_the_noise_in_chunks_too(data):
    table = pd.DataFrame(data[0], columns=["a", "b", "c"]), pd.DataFrame(data[1])
    named = cv.GaussianNoise(sd={"a": 0.3, "c": 0.2})
    np.testing.assert_allclose(run(cut(table, 20), noise=named), run(*data), atol=1e-14)
    with pytest.raises(ValueError, match=r"Every chunk must have the columns \['a', 'b', 'c'\]"):
        run(iter([table, (table[0][["c", "b", "a"]], table[1])]), noise=named)


def test_a_response_may_have_columns(data):
    w, y = data

    def weighted(theta, z, y):
        return y[:, 1:] * cv.scores.least_squares(theta, z, y[:, 0])

    np.testing.assert_allclose(run(w, np.c_[y, np.ones(60)], weighted, m=2), run(w, y, m=2), atol=1e-14)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
def test_a_memory_map_of_any_float_is_an_array(data, engine, dtype, tmp_path):
    np.save(tmp_path / "w.npy", data[0].astype(dtype))
    w = np.load(tmp_path / "w.npy", mmap_mode="r")
    np.testing.assert_array_equal(run(w, data[1], engine=engine), run(w.tolist(), data[1], engine=engine))


@pytest.mark.parametrize("source", ["memory map", "iterator"])
def test_memory_does_not_grow_with_the_data(source, tmp_path):
    def peak(rows):
        table = np.memmap(tmp_path / str(rows), "f4", "w+", shape=(rows, 4))
        data = table[:, :3], table[:, 3]
        given = data if source == "memory map" else [cut(data, *range(0, rows, 10_000))]
        tracemalloc.start()
        run(*given, batch_size=2_000)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2_000_000) < 1.1 * peak(400_000)


@pytest.mark.usefixtures("small_pieces")
def test_steps_are_counted_across_pieces(data, engine):
    data[0][50] = 1e200
    with pytest.raises(cv.DivergenceError, match="step 51;"):
        run(*data, engine=engine)


def test_the_callers_arrays_are_left_alone(data, engine):
    theta0, before = np.zeros(3), [part.copy() for part in data]
    cv.ccsgd(cv.scores.poisson, theta0, *data, noise=NOISE, step_size=0.01, engine=engine, rng=0)
    np.testing.assert_equal([theta0, *data], [np.zeros(3), *before])


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        ({"step_size": np.ones(59)}, r"each of the 60 steps, got shape \(59,\)"),
        ({"step_size": np.ones(61)}, r"each of the 60 steps, got shape \(61,\)"),
        ({"step_size": np.ones(60), "batch_size": 7}, "each of the 9 steps"),
        ({"step_size": np.ones((60, 1))}, "each of the 60 steps"),
        ({"step_size": [1] * 59 + [-1]}, "step_size must not be negative"),
        ({"step_size": [1] * 59 + [np.nan]}, "step_size must be finite"),
        ({"step_size": lambda t: 1 / math.sqrt(t)}, "step_size must take an array"),
        ({"step_size": lambda t: t[:2]}, "step_size must be a number, a schedule"),
        ({"m": 0}, "m must be at least 1"),
        ({"batch_size": True}, "batch_size must be a whole number"),
        ({"radius": 0}, "radius must be positive"),
        ({"engine": "cuda"}, "engine must be one of auto, textbook, numpy, numba"),
        ({"noise": cv.GaussianNoise(sd=np.ones((61, 3)))}, "noise describes 61 rows"),
        ({"w": np.ones(60)}, "w must have shape"),
        ({"w": np.ones((0, 3)), "y": []}, "at least one row"),
        ({"w": [[1, 1, 1]] * 59 + [[1, 1, np.inf]]}, "w has missing or infinite"),
        ({"y": [1] * 59 + [np.nan]}, "y has missing or infinite values: 1 of 60"),
        ({"y": np.ones(61)}, r"y must have 60 rows.*shape \(60,\)"),
        ({"w": np.ones((2, 60, 3))}, r"y must have 60 rows.*shape \(2, 60\)"),
        ({"w": iter([np.ones((60, 3))])}, "y must be left out"),
        ({"w": iter([]), "y": None}, "empty or already used up"),
        ({"w": iter([(1, 2, 3)]), "y": None}, "tuple of length 3"),
    ],
)
def test_bad_input_is_refused_before_any_work(data, bad, complaint):
    never = Score(lambda *_: pytest.fail("The run began."), Form.BATCH, 3)
    with pytest.raises((TypeError, ValueError), match=complaint):
        run(**{"w": data[0], "y": data[1], "score": never} | bad)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"step_size": np.zeros(59)}, "each of the 60 steps"),
        ({"step_size": np.zeros(61)}, "each of the 60 steps"),
        ({"noise": cv.GaussianNoise(sd=np.ones((59, 3)))}, "59 rows, but the data have more"),
        ({"noise": cv.GaussianNoise(sd=np.ones((61, 3)))}, "61 rows, but the data have 60"),
    ],
)
def test_an_iterator_of_the_wrong_length_is_refused_once_that_is_known(data, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        run(cut(data, 30), **options)


@pytest.mark.usefixtures("small_pieces")
def test_a_late_bad_chunk_is_refused(data):
    w, y = data
    with pytest.raises(ValueError, match="w has missing or infinite"):
        run(iter([data, (w * np.nan, y)]))
    with pytest.raises(ValueError, match="got one with 3 columns and no y"):
        run(iter([data, w]))


@pytest.mark.parametrize("bad", [{"c": 0}, {"c": "1"}, {"offset": -1}, {"power": np.nan}])
def test_a_bad_schedule_is_named(bad):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(bad))} must"):
        cv.PowerSchedule(**{"c": 1} | bad)
