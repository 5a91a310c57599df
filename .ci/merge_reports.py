"""Merges the reports that one call of tox wrote into reports/report.html.

python .ci/merge_reports.py TOX_WORK_DIR
"""

import subprocess
import sys
from pathlib import Path

from ccsgd_verify import Verdict
from ccsgd_verify.cli import EXIT_STATUS

REPORTS = Path("reports")
PAGE = REPORTS / "report.html"

# tox builds the wheel once per call, so a report that is older than the wheel belongs to an earlier call.
built = max(wheel.stat().st_mtime for wheel in Path(sys.argv[1]).glob(".pkg/dist/*.whl"))
found = [*sorted(REPORTS.glob("py3*/report.json")), *REPORTS.glob("claims/report.json")]
if not (fresh := [file for file in found if file.stat().st_mtime > built]):
    sys.exit("This call of tox wrote no report. Name an environment that does, as in tox -e py311,report.")

status = subprocess.call(["ccsgd-verify", "report", *fresh, "--out", REPORTS])
# The environment that wrote an inconclusive report has judged it: claims allows a few such cases.
is_inconclusive = status == EXIT_STATUS[Verdict.INCONCLUSIVE] and PAGE.exists() and PAGE.stat().st_mtime > built
sys.exit(0 if is_inconclusive else status)
