"""The built-in problems on two cores against one. It needs both cores to itself.

Every built-in problem, once each way, by the wall clock. It needs both cores to itself.
"""

import subprocess
import sysconfig
import tempfile
import time
from functools import partial
from pathlib import Path

from .timing import Row, best_seconds

COMMAND = Path(sysconfig.get_path("scripts")) / "ccsgd-verify"


def ratios() -> list[Row]:
    one, two = best_seconds(partial(_run, 1), partial(_run, 2), rounds=1, clock=time.perf_counter)
    return [("ccsgd-verify run --jobs 2", "--jobs 1", "at least 1.7× faster", one / two)]


def _run(jobs: int) -> None:
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([COMMAND, "run", "--jobs", str(jobs), "--out", out], check=True, stdout=subprocess.DEVNULL)
