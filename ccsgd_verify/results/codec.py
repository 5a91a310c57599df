"""Dataclasses to strict JSON and back. Their annotations are the schema, so this module imports none."""

import json
from collections.abc import Mapping
from dataclasses import is_dataclass
from enum import EnumType
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from .._util.files import StrPath, write_atomically
from .migration import FORMAT_VERSION, migrate

FORMAT = "ccsgd-verify report"
# Strict JSON has no such numbers, and a bare "nan" could not be told from the text "nan" in evidence.
NON_FINITE = {"NaN": {"float": "nan"}, "Infinity": {"float": "inf"}, "-Infinity": {"float": "-inf"}}

_field_types = cache(get_type_hints)


def to_data(value: Any) -> Any:
    """``value``, which may hold NumPy's numbers, as dicts, lists and scalars of exactly the built-in types."""
    text = json.dumps(value, default=lambda part: vars(part) if is_dataclass(part) else part.tolist())
    return json.loads(text, parse_constant=NON_FINITE.get)


def from_data(kind: Any, data: Any, where: str) -> Any:
    """Rebuild a value of type ``kind``, or raise a ValueError that names the place at fault."""
    if type(data) is kind:
        return data
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is tuple and isinstance(data, list):
        return tuple(from_data(arguments[0], item, f"{where}[{i}]") for i, item in enumerate(data))
    if origin is Mapping and isinstance(data, dict):
        return {key: from_data(arguments[1], item, f"{where}[{key!r}]") for key, item in data.items()}
    if is_dataclass(kind) and isinstance(data, dict):
        return _record(kind, data, where)
    if isinstance(kind, EnumType) and data in list(kind):
        return kind(data)
    is_number = float in (kind, *arguments)
    if is_number and data in NON_FINITE.values():
        return float(data["float"])
    if (data if origin is Literal else type(data)) in arguments or (is_number and isinstance(data, int)):
        return data
    raise ValueError(f"{where} cannot be {data!r:.40}")


def _record(kind: Any, data: dict[str, Any], where: str) -> Any:
    types = _field_types(kind)
    # No defaults: a file that has lost its "unfinished" would otherwise turn into a pass.
    if odd := types.keys() ^ data.keys():
        raise ValueError(f"{where} {'lacks' if min(odd) in types else 'has the unknown field'} {min(odd)!r}")
    return kind(**{name: from_data(types[name], item, f"{where}.{name}") for name, item in data.items()})


def write_json(report: Any, path: StrPath) -> None:
    # The verdict is for scripts. On reading it follows from the results again.
    document = {"format": FORMAT, "format_version": FORMAT_VERSION, "verdict": report.verdict, "report": report}
    write_atomically(path, json.dumps(to_data(document), ensure_ascii=False) + "\n")


def read_json(kind: Any, path: StrPath) -> Any:
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or is not JSON ({error}); give a run's report.json.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a {FORMAT}; give a run's report.json.")
    version: Any = document.get("format_version")
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path} has the format_version {version!r:.40}, and this release reads 1 to {FORMAT_VERSION}. "
            "It is damaged, or else newer: upgrade ccsgd-verify."
        )
    try:
        migrate(document["report"], version)
        return from_data(kind, document["report"], "report")
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged ({error}); write it again with a new run.") from None
