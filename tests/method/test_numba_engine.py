"""Each score that compiles costs seconds, so each test's score covers several features."""

import os
import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.method.adapter import Form, Score, ScoreError
from ccsgd_verify.method.engines import choice as engines
from ccsgd_verify.subjects.builtin import BUILT_IN

numba = pytest.importorskip("numba")

from ccsgd_verify.method.engines.numba import adapter as numba_adapter  # noqa: E402
from ccsgd_verify.method.engines.numba import engine as numba_engine  # noqa: E402
from ccsgd_verify.method.engines.numba.kernels import cached_on_disk  # noqa: E402
from ccsgd_verify.method.engines.numba.scores import JittedScore  # noqa: E402

pytestmark = pytest.mark.slow

RIDGE, LARGE = 0.5, 10**10
settings = ModuleType("settings")
settings.scale = 1.0


def run(score, w, y, engine, n_params=3, **options):
    defaults = {"noise": cv.GaussianNoise(sd=[0.3] * w.shape[-1]), "step_size": 0.02, "rng": 0}
    result = cv.ccsgd(score, np.zeros(n_params), w, y, engine=engine, **defaults | options)
    return np.array([result.theta, result.average])


def assert_engines_agree(score, w, y, **options):
    expected = run(score, w, y, "textbook", **options)
    np.testing.assert_allclose(run(score, w, y, "numba", **options), expected, rtol=0, atol=1e-12)


def penalty(theta):
    return RIDGE * theta[0]


def ridge(theta, z, y, *, weight=2.0):
    return (z @ theta - y) * z[0] * weight + penalty(theta)


def test_compiled_normals_are_numpys_far_into_the_tails_and_across_blocks(data):
    assert_engines_agree(cv.scores.least_squares, *data, m=5_000)


def test_a_row_score_is_compiled_once_and_again_when_a_global_changes(data, monkeypatch):
    w, y = data[0][:, :1], data[1]
    assert_engines_agree(ridge, w, y, n_params=1)
    misses = numba_adapter._kernel.cache_info().misses
    uniform = cv.UniformNoise(half_width=[1])
    assert_engines_agree(ridge, w.reshape(2, 30, 1), y.reshape(2, 30), n_params=1, m=2, batch_size=7, noise=uniform)
    assert numba_adapter._kernel.cache_info().misses == misses
    monkeypatch.setattr(sys.modules[__name__], "RIDGE", 3.0)
    assert_engines_agree(ridge, w, y, n_params=1)


def test_a_batch_score_with_columns_of_y_runs_and_may_overwrite_them(data):
    def weighted(theta, z, y):
        out = np.empty(z.shape, z.dtype)
        for i, index in enumerate(z @ theta):
            for j in range(z.shape[1]):
                out[i, j] = (index - y[i, 0]) * y[i, 1] * z[i, j]
        theta[0] = y[0, 0] = 9
        return out

    w, y = data
    assert_engines_agree(weighted, w, np.c_[y, np.linspace(0, 1, 60)], m=2, batch_size=7, radius=0.1)


def test_a_score_for_a_batch_may_multiply_by_a_real_matrix(data):
    mixing = np.triu(np.ones((3, 3)))

    def mixed(theta, z, y):
        features = z @ mixing
        return (features @ theta - y).reshape(-1, 1) * features

    assert_engines_agree(mixed, *data, m=2, batch_size=7)


def test_a_built_in_problem_without_a_response_runs():
    problem = BUILT_IN["moment_matching"]()
    assert_engines_agree(problem.score, *problem.draw(np.random.default_rng(0), 50))


def test_a_wrapped_built_in_score_and_mixed_products_compile():
    matrix, z, dot = np.arange(6.0).reshape(3, 2), np.arange(3) + 1j, np.dot

    def score(z):
        rows = z.reshape(1, 3)
        return cv.scores.least_squares(matrix[0], z @ matrix, 1.0)[0] + np.dot(rows, matrix)[0, 1] + others(z)

    def others(z):
        column = matrix[:, 0].copy()
        return z.dot(column) + dot(column, z) + column @ column + sum([z @ matrix[:, j] for j in range(2)])

    plain = JittedScore(score).function
    assert numba.njit(lambda z: plain(z))(z) == pytest.approx(score(z))


