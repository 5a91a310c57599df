"""What a run needs in order to pass, and whose fault an exception is."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify._util.redaction import redacted
from ccsgd_verify.checks.suites import SUITES
from ccsgd_verify.harness import stages
from ccsgd_verify.harness.faults import traceback_text
from ccsgd_verify.harness.plan import plan
from ccsgd_verify.harness.subject_run import SubjectRun
from ccsgd_verify.report.html import render


def report_of(*cases):
    """Each case is "subject/check verdict", followed by "expected" if it is an expected failure."""
    results = []
    for case in cases:
        case_id, verdict, *expected = case.split()
        subject, check = case_id.split("/")
        fields = {"verdict": cv.Verdict(verdict), "message": "", "expected_failure": "why" if expected else None}
        results.append(cv.Result(subject=subject, check=check, case_id=case_id, **fields))
    return cv.Report(results=tuple(results), seed=0, effort="quick", alpha=1e-3)


def problem(score=lambda theta, z: theta - z**2, sd=0.3, **options):
    return cv.Problem(score, dim=1, noise=cv.GaussianNoise(sd=[sd]), **options)


@pytest.mark.parametrize(
    ("cases", "verdict"),
    [
        (["a/contract pass"], "inconclusive"),
        (["a/wiring pass", "a/sampler skipped"], "inconclusive"),
        (["a/wiring pass", "a/sampler pass"], "pass"),
        (["a/identity pass", "b/contract pass", "b/identity skipped"], "inconclusive"),
        (["a/identity pass", "b/identity skipped expected"], "inconclusive"),
        (["a/identity pass", "b/identity fail expected"], "pass"),
        (["a/identity pass", "a/growth inconclusive expected"], "pass"),
        (["a/identity pass", "a/growth inconclusive"], "inconclusive"),
        (["a/contract pass", "a/growth inconclusive expected"], "inconclusive"),
    ],
)
def test_a_pass_needs_a_claim_for_every_subject(cases, verdict):
    assert report_of(*cases).verdict == verdict


def test_a_subject_at_zero_noise_does_not_ride_on_another_and_is_named():
    report = cv.verify([problem(name="noisy"), problem(sd=0, name="silent")], checks=["contract", "identity"])
    assert (report.verdict, report.unchecked_subjects) == ("inconclusive", ("silent",))
    assert "checked for silent" in str(report)
    assert "checked for silent" in render([report])


def test_a_fault_of_ours_has_a_traceback_without_folders_and_is_never_expected(monkeypatch):
    monkeypatch.setattr(stages, "LOOKS", None)
    report = cv.verify(problem(expected_failures={"unbiasedness": "why"}), checks=["growth", "unbiasedness"])
    result = report.results[-1]
    assert (report.verdict, result.verdict, result.expected_failure) == ("inconclusive", "inconclusive", None)
    for shown in (str(report), render([report])):
        assert "ccsgd_verify.harness.stages, line" in shown
        assert str(Path(cv.__file__).parent) not in shown


def test_a_value_error_of_ours_in_the_pilot_study_is_not_blamed_on_the_user(monkeypatch):
    monkeypatch.setitem(SUITES, cv.Problem, replace(SUITES[cv.Problem], pilot=np.linalg.solve))
    (result,) = cv.verify(problem(), checks="contract").results
    assert "own code" in result.message
    assert "numpy.linalg" in result.traceback


def test_a_folder_in_the_text_of_an_exception_is_left_out():
    error = FileNotFoundError(2, "No such file", "/home/someone/project/cache.bin")
    assert redacted(traceback_text(error)).endswith("FileNotFoundError: ‹not stored›")


@pytest.mark.parametrize(("stop", "verdict"), [(np.linalg.inv, "pass"), (sys.exit, "inconclusive")])
def test_an_exception_of_the_users_is_one_line_and_an_exit_is_never_expected(stop, verdict):
    def fussy(theta, z):
        if np.abs(z.imag).max() > 2:
            stop(0)
        return theta - z

    report = cv.verify([problem(), problem(fussy, expected_failures={"holomorphy": "why"})], checks="holomorphy")
    result = report.results[-1]
    assert (report.verdict, result.verdict, result.traceback) == (verdict, "inconclusive", "")
    assert "(test_verdict_rules.py, line" in result.message


def test_a_sample_of_the_wrong_shape_in_a_later_check_is_not_blamed_on_us():
    def sample(rng, n):
        return rng.standard_normal((n, 2 if wrong else 1))

    wrong = False
    (case,) = plan(problem(sample=sample), seed=0, effort="quick", alpha=1e-3, checks="unbiasedness").cases
    subject_run = SubjectRun.open(case)
    wrong = True
    result = subject_run.result(case)
    assert (result.verdict, result.traceback) == ("inconclusive", "")
