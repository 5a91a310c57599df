"""The pytest plugin. Every pytest run loads this module, so it imports no numerical library."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from .._util.files import require_replaceable
from .controller import ControllerPlugin

if TYPE_CHECKING:
    from ..harness.plan import Checks
    from ..subjects.subject import Subject


def parametrize_with_checks(
    subjects: Subject | Iterable[Subject],
    *,
    checks: Checks = None,
    alpha: float = 1e-3,
    effort: str = "standard",
    least_passes: float | None = None,
) -> pytest.MarkDecorator:
    """Turn a test that takes ``check``, and calls it, into one test for each case of the subjects.

    Parameters
    ----------
    subjects : Problem, Training, Implementation, BlackBox or an iterable of them
        What to verify. A set is sorted by name.
    checks : str, check or an iterable of them, optional
        As in ``verify``.
    alpha : float
        Bounds the chance that correct code fails in any of these tests.
    effort : {"quick", "standard", "thorough"}
        How small an error a pass must exclude, unless ``--ccsgd-effort`` is given.
    least_passes : float, optional
        For many random subjects: the share of each check's cases that must pass, or the run fails. An inconclusive
        case then xfails. By default it fails its test.

    Returns
    -------
    pytest.MarkDecorator
        For a function, a method or a class. ``check()`` fails, skips or xfails the test, or returns the Result.

    Examples
    --------
    >>> from ccsgd_verify import Problem
    >>> @parametrize_with_checks([Problem(lambda theta, z: theta - z, dim=2)])
    ... def test_my_score(check):
    ...     check()
    """
    from ..harness.plan import check_list, plan, subject_list
    from .case_test import Parametrization

    # Copies, because a generator can be read only once, and a list may change before the tests are collected.
    planner = partial(plan, subject_list(subjects), checks=check_list(checks), alpha=alpha)
    return pytest.mark.ccsgd(Parametrization(planner, effort, least_passes))


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ccsgd", "verification of Complex-Corrected SGD")
    group.addoption("--ccsgd-report", metavar="PATH.html", help="Write the report there, and its JSON beside it.")
    group.addoption("--ccsgd-seed", metavar="N", type=int, default=0, help="The root seed. Default: 0.")
    group.addoption(
        "--ccsgd-effort",
        choices=["quick", "standard", "thorough"],
        help="How small an error a pass must exclude. Default: what the test asks for, or standard.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "ccsgd: a test that ccsgd_verify.parametrize_with_checks made.")
    if (seed := config.option.ccsgd_seed) < 0:
        raise pytest.UsageError(f"--ccsgd-seed must be 0 or more, got {seed}.")
    if not hasattr(config, "workerinput"):  # an xdist worker leaves the report to its controller
        config.pluginmanager.register(ControllerPlugin(config, _page(config)), "ccsgd-controller")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # Not in the decorator, because the cases depend on --ccsgd-effort.
    for mark in metafunc.definition.iter_markers("ccsgd"):
        from .worker import WorkerPlugin

        tests = WorkerPlugin.of(metafunc.config).tests_for(*mark.args)
        metafunc.parametrize("check", tests, ids=[test.case.id for test in tests])


def _page(config: pytest.Config) -> Path | None:
    """The path of this run's page, if it is to have one."""
    options = config.option
    if not (given := options.ccsgd_report) or options.collectonly or options.setuponly or options.help:
        return None
    page: Path = config.invocation_params.dir / Path(given).expanduser()
    if page.suffix != ".html":
        raise pytest.UsageError(f"--ccsgd-report must name a file that ends in .html, got {given!r}.")
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        require_replaceable(page, page.with_suffix(".json"))
    except OSError as error:
        raise pytest.UsageError(f"--ccsgd-report cannot be {given!r}: {error}") from None
    return page
