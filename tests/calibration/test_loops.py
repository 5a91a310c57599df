import pytest

import ccsgd_verify as cv
from ccsgd_verify.calibration.faulty_loops import FAULTY_LOOPS
from ccsgd_verify.calibration.sound_loops import SOUND_LOOPS

pytestmark = pytest.mark.slow

# The check that fails, its cause, and what tells the mistake from others with that cause.
NAMED = {
    "no_v": ("sampler", "no correction", ""),
    "omega_0.98": ("sampler", "wrong covariance", "0.98Ω"),
    "omega_0.98_box_muller": ("sampler", "wrong covariance", "0.98"),
    "omega_short_by_1e-9": ("sampler", "wrong covariance", "0.999999999Ω"),
    "omega_halved": ("sampler", "wrong covariance", "half"),
    "omega_as_factor": ("sampler", "wrong covariance", "Ω²"),
    "transposed_factor": ("sampler", "wrong covariance", "L'L"),
    "transposed_factor_box_muller": ("sampler", "wrong covariance", "L'L"),
    "diagonal_only": ("sampler", "wrong covariance", "only the diagonal"),
    "diagonal_when_singular": ("sampler", "wrong covariance", "singular Ω"),
    "cholesky_without_fallback": ("wiring", "the loop raised", "LinAlgError"),
    "uniform_v": ("sampler", "wrong tails", ""),
    "v_reused_across_steps": ("sampler", "V is reused", "step 2 has the V of step 1."),
    "v_recycled_after_1000_steps": ("sampler", "V is reused", "step 1,001 has the V of step 1."),
    "antithetic_draws": ("sampler", "V is reused", "antithetic"),
    "antithetic_draws_box_muller": ("sampler", "V is reused", "antithetic"),
    "autocorrelated_v_box_muller": ("sampler", "wrong law of V", "correlation of V with"),
    "reseeded_each_run": ("sampler", "V is reused", "different generators"),
    "noise_in_real_part": ("wiring", "wrong row", "real part"),
    "perturbed_response": ("wiring", "wrong row", "perturbed"),
    "shifted_response": ("wiring", "wrong row", "y of row 6"),
    "stale_theta": ("wiring", "wrong update", "stale"),
    "repeated_rows": ("wiring", "wrong row", "step 2 took row 1"),
    "modulus_for_real_part": ("wiring", "wrong update", "modulus"),
    "imaginary_part_kept": ("wiring", "complex parameters", ""),
    "sum_for_mean": ("wiring", "wrong update", "sum over the m draws"),
    "median_for_mean": ("wiring", "wrong update", "median"),
    "shifted_step_sizes": ("wiring", "wrong update", "shifted"),
    "normalised_steps": ("wiring", "wrong update", "normalised"),
    "weight_decay": ("wiring", "wrong update", "weight decay"),
    "previous_iterate_returned": ("wiring", "wrong update", "returned θ_T"),
    "average_returned": ("wiring", "wrong update", "average"),
    "path_returned": ("wiring", "", "(7, 4)"),
    "relative_cutoff_1e-10": ("sampler", "V depends on the units", "mixed units"),
    "relative_jitter_1e-10": ("sampler", "V depends on the units", "mixed units"),
    "largest_128_axes": ("sampler", "wrong covariance", "d = 270"),
    "clipped_at_5_sd": ("sampler", "wrong tails", "-5,"),
    "clipped_at_3.7_sd_box_muller": ("sampler", "wrong tails", "0 of 524,288"),
    "m_capped_at_4096": ("wiring", "too few draws", "4,096 of its 11,003"),
    "blocks_of_256_draws_unweighted": ("wiring", "wrong update", "m = 307"),
    "reseeded_each_16384_steps": ("sampler", "V is reused", "step 16,385 has the V of step 1."),
    "absolute_cutoff_at_tiny_noise": ("sampler", "V depends on the units", "V[0] is 0, where Ω says 5e-6"),
    "jitter_at_tiny_noise": ("sampler", "V depends on the units", "your GaussianNoise"),
    "boxed_no_v": ("sampler", "V is zero or fixed", ""),
    "boxed_v_recycled_after_1000_steps": ("sampler", "V is reused", "step 4,001 has the V of step 1."),
    "boxed_m_capped_at_16": ("variance_scaling", "", "m = 64"),
    "boxed_rows_recycled_after_2048_steps": ("wiring", "not plain SGD", "T = 4,097"),
    "boxed_sum_for_mean": ("wiring", "not plain SGD", "3 times"),
    "boxed_antithetic_draws": ("variance_scaling", "", "spread"),
}
# These need standard effort: a variance that is 2% short, and a factor that is wrong for a few Ω in a hundred.
SUBTLE = {"omega_0.98_box_muller", "sqrtm_without_jitter"}


def test_the_catalogues_name_their_subjects():
    assert all(make().name == name for name, make in {**SOUND_LOOPS, **FAULTY_LOOPS}.items())
    assert NAMED.keys() <= FAULTY_LOOPS.keys()


@pytest.mark.parametrize("name", SOUND_LOOPS)
def test_a_sound_loop_passes_both_prerequisites(name):
    report = cv.verify(SOUND_LOOPS[name](), checks=["wiring", "sampler"], effort="quick")
    assert [result.verdict for result in report.results] == ["pass", "pass"], report


@pytest.mark.parametrize("name", FAULTY_LOOPS)
def test_a_faulty_loop_fails_and_is_named(name):
    report = cv.verify(FAULTY_LOOPS[name](), effort="standard" if name in SUBTLE else "quick")
    assert report.verdict == "fail"
    assert sum(result.verdict == "fail" for result in report.results[:2]) <= 1, "one fault is blamed on both"
    if name in NAMED:
        check, cause, words = NAMED[name]
        named = [(result.check, result.verdict, result.cause) for result in report.results if words in result.message]
        assert (check, "fail", cause) in named, report
