"""The checks of models, on networks that need neither PyTorch nor JAX."""

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.calibration.networks import NETWORK_FAULTS, SOUND_NETWORKS
from ccsgd_verify.calibration.trials import Trial


@pytest.mark.parametrize("name", NETWORK_FAULTS)
def test_the_fault_is_found_and_named(name):
    assert Trial("faults", name, 0).run()["found by"] == NETWORK_FAULTS[name].check


@pytest.mark.parametrize("name", SOUND_NETWORKS)
def test_the_sound_twin_passes_the_checks_of_a_model(name):
    report = cv.verify(SOUND_NETWORKS[name](), effort="quick")
    assert report.verdict == "pass", str(report)
    assert "backpropagation" in report.results[0].message


def test_each_row_may_have_its_own_weights():
    problem, rng = SOUND_NETWORKS["twin_of_network_with_tanh"](), np.random.default_rng(0)
    thetas, (z, y) = rng.standard_normal((3, problem.n_params)), problem.draw(rng, 3)
    one_by_one = [problem.model.gradient(thetas[k], z[[k]], y[[k]]) for k in range(3)]
    np.testing.assert_allclose(problem.model(thetas, z, y), one_by_one)
