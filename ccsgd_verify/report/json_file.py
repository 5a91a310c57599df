"""One result as it stands in report.json. In this form it also passes between pytest-xdist's processes."""

from typing import Any

from ..results import Result
from .codec import from_data, to_data


def result_to_data(result: Result) -> dict[str, Any]:
    data: dict[str, Any] = to_data(result)
    return data


def result_from_data(data: dict[str, Any]) -> Result:
    result: Result = from_data(Result, data, "result")
    return result
