"""What everything that can be verified has in common."""

from collections.abc import Mapping


class Subject:
    """Has a name, and may expect some checks to fail, each for a stated reason."""

    def __init__(self, function: object, name: str | None, expected_failures: Mapping[str, str] | None) -> None:
        if name is None:
            name = name_of(function) or type(self).__name__.lower()
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"name must be text that is not empty, got {name!r}.")
        expected_failures = {} if expected_failures is None else expected_failures
        if not isinstance(expected_failures, Mapping):
            raise TypeError(f"expected_failures must map each check to a reason, got {expected_failures!r}.")
        self.name = name
        self.expected_failures = {check: str(reason) for check, reason in expected_failures.items()}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


def name_of(function: object) -> str:
    """Empty if it has no name of its own."""
    name = getattr(function, "__name__", None) or getattr(function, "name", None)
    return name if isinstance(name, str) and name != "<lambda>" else ""


def require_function(name: str, value: object, arguments: str) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function of {arguments}, got {value!r:.60}.")
