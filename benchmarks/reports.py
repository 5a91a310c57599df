"""Writing and reading reports of thousands of cases, and of thousands of parameters.

The built-in Poisson problem's report at quick effort, copied under 200 names, or given 2,000 names and shifts.
"""

import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import ccsgd_verify as cv
from ccsgd_verify.report.html import render
from ccsgd_verify.results import Shift
from ccsgd_verify.subjects.builtin import BUILT_IN

from .timing import Row, best_seconds

MANY_SUBJECTS = 200
MANY_PARAMETERS = 2000


def ratios() -> list[Row]:
    one = cv.verify(BUILT_IN["poisson"](), effort="quick")
    tenth, whole = _copies(one, MANY_SUBJECTS // 10), _copies(one, MANY_SUBJECTS)
    cases = f"{len(whole.results):,} cases"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        whole.to_json(path)
        data = json.loads(path.read_bytes())
        write, dump, read, load = best_seconds(
            partial(whole.to_json, path),
            partial(json.dumps, data),
            partial(cv.Report.from_json, path),
            lambda: json.loads(path.read_bytes()),
            rounds=2,
        )
    pages = (partial(render, [report]) for report in (whole, tenth))
    whole_page, tenth_page = best_seconds(*pages, rounds=2)
    wide = _with_parameters(one, MANY_PARAMETERS)
    wide_page, page = best_seconds(partial(render, [wide]), partial(render, [one]), rounds=2)
    return [
        (f"to_json, {cases}", "json.dumps of the same data", "none", write / dump),
        (f"from_json, {cases}", "json.loads, which checks no field", "none", read / load),
        (f"to_html, {cases}", "a tenth of them", "at most 11×", whole_page / tenth_page),
        (f"to_html, {MANY_PARAMETERS:,} parameters", "3 parameters", "none", wide_page / page),
        ("the same: size of the page", "the same", "none", len(render([wide])) / len(render([one]))),
    ]


def _copies(report: cv.Report, count: int) -> cv.Report:
    """The report of one subject, as if it had been verified under so many names."""
    (description,) = report.subjects
    names = [f"subject{index}" for index in range(count)]
    results = tuple(
        replace(result, subject=name, case_id=result.case_id.replace(description.subject, name))
        for name in names
        for result in report.results
    )
    return replace(report, results=results, subjects=tuple(replace(description, subject=name) for name in names))


def _with_parameters(report: cv.Report, count: int) -> cv.Report:
    """Only names and shifts grow with the number of parameters."""
    (description,) = report.subjects
    names = tuple(f"x{index}" for index in range(count))
    shifts = tuple(Shift(name, 1.0, 1.0, index / count, matters=False) for index, name in enumerate(names))
    results = tuple(replace(result, shifts=shifts if result.shifts else ()) for result in report.results)
    return replace(report, results=results, subjects=(replace(description, columns=names, parameters=names),))
