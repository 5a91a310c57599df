"""Each fault that typical points miss is found by its check and named, and its sound twin passes."""

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.calibration.hidden_faults import HIDDEN_FAULTS, SOUND_TWINS
from ccsgd_verify.pilot.pilot import pilot_study
from ccsgd_verify.pilot.search import at_unusual_rows


@pytest.mark.parametrize("name", HIDDEN_FAULTS)
def test_the_fault_is_found_and_named(name):
    fault = HIDDEN_FAULTS[name]
    result = cv.verify(fault.make(True), checks=fault.check, effort="quick").results[0]
    assert (result.check, result.verdict) == (fault.check, fault.verdict), result.message
    assert fault.words in result.message


@pytest.mark.slow
@pytest.mark.parametrize("name", SOUND_TWINS)
def test_the_sound_twin_passes_and_says_what_that_covers(name):
    report = cv.verify(SOUND_TWINS[name](), effort="quick")
    assert report.verdict == "pass", str(report)
    assert all("Scope: θ" in result.message for result in report.results if result.verdict == "pass")


def test_the_noisiest_row_gets_a_close_look_at_any_seed():
    """One circle about each row can miss the direction of its pole."""
    problem = HIDDEN_FAULTS["pole_on_the_noisiest_row"].make(True)
    rng = np.random.default_rng(0)
    assert 1234 in at_unusual_rows(pilot_study(problem, rng), problem.theta0, rng, 8).position
