"""The pytest door to the harness. Every pytest run loads this module, so it imports no numerical library."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from .controller import ControllerPlugin

if TYPE_CHECKING:
    from ..problems.subject import Subject


def parametrize_with_checks(
    subjects: Subject | Iterable[Subject], *, checks: str | Iterable[str] | None = None, alpha: float = 1e-3
) -> pytest.MarkDecorator:
    """Turn a test that takes ``check``, and calls it, into one test for each case of the subjects.

    ``checks`` selects checks by name or cases by id, and changes no result. ``alpha`` bounds the chance
    that correct code fails in any of these tests.

    >>> from ccsgd_verify import Problem
    >>> @parametrize_with_checks([Problem(lambda theta, z: theta - z, dim=2)])
    ... def test_my_score(check):
    ...     check()
    """
    from .case_test import Order

    return pytest.mark.ccsgd(Order(subjects, checks, alpha))


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ccsgd", "verification of Complex-Corrected SGD")
    group.addoption("--ccsgd-report", metavar="PATH.html", help="Write the report there, and its JSON beside it.")
    group.addoption("--ccsgd-seed", metavar="N", type=int, default=0, help="The root seed. Default: 0.")
    group.addoption(
        "--ccsgd-effort",
        choices=["quick", "standard", "thorough"],
        default="standard",
        help="How small an error a pass must exclude. Default: standard.",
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
    if not (given := config.option.ccsgd_report) or config.option.collectonly:
        return None
    page: Path = config.invocation_params.dir / Path(given).expanduser()
    if page.suffix != ".html" or page.is_dir():
        raise pytest.UsageError(f"--ccsgd-report must name a file that ends in .html, got {given!r}.")
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise pytest.UsageError(f"--ccsgd-report needs a folder that can be made, got {given!r}: {error}") from None
    return page
