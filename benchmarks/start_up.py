"""What the command line and the pytest plugin cost before any check runs, each in a process of its own.

Each command in a new process. The 7,000 cases are those of 1,000 subjects.
"""

import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from .timing import Row, best_seconds

SUBJECTS, CASES = 1000, 7000
COMMAND = "from ccsgd_verify.cli import main; main()"
FILES = {
    "test_one.py": "def test_nothing(): pass",
    "test_plain.py": f"import pytest\n@pytest.mark.parametrize('n', range({CASES}))\ndef test_number(n): pass",
    "test_cases.py": f"""
import ccsgd_verify as cv
problems = [cv.Problem(lambda t, z: t - z**2, dim=1, noise=cv.GaussianNoise(sd=[0.3])) for _ in range({SUBJECTS})]
@cv.parametrize_with_checks(problems)
def test_score(check): check()
""",
}
PAIRS = {
    ("ccsgd-verify --help", "importing NumPy"): (["-c", COMMAND, "--help"], ["-c", "import numpy"]),
    ("ccsgd-verify list poisson, which loads every check", "importing scipy.optimize"): (
        ["-c", COMMAND, "list", "poisson"],
        ["-c", "import scipy.optimize"],
    ),
    ("pytest on a test that verifies nothing", "the same without the plugin"): (
        ["-m", "pytest", "test_one.py"],
        ["-m", "pytest", "test_one.py", "-p", "no:ccsgd"],
    ),
    (f"pytest, collecting {CASES:,} cases", "as many plain parametrised tests"): (
        ["-m", "pytest", "-q", "--collect-only", "test_cases.py"],
        ["-m", "pytest", "-q", "--collect-only", "test_plain.py"],
    ),
}


def ratios() -> list[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, text in FILES.items():
            Path(folder, name).write_text(text)
        for (work, baseline), commands in PAIRS.items():
            runs = (partial(_python, arguments, folder) for arguments in commands)
            ours, theirs = best_seconds(*runs, rounds=3, clock=_time_of_children)
            rows.append((work, baseline, "none", ours / theirs))
    return rows


def _python(arguments: list[str], folder: str) -> None:
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def _time_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
