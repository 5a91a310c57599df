import random
import runpy
from pathlib import Path

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.calibration.loop import Parts, box_muller, eigh_factor, up_front
from ccsgd_verify.calibration.sound_loops import SOUND_LOOPS, engine
from ccsgd_verify.checks.check import CheckContext
from ccsgd_verify.checks.effort import EFFORTS
from ccsgd_verify.checks.loop.implementation.draw_features import features, labels
from ccsgd_verify.checks.loop.implementation.end_to_end import END_TO_END
from ccsgd_verify.checks.loop.implementation.input_specs import InputSpec
from ccsgd_verify.checks.loop.implementation.recording import Recorder, Recording
from ccsgd_verify.checks.loop.implementation.tracing import trace
from ccsgd_verify.checks.loop.implementation.wiring import TracedLoop
from ccsgd_verify.harness.stages import settle

CHECKS = ["wiring", "sampler", "unbiasedness", "variance_scaling", "convergence"]


def verdicts(run, **options):
    report = cv.verify(cv.Implementation(run), **{"effort": "quick", **options})
    return {result.check: result for result in report.results}


def test_the_example_passes_every_check():
    names = runpy.run_path(str(Path(__file__).parents[3] / "examples/own_loop.py"))
    report = cv.verify([names["implementation"], names["black_box"]], effort="quick")
    assert [(result.check, result.verdict) for result in report.results] == 2 * [(check, "pass") for check in CHECKS]
    assert "exactly in 12 of 12" in report.results[1].message


def test_our_own_engine_passes_with_the_score_in_a_lambda():
    def run(score, *rest):
        return engine("auto")(lambda theta, q, y: score(theta, q, y), *rest)

    assert {result.verdict for result in verdicts(run, checks=CHECKS[:2]).values()} == {"pass"}


def test_a_failed_prerequisite_leaves_the_other_and_skips_the_rest():
    results = verdicts(Parts(result=lambda path: path[-2]))
    assert [results[check].verdict for check in CHECKS] == ["fail", "pass", "skipped", "skipped", "skipped"]


def test_miswiring_that_starts_after_the_wiring_trials_still_fails():
    results = verdicts(Parts(query=lambda path: path[min(len(path) - 1, 1500)]))
    assert results["sampler"].verdict == "fail"
    assert "stale: step 1502" in results["sampler"].message


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (Parts(result=lambda path: None), "returned None"),
        (Parts(result=lambda path: "done"), "returned 'done'"),
        (Parts(result=lambda path: path[-1] * np.nan), "nan"),
        (Parts(factor=lambda cov: np.sqrt(-cov @ cov)), "not finite"),
        (Parts(gradient=lambda score, theta, w, v, y: score(theta, w[1:], y)), "q of shape (4,) or (k, 4)"),
        (lambda score, theta0, *rest: theta0, "never called"),
    ],
)
def test_a_broken_loop_fails_with_the_cause(run, words):
    wiring = verdicts(run)["wiring"]
    assert wiring.verdict == "fail"
    assert words in wiring.message


def test_a_loop_for_regression_alone_passes_and_says_so():
    wiring = verdicts(Parts(), checks="wiring")["wiring"]
    assert "length of a row" not in wiring.message
    square = Parts(gradient=lambda score, theta, w, v, y: 0 * w + score(theta, w + 1j * v, y).real.mean(axis=0))
    wiring = verdicts(square, checks="wiring")["wiring"]
    assert wiring.verdict == "pass"
    assert "length of a row" in wiring.message


def test_global_random_state_is_seeded_and_then_restored():
    subject = SOUND_LOOPS["global_random_state"]()
    np.random.seed(1)  # noqa: NPY002
    before = random.getstate()
    first = cv.verify(subject, checks="sampler", effort="quick")
    assert np.random.random() == np.random.RandomState(1).random()  # noqa: NPY002
    assert random.getstate() == before
    assert cv.verify(subject, checks="sampler", effort="quick") == first


@pytest.mark.parametrize(
    ("check", "faulty"),
    list(
        zip(
            END_TO_END,
            [
                Parts(factor=np.zeros_like),
                Parts(normals=lambda rng, steps, m, d: up_front(rng, steps, 1, d)),
                Parts(factor=np.zeros_like),
            ],
            strict=True,
        )
    ),
    ids=CHECKS[2:],
)
def test_each_end_to_end_check_can_fail_without_the_prerequisites(check, faulty):
    experiment = check.design(CheckContext(TracedLoop(faulty, None), "", EFFORTS["quick"], np.random.default_rng(0)))
    assert settle(experiment, 1e-3, ("end to end",))[0].verdict == "fail"


def test_tracing_finds_the_draws_that_count_among_other_calls():
    inputs = InputSpec("dense", 3, m=3).inputs(np.random.default_rng(0))
    normals = box_muller(np.random.default_rng(1), 6, 5, 3)

    def gradient(score, theta, w, v, y):
        return score(theta, w + 1j * v, y)[[0, 1, 4]].real.mean(axis=0)

    found = trace(Recording.of(Parts(normals=lambda *_: normals, gradient=gradient), inputs, seed=0))
    np.testing.assert_allclose(found, normals[:, [0, 1, 4]] @ eigh_factor(inputs.cov).T, atol=1e-14)


def test_the_recording_score_is_pure_and_real_on_real_input():
    inputs = InputSpec("dense", 3, m=1).inputs(np.random.default_rng(0))
    score, theta, q = Recorder(inputs), inputs.theta0, inputs.w + 0.3j
    batch = score(theta, q, inputs.y)
    np.testing.assert_allclose(batch, [score(theta, *row) for row in zip(q, inputs.y, strict=True)])
    np.testing.assert_allclose(score(theta, q.conj(), inputs.y), batch.conj())
    assert score(theta, inputs.w, inputs.y).dtype == float


@pytest.mark.parametrize("rank", [1, 4])
def test_features_of_normal_draws_are_standard(rank):
    rng, n = np.random.default_rng(0), 40_000
    terms = features(rng.standard_normal((n, rank)), InputSpec("dense", rank, 2, n // 2).inputs(rng), np.eye(rank))
    assert terms.shape == (n, len(labels(rank)))
    assert np.abs(terms.mean(axis=0)).max() < 6 / n**0.5
    np.testing.assert_allclose(terms.var(axis=0), 1, atol=0.08)


@pytest.mark.parametrize(("run", "words"), [(3, "must be a function"), (lambda a, b, c, d, e, f, g: a, "BlackBox")])
def test_a_wrong_run_is_refused(run, words):
    with pytest.raises(TypeError, match=words):
        cv.Implementation(run)
