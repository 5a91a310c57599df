import random
import re
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.calibration.loop import Parts, box_muller, eigh_factor, jittered_cholesky, up_front
from ccsgd_verify.calibration.sound_loops import SOUND_LOOPS, engine
from ccsgd_verify.checks.check import CheckContext, Decided
from ccsgd_verify.checks.effort import EFFORTS
from ccsgd_verify.checks.loop.draws.terms import labels, term_moments
from ccsgd_verify.checks.loop.implementation.end_to_end import END_TO_END
from ccsgd_verify.checks.loop.implementation.input_specs import InputSpec
from ccsgd_verify.checks.loop.implementation.recording import RecordedRun
from ccsgd_verify.checks.loop.implementation.traced_loop import TracedLoop
from ccsgd_verify.checks.loop.implementation.tracing import trace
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
    assert all(result.evidence["scope"] in result.message for result in report.results)


def test_our_own_engine_passes_with_the_score_in_a_lambda():
    def run(score, *rest):
        return engine("auto")(lambda theta, q, y: score(theta, q, y), *rest)

    assert {result.verdict for result in verdicts(run, checks=CHECKS[:2]).values()} == {"pass"}


def test_a_failed_prerequisite_leaves_the_other_and_skips_the_rest():
    results = verdicts(Parts(result=lambda path: path[-2]))
    assert [results[check].verdict for check in CHECKS] == ["fail", "pass", "skipped", "skipped", "skipped"]


@pytest.mark.parametrize("step_sizes", [np.s_[:], np.s_[::32]], ids=["raises", "runs"])
def test_v_is_not_blamed_for_mini_batches(step_sizes):
    def run(score, theta0, w, y, cov, etas, m, rng):
        noise = cv.GaussianNoise(cov=cov)
        return cv.ccsgd(score, theta0, w, y, noise=noise, step_size=etas[step_sizes], m=m, batch_size=32, rng=rng).theta

    results = verdicts(run)
    assert results["wiring"].verdict == "fail"
    assert results["sampler"].verdict in ("pass", "skipped")


def test_a_wrong_v_is_still_named_beside_a_wrong_update():
    results = verdicts(Parts(factor=lambda cov: eigh_factor(cov / 2), result=lambda path: path[-2]))
    assert (results["wiring"].cause, results["sampler"].cause) == ("wrong update", "wrong covariance")
    assert "θ_T" in results["wiring"].message
    assert "half the variance" in results["sampler"].message


def test_an_exception_is_given_with_its_file_and_line():
    wiring = verdicts(Parts(factor=lambda cov: cov[len(cov)]))["wiring"]
    assert re.search(
        r"IndexError: .*, at `cov\[len\(cov\)\]` \(test_implementation.py, line \d+, in <lambda>\)", wiring.message
    )


def sampler_at(run, sd=None):
    subject = cv.Implementation(run, noise=None if sd is None else cv.GaussianNoise(sd=sd))
    return cv.verify(subject, checks="sampler", effort="quick").results[-1]


def test_a_jitter_is_right_at_the_sd_that_the_scope_states_and_fails_where_it_matters():
    run = Parts(factor=partial(jittered_cholesky, jitter=1e-10))
    safe = float(re.search(r"noise sd of (\S+) or more", sampler_at(run).evidence["scope"])[1])
    assert 1e-5 < 1e-10 / safe**2 <= 1e-3
    assert "to 0.1% of each variance" in sampler_at(run, [safe, 1, 0]).evidence["scope"]
    assert "by 1.00% of a column's variance" in sampler_at(run, [1e-4, 1]).message
    assert "V has a length of about" in sampler_at(run, [1e-9, 1e-9]).message


def test_own_noise_is_judged_where_the_draws_cannot_be_replayed():
    sd = [2e-6, 1]  # a jitter of 1e-12 adds a quarter to the first variance
    assert sampler_at(Parts(factor=jittered_cholesky, normals=box_muller), sd).verdict == "fail"
    assert sampler_at(Parts(normals=box_muller), sd).verdict == "pass"


@pytest.mark.parametrize(
    ("noise", "error", "words"),
    [
        (np.eye(2), TypeError, "must be a GaussianNoise"),
        (cv.UniformNoise(half_width=[1]), ValueError, "must be Gaussian"),
        (cv.GaussianNoise(sd=np.ones((5, 2))), ValueError, "the same for all rows"),
    ],
)
def test_noise_that_one_cov_cannot_describe_is_refused(noise, error, words):
    with pytest.raises(error, match=words):
        cv.Implementation(Parts(), noise=noise)


def test_tracing_follows_calls_whose_pattern_changes_from_step_to_step():
    inputs = InputSpec(4, m=2, steps=300).arguments(np.random.default_rng(0))
    rng = np.random.default_rng(1)
    normals = box_muller(rng, 300, 2, 4)

    def gradient(score, theta, w, v, y):
        for _ in range(rng.choice(3, p=[0.8, 0.1, 0.1])):
            score(theta, w + 1j * rng.standard_normal(4), y)
        return score(theta, w + 1j * v, y).real.mean(axis=0)

    found = trace(RecordedRun(Parts(normals=lambda *_: normals, gradient=gradient), inputs, seed=0))
    np.testing.assert_allclose(found, normals.reshape(-1, 4) @ eigh_factor(inputs.cov).T, atol=1e-14)


