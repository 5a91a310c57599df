"""Exits with 1 unless each dependency is installed at exactly the lowest version that the package declares."""

import sys
from importlib.metadata import requires, version

from packaging.requirements import Requirement

untried = [
    f"{requirement} was tried at {version(requirement.name)}"
    for requirement in map(Requirement, requires("ccsgd-verify"))
    if requirement.marker is None
    and not Requirement(str(requirement).replace(">=", "==")).specifier.contains(version(requirement.name))
]
sys.exit("\n".join(untried) or 0)
