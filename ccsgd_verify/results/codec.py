"""Dataclasses to strict JSON and back. Their annotations are the schema, so this module imports none."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from .._util.files import StrPath, write_atomically
from .migration import MIGRATIONS

T = TypeVar("T")

FORMAT = "ccsgd-verify report"
FORMAT_VERSION = 3
# Strict JSON has no such numbers, and a bare "nan" could not be told from the text "nan" in evidence.
NON_FINITE = ({"float": "nan"}, {"float": "inf"}, {"float": "-inf"})
PLAIN_TYPES = frozenset({type(None), bool, int, str})

_field_types = cache(get_type_hints)


@cache
def _origin_and_arguments(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(kind), get_args(kind)


def to_data(value: Any) -> Any:
    """``value`` as dicts, lists and scalars of exactly the built-in types."""
    # Most of a report is the numbers of its charts, and tests against abstract classes are slow.
    if type(value) in PLAIN_TYPES or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, tuple):
        return [to_data(item) for item in value]
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else {"float": str(float(value))}
    if isinstance(value, Mapping):
        return {str(key): to_data(item) for key, item in value.items()}
    if is_dataclass(value):
        return {field.name: to_data(getattr(value, field.name)) for field in fields(value)}
    return [to_data(item) for item in value]


def from_data(kind: Any, data: Any, where: str) -> Any:
    """Rebuild a value of type ``kind``, or raise a ValueError that names the place at fault."""
    if type(data) is kind:
        return data
    origin, arguments = _origin_and_arguments(kind)
    if origin is tuple and isinstance(data, list):
        if set(map(type, data)) <= {arguments[0]}:  # as the numbers of a chart are
            return tuple(data)
        return tuple(from_data(arguments[0], item, f"{where}[{i}]") for i, item in enumerate(data))
    if origin is Mapping and isinstance(data, dict):
        return {key: from_data(arguments[1], item, f"{where}[{key!r}]") for key, item in data.items()}
    if origin is Literal and data in arguments:
        return data
    if is_dataclass(kind) and isinstance(data, dict):
        return _record(kind, data, where)
    if isinstance(kind, type) and issubclass(kind, Enum) and data in list(kind):
        return kind(data)
    allowed = arguments if origin is UnionType else (kind,)
    if type(data) in allowed or (float in allowed and isinstance(data, int)):
        return data
    if float in allowed and data in NON_FINITE:
        return float(data["float"])
    raise ValueError(f"{where} cannot be {data!r:.40}")


def _record(kind: Any, data: dict[str, Any], where: str) -> Any:
    types = _field_types(kind)
    # No defaults: a file that has lost its "unfinished" would otherwise turn into a pass.
    if absent := types.keys() - data.keys():
        raise ValueError(f"{where} lacks {min(absent)!r}")
    if unknown := data.keys() - types.keys():
        raise ValueError(f"{where} has the unknown field {min(unknown)!r}")
    return kind(**{name: from_data(types[name], item, f"{where}.{name}") for name, item in data.items()})


def write_json(report: Any, path: StrPath) -> None:
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "verdict": str(report.verdict),  # for scripts; on reading it follows from the results again
        "report": to_data(report),
    }
    write_atomically(path, json.dumps(document, allow_nan=False, ensure_ascii=False) + "\n")


def read_json(kind: type[T], path: StrPath) -> T:
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or is not JSON ({error}); give a run's report.json.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a {FORMAT}; give a run's report.json.")
    version = document.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this release reads; "
            "upgrade ccsgd-verify."
        )
    try:
        if type(version) is not int or version < min(MIGRATIONS):
            raise ValueError(f"format_version cannot be {version!r:.40}")
        data = document.get("report")
        for older in range(version, FORMAT_VERSION):
            data = MIGRATIONS[older](data) if isinstance(data, dict) else data
        report: T = from_data(kind, data, "report")
    except ValueError as error:
        raise ValueError(f"{path} is damaged ({error}); write it again with a new run.") from None
    return report
