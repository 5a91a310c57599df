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

FORMAT_1, FORMAT_2, SAMPLE = (Path(__file__).with_name(f"format_{version}.json") for version in (1, 2, 3))


def test_everything_comes_back_from_strict_json(mixed, tmp_path):
    path = tmp_path / "new" / "folder" / "report.json"
    mixed.to_json(path)
    document = json.loads(path.read_text(encoding="utf-8"), parse_constant=pytest.fail)
    assert (document["format_version"], document["verdict"]) == (3, "fail")
    restored = Report.from_json(str(path))
    assert restored == mixed
    assert repr(restored.results) == repr(mixed.results)  # types too: tuples, verdicts, "nan" as text
    assert restored != replace(mixed, seed=8)
    assert restored != replace(mixed, results=mixed.results[1:])


def test_the_committed_sample_still_reads_and_is_written_the_same(tmp_path):
    report = Report.from_json(SAMPLE)
    for field in ("charts", "cause", "locations", "shifts", "proved"):
        assert any(getattr(result, field) for result in report.results)
    assert all(description.noise for description in report.subjects)
    report.to_json(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_bytes()) == json.loads(SAMPLE.read_bytes())


def test_format_1_opens_whole(tmp_path):
    stored = json.loads(FORMAT_1.read_bytes())
    report = Report.from_json(FORMAT_1)
    assert report.verdict == stored["verdict"]
    data = to_data(report)
    assert (data.pop("subjects"), data.pop("finish")) == ([], "")
    for result in data["results"]:
        assert [result.pop(field) for field in ("cause", "locations", "shifts", "one_sided")] == ["", [], [], False]
        assert result.pop("proved") is False
    assert data == stored["report"]
    report.to_html(tmp_path / "report.html")


def test_format_2_opens_whole(tmp_path):
    report = Report.from_json(FORMAT_2)
    data = to_data(report)
    assert {result.pop("proved") for result in data["results"]} == {False}
    assert {data.pop("finish"), *(subject.pop("outcome") for subject in data["subjects"])} == {""}
    assert data == json.loads(FORMAT_2.read_bytes())["report"]
    report.to_html(tmp_path / "report.html")


def test_a_one_sided_test_in_format_1_is_recognised(tmp_path):
    stored = json.loads(FORMAT_1.read_bytes())
    stored["report"]["results"][0].update(estimate=-0.689, tolerance=0.0)
    (tmp_path / "report.json").write_text(json.dumps(stored))
    assert Report.from_json(tmp_path / "report.json").results[0].one_sided


@pytest.mark.parametrize("damaged", [None, {"results": 3}, {"results": [3]}, {"results": [{}]}])
def test_a_damaged_format_1_is_not_mended(tmp_path, damaged):
    stored = json.loads(FORMAT_1.read_bytes())
    stored["report"] = damaged and {**stored["report"], **damaged}
    (tmp_path / "report.json").write_text(json.dumps(stored))
    with pytest.raises(ValueError, match="is damaged"):
        Report.from_json(tmp_path / "report.json")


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
        ('"format_version": 3', '"format_version": 4', "format_version 4, .* newer: upgrade"),
        ('"format_version": 3', '"format_version": "one"', "format_version 'one'.* damaged"),
        ('"format_version": 3', '"format_version": 0', "format_version 0.* damaged"),
        ('"cause": "", ', "", "damaged .*lacks 'cause'"),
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
