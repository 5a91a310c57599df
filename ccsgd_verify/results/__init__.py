"""What a run finds, as plain data: no NumPy values, so it crosses processes and goes to JSON as it is."""

from .._util.location import Location
from .account import Explanation, explanations_of
from .charts import Chart, Mark, Role, Series
from .description import Description
from .report import Report
from .result import Result, Stage, Verdict, worst
from .shift import Shift

__all__ = [
    "Chart",
    "Description",
    "Explanation",
    "Location",
    "Mark",
    "Report",
    "Result",
    "Role",
    "Series",
    "Shift",
    "Stage",
    "Verdict",
    "explanations_of",
    "worst",
]
