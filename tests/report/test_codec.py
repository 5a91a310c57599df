import json
import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ccsgd_verify import Result
from ccsgd_verify.results import Report, Verdict
from ccsgd_verify.results.codec import from_data, to_data

SAMPLE = Path(__file__).with_name("format_1.json")


def test_everything_comes_back_from_strict_json(mixed, tmp_path):
    path = tmp_path / "new" / "folder" / "report.json"
    mixed.to_json(path)
    document = json.loads(path.read_text(encoding="utf-8"), parse_constant=pytest.fail)
    assert (document["format_version"], document["verdict"]) == (1, "fail")
    restored = Report.from_json(str(path))
    assert restored == mixed
    assert repr(restored.results) == repr(mixed.results)  # types too: tuples, verdicts, "nan" as text
    assert restored != replace(mixed, seed=8)
    assert restored != replace(mixed, results=mixed.results[1:])


def test_the_committed_sample_still_reads_and_is_written_the_same(tmp_path):
    report = Report.from_json(SAMPLE)
    assert any(result.charts for result in report.results)
    report.to_json(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_bytes()) == json.loads(SAMPLE.read_bytes())


def test_text_that_utf8_refuses_survives(make_result, make_report, tmp_path):
    report = make_report(make_result("θ/identity", message="no file named \udcff.py"))
    report.to_json(tmp_path / "report.json")
    assert Report.from_json(tmp_path / "report.json") == report


def test_numpy_numbers_become_plain_ones(make_result):
    evidence = {"rows": np.int64(3), "size": np.float32(0.5), "name": np.str_("a"), "top": np.float64("inf")}
    data = to_data(make_result("a/identity", evidence=evidence))
    assert [type(value) for value in data["evidence"].values()] == [int, float, str, dict]
    assert type(data["verdict"]) is str
    restored = from_data(Result, data, "result")
    assert restored.evidence == {"rows": 3, "size": 0.5, "name": "a", "top": math.inf}
    assert restored.verdict is Verdict.PASS


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"format_version": 1', '"format_version": 2', "version 2, newer .* upgrade"),
        ('"format_version": 1', '"format_version": "one"', "damaged .*format_version"),
        ('"format": "ccsgd-verify report", ', "", "is not a ccsgd-verify report"),
        ('"report": {', '"report": ', "damaged or is not JSON"),
        ('"verdict": "skipped"', '"verdict": "fine"', r"damaged .*results\[2\].verdict cannot be 'fine'"),
        ('"seed": 7', '"seed": "7"', "damaged .*seed"),
        ('"role": "theory"', '"role": []', "damaged .*role"),
        ('{"float": "inf"}', '{"float": "big"}', "damaged .*estimate"),
        (', "unfinished": ["faulty/convergence/dense"]', "", "damaged .*lacks 'unfinished'"),
        ('"seed": 7', '"seed": 7, "extra": 1', "damaged .*unknown field 'extra'"),
    ],
)
def test_a_bad_file_gets_a_clear_sentence(mixed, tmp_path, old, new, complaint):
    path = tmp_path / "report.json"
    mixed.to_json(path)
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=f"report.json .*{complaint}"):
        Report.from_json(path)


@pytest.mark.parametrize("content", [b"", b"[]", b"<html>", b"\x89PNG\xff"])
def test_a_foreign_file_is_refused(tmp_path, content):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(ValueError, match=r"give a run's report\.json"):
        Report.from_json(tmp_path / "other")


def test_reading_results_loads_no_numerical_library():
    code = "import sys, ccsgd_verify.results; print({'numpy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
