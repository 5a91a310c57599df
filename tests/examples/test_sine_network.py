import runpy
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[2] / "examples" / "sine_network.py"


def test_the_score_is_the_gradient_of_the_loss():
    problem = runpy.run_path(EXAMPLE)["problem"]
    z, y = problem.draw(np.random.default_rng(0), 5)
    complex_steps = [problem.loss(problem.theta0 + 1e-20j * axis, z, y).imag / 1e-20 for axis in np.eye(97)]
    np.testing.assert_allclose(problem.score(problem.theta0, z, y), np.transpose(complex_steps), atol=1e-12)
