import pytest

import ccsgd_verify as cv
from ccsgd_verify.calibration.faulty_loops import FAULTY_LOOPS
from ccsgd_verify.calibration.sound_loops import SOUND_LOOPS

pytestmark = pytest.mark.slow

# The check that fails, and words of its message.
NAMED = {
    "no_v": ("sampler", "V is zero"),
    "omega_0.98": ("sampler", "covariance 0.98Ω"),
    "omega_0.98_box_muller": ("sampler", "variance of V"),
    "omega_short_by_1e-9": ("sampler", "0.999999999Ω"),
    "omega_as_factor": ("sampler", "its own factor"),
    "transposed_factor": ("sampler", "L'L, not LL'"),
    "transposed_factor_box_muller": ("sampler", "L'L, not LL'"),
    "diagonal_only": ("sampler", "only the diagonal"),
    "diagonal_when_singular": ("sampler", "singular Ω"),
    "cholesky_without_fallback": ("wiring", "raised LinAlgError"),
    "uniform_v": ("sampler", "from a normal law"),
    "v_reused_across_steps": ("sampler", "steps 1 and 2 have the same V"),
    "v_recycled_after_1000_steps": ("sampler", "step 1,001 has the V of step 1,"),
    "antithetic_draws": ("sampler", "antithetic"),
    "antithetic_draws_box_muller": ("sampler", "antithetic"),
    "autocorrelated_v_box_muller": ("sampler", "correlation of V with"),
    "reseeded_each_run": ("sampler", "different generators"),
    "noise_in_real_part": ("wiring", "real part of q is not W"),
    "perturbed_response": ("wiring", "response was perturbed"),
    "shifted_response": ("wiring", "another row"),
    "stale_theta": ("wiring", "stale"),
    "repeated_rows": ("wiring", "step 2 took row 1"),
    "modulus_for_real_part": ("wiring", "modulus"),
    "sum_for_mean": ("wiring", "sum over the m draws"),
    "shifted_step_sizes": ("wiring", "shifted"),
    "normalised_steps": ("wiring", "normalised"),
    "weight_decay": ("wiring", "weight decay"),
    "previous_iterate_returned": ("wiring", "returned θ_T"),
    "average_returned": ("wiring", "average"),
    "path_returned": ("wiring", "shape (7, 4), not (4,)"),
    "relative_cutoff_1e-10": ("sampler", "mixed units"),
    "relative_jitter_1e-10": ("sampler", "mixed units"),
    "largest_128_axes": ("sampler", "d = 270"),
    "clipped_at_5_sd": ("sampler", "lies at 5.00 sd"),
    "clipped_at_3.7_sd_box_muller": ("sampler", "0 of 524,288 coordinates"),
    "m_capped_at_4096": ("wiring", "4,096 of its 11,003 draws"),
    "blocks_of_256_draws_unweighted": ("wiring", "m = 307"),
    "reseeded_each_16384_steps": ("sampler", "step 16,385 has the V of step 1,"),
    "absolute_cutoff_at_tiny_noise": ("sampler", "V[0] is 0, where Ω says 5e-06"),
    "jitter_at_tiny_noise": ("sampler", "your GaussianNoise"),
    "boxed_v_recycled_after_1000_steps": ("sampler", "step 4,001 has the V of step 1"),
    "boxed_m_capped_at_16": ("variance_scaling", "m = 64"),
    "boxed_rows_recycled_after_2048_steps": ("wiring", "T = 4,097"),
    "boxed_sum_for_mean": ("wiring", "3 times"),
    "boxed_antithetic_draws": ("variance_scaling", "spread"),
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
        check, words = NAMED[name]
        assert any(r.check == check and r.verdict == "fail" and words in r.message for r in report.results), report
