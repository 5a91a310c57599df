"""Merged and interrupted runs, and the outcome of a loop."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.checks.descriptions import describe
from ccsgd_verify.report import html
from ccsgd_verify.report.runs import in_brief, run_names
from ccsgd_verify.results import Description


def part(page, pattern):
    return " ".join(unescape(re.sub("<[^>]*>", " ", re.search(pattern, page, re.DOTALL)[0])).split())


@pytest.fixture
def run(make_result, make_report):
    return make_report(make_result("a/identity"))


def with_noise(sd):
    return {"subjects": (Description(subject="a", noise=f"Gaussian error with sd {sd} in x; the other is exact"),)}


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        ([{}, {"seed": 8}], ["seed 7", "seed 8"]),
        ([{}, {"effort": "thorough", "seed": 8}], ["quick effort", "thorough effort"]),
        ([{}, {"versions": {"Python": "3.12.1", "numpy": "2.3.0"}}], ["numpy 2.1.0", "numpy 2.3.0"]),
        ([with_noise(1), with_noise(2)], ["Gaussian error with sd 1 in x", "Gaussian error with sd 2 in x"]),
        (
            [{}, {"seed": 8}, {"effort": "thorough"}],
            ["quick effort, seed 7", "quick effort, seed 8", "thorough effort"],
        ),
        ([{}, {"versions": {"Python": "3.14.0"}, "seed": 8, **with_noise(1)}], ["Python 3.12.1", "Python 3.14.0"]),
        ([{}, {}], ["run 1", "run 2"]),
    ],
)
def test_runs_are_named_by_what_differs(run, changes, names):
    assert run_names([replace(run, **change) for change in changes]) == names


def test_runs_with_the_same_settings_take_their_folders_names(run):
    assert run_names([run, run], ["/home/ann/before/report.json", "after/report.json"]) == ["before", "after"]


def test_a_cell_keeps_the_words_that_tell_runs_apart():
    assert in_brief(["Gaussian error with sd 1 in x", "Gaussian error with sd 2 in x"]) == ["1", "2"]
    assert in_brief(["seed 7", "seed 8"]) == ["seed 7", "seed 8"]


def test_differing_results_stand_side_by_side_and_no_setting_is_hidden(make_result, make_report, charts):
    old = make_report(make_result("a/identity", message="No bias.", estimate=0.125, charts=charts[:1]))
    new = make_report(make_result("a/identity", "fail", message="A bias.", estimate=0.75, charts=charts[1:]))
    page = html.render([old, replace(new, effort="thorough", seed=8)])
    assert part(page, '<section id="beside">.*?</section>').endswith(
        "case quick effort thorough effort a: identity ✓ pass No bias. ✕ fail A bias."
    )
    assert re.search("0.125.*Error against steps.*0.75.*Bias by component", part(page, '"runs beside">.*?</details>'))
    assert "With seed 8" in part(page, "<header>.*</header>")


def test_an_interrupted_page_names_what_is_left_and_the_call_that_runs_it():
    calls = []

    def score(theta, z):
        if calls:
            raise KeyboardInterrupt
        return theta - z

    subjects = [cv.Problem(lambda theta, z: theta - z, dim=1, name="done"), cv.Problem(score, dim=1, name="cut")]
    calls.append(1)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        cv.verify(subjects, checks=["contract", "holomorphy"], effort="quick")
    report = interrupt.value.report
    header = part(html.render([report]), "<header>.*</header>")
    assert "did not finish. cut: contract, holomorphy To finish it" in header
    assert report.finish in header
    calls.clear()
    rest = eval(report.finish)
    assert (rest.verdict, tuple(result.case_id for result in rest.results)) == ("pass", report.unfinished)


def test_whether_the_correction_helped_a_loop_stands_beside_a_pass(make_result, make_report):
    z = np.random.default_rng(0).standard_normal((200, 1))
    problem = cv.Problem.from_data(cv.scores.least_squares, z, z[:, 0], noise=cv.GaussianNoise(sd=[1.0]))
    loop = cv.Training(lambda score, w, y, seed: 0, problem, name="adam")
    helped = make_result("adam/convergence", message="It removes 97%. Scope: all.", evidence={"scope": "all"})
    report = replace(make_report(make_result("a/convergence"), helped), subjects=(describe(loop),))
    header = part(html.render([report]), "<header>.*</header>")
    assert "Did the correction help the loop “adam”? ✓ pass It removes 97%." in header
    assert header.count("Did the") == 1
