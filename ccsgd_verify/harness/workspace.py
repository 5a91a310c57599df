"""Keeps what one target does to the process apart from what the others do."""

import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType


@dataclass
class Workspace:
    """A target's working folder, its additions to ``sys.path`` and the environment, and its neighbouring modules.

    Two targets may each have a ``model.py`` beside them, so these hold only while the target's own code runs.
    """

    path: list[str]
    folder: Path = field(default_factory=Path.cwd)
    environment: dict[str, str] = field(default_factory=dict)
    modules: dict[str, ModuleType] = field(default_factory=dict)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Put the workspace in force, and on leaving keep what has changed for the next time."""
        outer_path, outer_environment, outer_modules = list(sys.path), dict(os.environ), set(sys.modules)
        sys.path[:0] = self.path
        os.environ.update(self.environment)
        sys.modules.update(self.modules)
        with chdir(self.folder):
            try:
                yield
            finally:
                self.folder = Path.cwd()
                self.path = [entry for entry in sys.path if entry in self.path or entry not in outer_path]
                self.environment = dict(os.environ.items() - outer_environment.items())
                self.modules = self._take_neighbours(outer_modules)
                sys.path[:] = outer_path
                for name in os.environ.keys() - outer_environment.keys():
                    del os.environ[name]
                os.environ.update(outer_environment)

    def _take_neighbours(self, outer_modules: set[str]) -> dict[str, ModuleType]:
        """Remove from ``sys.modules`` what was imported through this workspace's path. Libraries stay."""
        folders = {Path(entry).resolve() for entry in self.path}
        new = sys.modules.keys() - outer_modules
        packages = {name for name in new if "." not in name and _found_in(sys.modules[name]) & folders}
        return {name: sys.modules.pop(name) for name in new if name.partition(".")[0] in packages}


def _found_in(module: ModuleType) -> set[Path]:
    """The entries of ``sys.path`` that a top-level module or package came from."""
    places = getattr(module, "__path__", None) or filter(None, [getattr(module, "__file__", None)])
    folders = {Path(place).parent.resolve() for place in places}
    return {folder for folder in folders if folder.name != "site-packages"}
