import pytest

from ccsgd_verify.results import Location, Result, Shift, Verdict, explanations_of
from ccsgd_verify.results.causes import HOW_TO_ACCEPT, NOT_HOLOMORPHIC

KINK, POLE = Location("model.py", 3, "np.clip(x, 0, 1)"), Location("model.py", 5, "1 / x")


def result(case_id, verdict, **fields):
    subject, check = case_id.split("/")[:2]
    return Result(subject=subject, check=check, case_id=case_id, verdict=Verdict(verdict), message=case_id, **fields)


def grouped(*results):
    subjects = dict.fromkeys(r.subject for r in results)
    cases = [[r.case_id for r in told.results] for told in explanations_of(results)]
    return [[ids for ids in cases if ids[0].startswith(f"{subject}/")] for subject in subjects]


def test_each_cause_is_told_once_with_all_that_follows_from_it():
    results = [
        result("a/holomorphy", "fail", cause=NOT_HOLOMORPHIC, locations=(KINK,), advice=f"Or {HOW_TO_ACCEPT}"),
        result("a/growth", "fail", cause=NOT_HOLOMORPHIC, locations=(POLE,)),
        result("a/identity", "pass"),
        result("a/unbiasedness", "inconclusive"),
        result("a/convergence", "fail", cause="a reversed sign"),
        result("b/unbiasedness", "inconclusive"),
    ]
    assert grouped(*results) == [
        [["a/holomorphy", "a/growth", "a/unbiasedness"], ["a/convergence"]],
        [["b/unbiasedness"]],
    ]
    told = explanations_of(results)[0]
    assert (told.headline, told.locations) == ("a/holomorphy", (KINK, POLE))
    assert "growth fails, and unbiasedness is inconclusive" in told.note
    assert "model.py, line 5: `1 / x`" in told.note
    assert "identity check passes all the same" in told.note
    assert told.advice == "Or list holomorphy, growth and unbiasedness under expected_failures, each with your reason."


def test_checks_that_name_no_cause_stay_apart_unless_one_is_known_to_upset_the_other():
    assert grouped(result("a/layers", "fail"), result("a/epochs", "fail")) == [[["a/layers"], ["a/epochs"]]]
    assert grouped(result("a/sampler/dense", "fail"), result("a/convergence", "fail")) == [
        [["a/sampler/dense", "a/convergence"]]
    ]
    assert grouped(result("a/sampler", "inconclusive"), result("a/convergence", "fail")) == [
        [["a/convergence"], ["a/sampler"]]
    ]


@pytest.mark.parametrize(("verdict", "first"), [("fail", "holomorphy"), ("inconclusive", "growth")])
def test_growth_explains_only_a_holomorphy_check_that_it_left_unsettled(verdict, first):
    (((lead, _),),) = grouped(result("a/holomorphy", verdict), result("a/growth", "fail"))
    assert lead == f"a/{first}"


def test_an_expected_failure_does_not_hide_one_that_was_not_expected():
    expected = result("a/holomorphy", "fail", cause=NOT_HOLOMORPHIC, expected_failure="poles")
    passes = [result("a/growth", "pass"), result("a/identity", "pass")]
    results = [expected, *passes, result("a/convergence", "inconclusive", advice="More effort.")]
    (told,) = explanations_of(results)
    assert (told.status.word, told.headline) == ("inconclusive", "a/convergence")
    assert told.advice.startswith("More effort. To accept this too, list holomorphy and convergence under")


def test_accepting_every_claim_is_not_promised_a_pass():
    failures = [result(f"a/{check}", "fail", advice=HOW_TO_ACCEPT) for check in ("holomorphy", "growth", "identity")]
    assert "will then be inconclusive" in explanations_of(failures)[0].advice


def test_a_selection_of_checks_does_not_shorten_the_list_to_accept():
    (told,) = explanations_of([result("a/holomorphy", "fail", advice=HOW_TO_ACCEPT)])
    assert told.advice == HOW_TO_ACCEPT


@pytest.mark.parametrize(
    ("clean", "corrected", "shown"), [(0.035, 0.031, "0.0310"), (120.0, 120.04, "120.04"), (200.0, 100.0, "100")]
)
def test_a_shift_that_matters_has_the_digits_to_show_it(clean, corrected, shown):
    assert Shift("x", clean, corrected, None, matters=True).figure(corrected) == shown


def test_all_the_cards_of_a_subject_give_one_list_to_accept():
    results = [
        result("a/holomorphy", "fail", cause="a pole", advice=HOW_TO_ACCEPT),
        result("a/growth", "pass"),
        result("a/identity", "inconclusive", cause="a kink", advice=HOW_TO_ACCEPT),
        result("a/convergence", "fail", cause="a reversed sign", advice="Turn it."),
    ]
    assert {told.advice for told in explanations_of(results)} == {
        "list holomorphy and identity under expected_failures, each with your reason.",
        "Turn it.",
    }
