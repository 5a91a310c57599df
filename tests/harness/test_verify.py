import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.harness.plan import plan

NOISE = cv.GaussianNoise(sd=[0.3])


def square(**options):
    return cv.Problem(lambda theta, z: theta - z**2, dim=1, noise=NOISE, **{"name": "square", **options})


def modulus(**options):
    return cv.Problem(lambda theta, z: theta - np.abs(z), dim=1, noise=NOISE, name="modulus", **options)


def untouchable(theta, z):
    raise SystemExit("the score was called")


def test_results_are_the_same_in_any_order_subset_and_number_of_processes():
    def by_id(subjects, **options):
        return {result.case_id: result for result in cv.verify(subjects, effort="quick", **options).results}

    whole = by_id([square(), modulus()])
    assert by_id([modulus(), square()], n_jobs=2) == whole
    assert by_id([square(), modulus()], checks="square/unbiasedness").items() < whole.items()
    assert by_id([square(), modulus()], seed=1)["square/unbiasedness"] != whole["square/unbiasedness"]


def test_the_replay_call_works_as_printed():
    subjects = [square(), modulus()]
    failure = next(r for r in cv.verify(subjects, effort="quick", seed=4, alpha=1e-6).results if r.verdict == "fail")
    assert eval(failure.replay, {"cv": cv, "subjects": subjects}).results == (failure,)


def test_planning_calls_no_score_and_gives_unique_safe_ids():
    subjects = [cv.Problem(untouchable, dim=2, name=name) for name in ("a b", "a b", "a/b", "$(é)")]
    ids = [case.id for case in plan(subjects, seed=0, effort="standard", alpha=1e-3).cases]
    assert len(set(ids)) == len(ids)
    assert {case_id.split("/")[0] for case_id in ids} == {"a_b", "a_b-2", "a_b-3", "subject"}


def test_more_subjects_share_one_budget():
    few, many = (plan([square()] * n, seed=0, effort="quick", alpha=1e-6).cases[0].level for n in (1, 100))
    assert many == pytest.approx(few / 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checks": ["identiy"]}, "'identiy' is neither a check"),
        ({"checks": []}, "checks is empty"),
        ({"checks": 3}, "checks must be names"),
        ({"timeout": 0}, "timeout must be positive"),
        ({"timeout": float("nan")}, "timeout must be"),
        ({"subjects": {square(), square()}}, "Two subjects in a set are named 'square'"),
        ({"effort": "fast"}, "effort must be one of"),
        ({"alpha": 0}, "alpha must be positive"),
        ({"alpha": 2}, "alpha must be below 1"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"seed": 0.5}, "seed must be a whole number"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"subjects": []}, "subjects is empty"),
        ({"subjects": untouchable}, "subjects must be"),
        ({"subjects": square(expected_failures={"poles": "why"})}, "expected_failures"),
    ],
)
def test_wrong_arguments_are_refused_before_any_work(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cv.verify(**{"subjects": cv.Problem(untouchable, dim=1), **options})


def test_expected_failures_do_not_fail_the_report_whether_or_not_they_fail():
    expected = {"holomorphy": "has a kink", "growth": "might have a pole"}
    report = cv.verify(modulus(expected_failures=expected), checks=list(expected))
    assert [(r.verdict, r.expected_failure) for r in report.results] == [
        ("fail", "has a kink"),
        ("pass", "might have a pole"),
    ]
    assert report.verdict == "pass"


def test_a_broken_contract_fails_the_report_even_when_it_was_not_selected():
    report = cv.verify(cv.Problem(lambda theta, z: 1 / 0, dim=1, noise=NOISE), checks="identity")
    assert (report.verdict, report.verdict_of("contract"), report.verdict_of("identity")) == ("fail", "fail", "skipped")


def test_a_score_that_raises_only_far_out_is_inconclusive_and_says_where():
    def fussy(theta, z):
        if np.abs(z.imag).max() > 2:
            raise RuntimeError("too far")
        return theta - z

    (result,) = cv.verify(cv.Problem(fussy, dim=1, noise=NOISE), checks="holomorphy").results
    assert result.verdict == "inconclusive"
    assert "fussy" in result.message


def test_ctrl_c_stops_the_caller_too_and_carries_the_finished_cases():
    def interrupted(theta, z):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        cv.verify([square(), cv.Problem(interrupted, dim=1, noise=NOISE)], checks="growth")
    report = caught.value.report
    assert [(r.case_id, r.verdict) for r in report.results] == [("square/growth", "pass")]
    assert (report.unfinished, report.verdict, report.verdict_of("growth")) == (
        ("interrupted/growth",),
        *["inconclusive"] * 2,
    )


def test_a_check_that_was_not_selected_is_skipped_and_a_misspelt_one_is_an_error(tmp_path):
    report = cv.verify(square(), checks="growth")
    assert report.verdict_of("identity") == "skipped"
    with pytest.raises(ValueError, match="identiy"):
        report.verdict_of("identiy")
    report.to_html(tmp_path / "page.html")
    assert "Not part of this run: contract, holomorphy, identity" in (tmp_path / "page.html").read_text(
        encoding="utf-8"
    )
