"""What a run finds, as plain data: no NumPy values, so it crosses processes and goes to JSON as it is."""

from .charts import Chart, Mark, Role, Series
from .report import Report
from .result import Result, Stage, Verdict, worst

__all__ = ["Chart", "Mark", "Report", "Result", "Role", "Series", "Stage", "Verdict", "worst"]
