#!/usr/bin/env bash
# Plays a user: a project outside the checkout installs the package, once from the wheel and once from the
# checkout's git URL, and verifies a sound and a faulty score under xdist.
#
#     .ci/scratch_project.sh WHEEL [FOLDER_TO_KEEP_THE_PAGES_IN]
set -euo pipefail

wheel=$(realpath -e "${1:?give the path of a wheel}")
keep=${2:+$(realpath -m "$2")}
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
cd "$project"
unset PYTHONPATH PYTEST_ADDOPTS

cat > test_scores.py <<'PY'
import numpy as np

import ccsgd_verify as cv


def sound(theta, z, y):
    return (z @ theta - y)[:, None] * z


def faulty(theta, z, y):
    return sound(theta, np.abs(z), y)


def sample(rng, n):
    z = rng.standard_normal((n, 2))
    return z, z @ [0.8, -0.5] + rng.standard_normal(n)


noise = cv.GaussianNoise(sd=[0.5, 0])


@cv.parametrize_with_checks([cv.Problem(score, dim=2, sample=sample, noise=noise) for score in (sound, faulty)])
def test_my_score(check):
    check()
PY

cat > read_page.py <<'PY'
import re
import sys
from html import unescape
from pathlib import Path

import ccsgd_verify as cv

assert Path(cv.__file__).is_relative_to(sys.prefix), cv.__file__
report, page = cv.Report.from_json("out.json"), unescape(Path("out.html").read_text(encoding="utf-8"))
results = {result.case_id: result for result in report.results}
assert (report.verdict, report.partial) == ("fail", False), report
assert [result.verdict for result in report.results if result.subject == "sound"] == ["pass"] * 7, str(report)
assert results["faulty/holomorphy"].verdict == results["faulty/identity"].verdict == "fail", str(report)

assert "fail" in re.search("<title>(.*?)</title>", page)[1].lower()
assert all(case_id in page for case_id in results)
assert results["faulty/holomorphy"].advice in page
assert results["faulty/holomorphy"].replay in re.sub("</?span[^>]*>", "", page)
assert "<svg" in page
PY

expect_status() {
    local expected=$1 status=0
    shift
    "$@" > log.txt 2>&1 || status=$?
    if [ "$status" != "$expected" ]; then
        cat log.txt
        echo "$* exited with $status, not $expected." >&2
        exit 1
    fi
}

try_it() {
    rm -f out.html out.json
    expect_status 1 .venv/bin/pytest -n 2 --ccsgd-report out.html
    .venv/bin/python read_page.py
    echo "From $1: $(tail -n 1 log.txt | tr -d =)"
    if [ -n "$keep" ]; then
        mkdir -p "$keep"
        cp out.html "$keep/$1.html"
    fi
}

python3 -m venv .venv
# Compiling the dependencies' bytecode would take longer than everything else.
expect_status 0 .venv/bin/pip install --no-compile "$wheel"
try_it wheel
expect_status 0 .venv/bin/pytest -k sound

expect_status 0 .venv/bin/pip uninstall --yes ccsgd-verify
expect_status 0 .venv/bin/pip install --no-compile "git+$(python3 -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' "$checkout")"
try_it git