def test_a_score_is_new_if_anything_changes_that_numba_would_freeze(monkeypatch):
    def make(offsets, power=2):
        return lambda theta, z, k=power: [settings.scale * penalty(theta) for _ in z] + offsets**k

    offsets = np.zeros(3)
    score = make(offsets)
    seen = [JittedScore(score)]
    assert JittedScore(make(np.zeros(3))) == seen[0]
    offsets[1] = 1e-300
    seen += [JittedScore(score), JittedScore(make(offsets, 3))]
    monkeypatch.setattr(settings, "scale", 2.0)
    seen.append(JittedScore(score))
    monkeypatch.setattr(sys.modules[__name__], "RIDGE", 3.0)
    seen.append(JittedScore(score))
    monkeypatch.setattr(sys.modules[__name__], "penalty", lambda theta: RIDGE * theta[1])
    seen.append(JittedScore(score))
    assert len(set(seen)) == len(seen)


def overflows_in_numba(theta, z, y):
    return z[0] * (LARGE * LARGE / 1e20)


def cannot_be_compiled(theta, z, y):
    return sys.getrecursionlimit() * 0 + z[0] - theta[0]


@pytest.mark.parametrize(
    ("score", "complaint"), [(overflows_in_numba, "other values"), (cannot_be_compiled, "cannot compile")]
)
def test_a_score_that_numba_gets_wrong_is_refused_and_auto_uses_numpy(score, complaint, data, monkeypatch):
    with pytest.raises(ScoreError, match=rf'^[^\n\x1b]*{complaint}[^\n\x1b]*engine="numpy"'):
        run(score, *data, "numba", n_params=1)
    monkeypatch.setattr(engines, "COMPILING", 0)
    np.testing.assert_array_equal(run(score, *data, "auto", n_params=1), run(score, *data, "numpy", n_params=1))


def test_a_recording_score_is_refused_without_being_called(data):
    calls = []
    with pytest.raises(ScoreError, match="cannot compile"):
        run(Score(lambda theta, z, y: calls.append(z), Form.BATCH, 3), *data, "numba")
    assert not calls


@pytest.mark.parametrize("chunked", [False, True])
def test_auto_takes_numba_for_a_long_run(chunked, monkeypatch):
    w, y, taken = np.ones((100_000, 3)), np.ones(100_000), []
    compile_engine = numba_engine.compile_engine
    monkeypatch.setattr(numba_engine, "compile_engine", lambda *given: taken.append(1) or compile_engine(*given))
    given = [iter([(w, y)])] if chunked else [w, y]
    cv.ccsgd(cv.scores.poisson, [0, 0, 0], *given, noise=cv.GaussianNoise(sd=[0.1] * 3), step_size=0.01, rng=0)
    assert taken == [1]


def in_a_new_process(program, **environment):
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


UNRELATED_CODE = """
import numba, numpy as np, pytest
import ccsgd_verify as cv

score = lambda theta, z: z @ theta - np.dot(z, theta) + z.dot(theta)
cv.ccsgd(score, [1], np.ones((3, 1)), noise=cv.GaussianNoise(sd=[1]), step_size=0.1, engine="numba", rng=0)
for unrelated in (lambda a, b: a @ b, lambda a, b: np.dot(a, b), lambda a, b: a.dot(b), score):
    with pytest.raises(numba.TypingError):
        numba.njit(unrelated)(np.ones(2), np.ones(2, complex))
"""


def test_other_numba_code_is_as_it_would_be_without_us():
    in_a_new_process(UNRELATED_CODE)


LONG_RUN = """
import numpy as np
import ccsgd_verify as cv
from ccsgd_verify.method.engines.numba.kernels import single_index_kernel

w, y, noise = np.ones((100_000, 2)), np.ones(100_000), cv.GaussianNoise(sd=[0.1, 0.1])
run = cv.ccsgd(cv.scores.least_squares, [0, 0], w, y, noise=noise, step_size=0.01, engine="auto", rng=0)
print(run.theta.tobytes().hex(), len(single_index_kernel().signatures), len(single_index_kernel().stats.cache_hits))
"""


def test_a_damaged_cache_changes_no_digit_and_is_mended(tmp_path):
    def long_run():
        return in_a_new_process(LONG_RUN, NUMBA_CACHE_DIR=str(tmp_path)).split()

    digits, *_ = long_run()
    for file in tmp_path.rglob("*.nb[ic]"):
        file.write_bytes(file.read_bytes()[:50])
    assert long_run() == [digits, "1", "0"]
    assert long_run() == [digits, "1", "1"]


def triple(x):
    return 3 * x


@pytest.mark.parametrize("refused", ["_CacheLocator.ensure_cache_path", "IndexDataCacheFile._open_for_write"])
def test_a_cache_that_cannot_be_written_is_done_without(refused, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(f"numba.core.caching.{refused}", refuse)
    assert cached_on_disk(triple, "(i8,)")(2) == 6
    assert not list(tmp_path.rglob("*.nb[ic]"))