@pytest.mark.parametrize("wrong", [0, 1, 15, 16, 17, 272, 298, 299])
def test_tracing_finds_one_wrong_step_wherever_it_is(wrong):
    inputs = InputSpec(4, m=2, steps=300).arguments(np.random.default_rng(0))
    longer = Parts(data=lambda w, y, step_sizes: (w, y, step_sizes * np.where(np.arange(300) == wrong, 1.01, 1)))
    with pytest.raises(Decided, match=f"Step {wrong + 1} is 1.01 times"):
        trace(RecordedRun(longer, inputs, seed=0))


def test_miswiring_that_starts_after_the_wiring_trials_still_fails():
    results = verdicts(Parts(query=lambda path: path[min(len(path) - 1, 1500)]))
    assert (results["sampler"].verdict, results["sampler"].cause) == ("fail", "wrong update")
    assert "step 1502" in results["sampler"].message


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (Parts(result=lambda path: None), "returned None"),
        (Parts(result=lambda path: "done"), "returned ‹'done'›"),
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


def test_a_loop_that_accepts_a_theta_of_another_length_must_be_right_there():
    def run(score, theta0, w, *rest):
        return np.resize(Parts()(score, theta0, w, *rest), w.shape[1])

    assert verdicts(run, checks="wiring")["wiring"].verdict == "fail"


def on_a_sphere(rng, *shape):
    """Each coordinate is all but normal, and they are uncorrelated."""
    normals = box_muller(rng, *shape)
    dim = shape[-1]
    return normals if dim != 10 else normals * dim**0.5 / np.linalg.norm(normals, axis=-1, keepdims=True)


def slightly_autocorrelated(rng, *shape):
    normals = up_front(rng, *shape)
    normals[1:] = (normals[1:] + 0.002 * normals[:-1]) / np.hypot(1, 0.002)
    return normals


def shrinking_late(rng, steps, m, dim):
    return box_muller(rng, steps, m, dim) * np.where(np.arange(steps) < 16_000, 1, 0.7)[:, None, None]


@pytest.mark.parametrize(
    ("normals", "cause"),
    [
        (on_a_sphere, "wrong law of V"),
        (slightly_autocorrelated, "wrong law of V"),
        (shrinking_late, "wrong covariance"),
        (lambda rng, steps, m, dim: rng.standard_normal((dim, m, steps)).T.clip(-5, 5), "wrong tails"),
        (lambda rng, *shape: box_muller(rng, *shape) * (np.arange(shape[0]) > 0)[:, None, None], "no correction"),
    ],
)
def test_a_fault_in_the_law_of_v_is_given_its_cause(normals, cause):
    sampler = sampler_at(Parts(normals=normals))
    assert (sampler.verdict, sampler.cause) == ("fail", cause)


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
    inputs = InputSpec(3, m=3).arguments(np.random.default_rng(0))
    normals = box_muller(np.random.default_rng(1), 6, 5, 3)

    def gradient(score, theta, w, v, y):
        return score(theta, w + 1j * v, y)[[0, 1, 4]].real.mean(axis=0)

    found = trace(RecordedRun(Parts(normals=lambda *_: normals, gradient=gradient), inputs, seed=0))
    np.testing.assert_allclose(found, normals[:, [0, 1, 4]].reshape(-1, 3) @ eigh_factor(inputs.cov).T, atol=1e-14)


def test_the_recording_score_is_pure_and_real_on_real_input():
    inputs = InputSpec(3, m=1).arguments(np.random.default_rng(0))
    score, theta, q = RecordedRun(Parts(), inputs, seed=0).score, inputs.theta0, inputs.w + 0.3j
    batch = score(theta, q, inputs.y)
    np.testing.assert_allclose(batch, [score(theta, *row) for row in zip(q, inputs.y, strict=True)])
    np.testing.assert_allclose(score(theta, q.conj(), inputs.y), batch.conj())
    assert score(theta, inputs.w, inputs.y).dtype == float


@pytest.mark.parametrize("rank", [2, 4, 20])
def test_the_terms_of_normal_draws_are_standard(rank):
    rng, n = np.random.default_rng(0), 40_000
    terms = term_moments(*rng.standard_normal((2, n, rank)), step=5)
    assert (terms.count, len(terms.mean)) == (n, len(labels(rank)))
    assert np.abs(terms.mean).max() < 6 / n**0.5
    np.testing.assert_allclose(terms.variance, 1, atol=0.08)


@pytest.mark.parametrize(("run", "words"), [(3, "must be a function"), (lambda a, b, c, d, e, f, g: a, "BlackBox")])
def test_a_wrong_run_is_refused(run, words):
    with pytest.raises(TypeError, match=words):
        cv.Implementation(run)
