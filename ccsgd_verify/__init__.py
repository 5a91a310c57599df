"""Complex-Corrected SGD, and a harness that tells whether it can be trusted with your score.

Names load on first use, so that the pytest plugin and ``--help`` import no numerical library.
PYTEST_DONT_REWRITE, or pytest warns whenever this package was imported before it started.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .checks.own import check as check
    from .fitting.errors import FitError as FitError
    from .fitting.fit import fit as fit
    from .fitting.noise_studies.replicates import Replicates as Replicates
    from .fitting.noise_studies.validation import Validation as Validation
    from .harness.verify import verify as verify
    from .method import scores as scores
    from .method.engines.task import DivergenceError as DivergenceError
    from .method.noise.custom import CustomNoise as CustomNoise
    from .method.noise.gaussian import GaussianNoise as GaussianNoise
    from .method.noise.laplace import LaplaceNoise as LaplaceNoise
    from .method.noise.psd import random_psd as random_psd
    from .method.noise.two_point import TwoPointNoise as TwoPointNoise
    from .method.noise.uniform import UniformNoise as UniformNoise
    from .method.schedules import PowerSchedule as PowerSchedule
    from .pytest_plugin import parametrize_with_checks as parametrize_with_checks
    from .results import Report as Report
    from .results import Result as Result
    from .results import Verdict as Verdict
    from .sgd import ccsgd as ccsgd
    from .sgd import corrected_score as corrected_score
    from .studies.compare import compare as compare
    from .studies.simulate import simulate as simulate
    from .subjects.loops import BlackBox as BlackBox
    from .subjects.loops import Implementation as Implementation
    from .subjects.loops import Training as Training
    from .subjects.problem import Problem as Problem

_HOMES = {
    "BlackBox": "subjects.loops",
    "CustomNoise": "method.noise.custom",
    "DivergenceError": "method.engines.task",
    "FitError": "fitting.errors",
    "GaussianNoise": "method.noise.gaussian",
    "Implementation": "subjects.loops",
    "LaplaceNoise": "method.noise.laplace",
    "PowerSchedule": "method.schedules",
    "Problem": "subjects.problem",
    "Replicates": "fitting.noise_studies.replicates",
    "Report": "results",
    "Result": "results",
    "Training": "subjects.loops",
    "TwoPointNoise": "method.noise.two_point",
    "UniformNoise": "method.noise.uniform",
    "Validation": "fitting.noise_studies.validation",
    "Verdict": "results",
    "ccsgd": "sgd",
    "check": "checks.own",
    "compare": "studies.compare",
    "corrected_score": "sgd",
    "fit": "fitting.fit",
    "parametrize_with_checks": "pytest_plugin",
    "random_psd": "method.noise.psd",
    "scores": "method",
    "simulate": "studies.simulate",
    "verify": "harness.verify",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
