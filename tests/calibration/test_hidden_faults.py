"""Each fault that typical points miss is found by its check and named, and its sound twin passes."""

import pytest

import ccsgd_verify as cv
from ccsgd_verify.calibration.hidden_faults import FAULTY_TWINS, HIDDEN_FAULTS, SOUND_TWINS


@pytest.mark.parametrize("name", HIDDEN_FAULTS)
def test_the_fault_is_found_and_named(name):
    fault = HIDDEN_FAULTS[name]
    result = cv.verify(FAULTY_TWINS[name](), checks=fault.check, effort="quick").results[0]
    assert (result.check, result.verdict) == (fault.check, fault.verdict), result.message
    assert fault.words in result.message


@pytest.mark.slow
@pytest.mark.parametrize("name", SOUND_TWINS)
def test_the_sound_twin_passes_and_says_what_that_covers(name):
    report = cv.verify(SOUND_TWINS[name](), effort="quick")
    assert report.verdict == "pass", str(report)
    assert all("Scope: θ" in result.message for result in report.results if result.verdict == "pass")
