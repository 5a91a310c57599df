"""Shows a calibration's rates in the terminal, and stores them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from .._util.files import write_atomically
from .summary import Rate

Tables = Mapping[str, Sequence[Rate]]


def print_tables(tables: Tables, console: Console) -> None:
    for title, rates in tables.items():
        table = Table("", "count", "95% interval", "target", "where", title=title, title_justify="left", box=None)
        for rate in rates:
            low, high = rate.interval()
            where = ", ".join(f"{place} {count}" for place, count in (rate.where or {}).items())
            target = f"{_target(rate)} MISSED" if rate.missed else _target(rate)
            table.add_row(rate.name, f"{rate.count}/{rate.total}", f"{100 * low:.3g}–{100 * high:.3g}%", target, where)
        console.print(table, "")


def write_tables(tables: Tables, command: str, path: Path) -> None:
    rows = {title: {rate.name: _stored(rate) for rate in rates} for title, rates in tables.items()}
    write_atomically(path, json.dumps({"command": command, **rows}, indent=1, ensure_ascii=False) + "\n")


def _stored(rate: Rate) -> dict[str, object]:
    row: dict[str, object] = {"count": rate.count, "of": rate.total}
    row["95% interval"] = [round(end, 5) for end in rate.interval()]
    if target := _target(rate):
        row |= {"target": target, "missed": rate.missed}
    if rate.where:
        row["where"] = rate.where
    return row


def _target(rate: Rate) -> str:
    if rate.at_least:
        return f"≥ {100 * rate.at_least:g}%"
    return f"≤ {100 * rate.at_most:g}%" if rate.at_most < 1 else ""
