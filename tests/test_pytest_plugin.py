"""The plugin as its users meet it. Runs are in this process, unless they need a process of their own."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import ccsgd_verify as cv

pytest_plugins = ["pytester"]

QUICK = "--ccsgd-effort=quick"
SUBJECTS = """
import os
import numpy as np
import pytest
import ccsgd_verify as cv

def problem(score, name, **more):
    return cv.Problem(score, dim=2, noise=cv.GaussianNoise(sd=[0.3, 0]), name=name, **more)

def kinked(theta, z):
    return theta * np.abs(z)

sound = problem(cv.scores.least_squares, "sound")
faulty = problem(kinked, "faulty")
broken = problem(lambda theta, z: 1 / 0, "broken")
"""


def module(arguments, preamble="", name="test_it", body="check()"):
    return f"{preamble}\n@cv.parametrize_with_checks({arguments})\ndef {name}(check):\n    {body}\n"


@pytest.fixture(scope="module", autouse=True)
def _libraries_loaded():
    """pytester forgets the modules that a run imports, and compiled ones cannot be imported twice."""
    cv.verify(cv.Problem(cv.scores.least_squares, dim=1), effort="quick")._repr_html_()


@pytest.fixture
def run(pytester):
    """Runs pytest on the subjects and some tests, and returns the outcome with the report."""

    def run(tests, *options, apart=False):
        pytester.makepyfile(test_score=SUBJECTS + tests)
        options = (QUICK, "--ccsgd-report=out/page.html", *options)
        outcome = (
            pytester.runpytest_subprocess(*options) if apart else pytester.runpytest(*options, no_reraise_ctrlc=True)
        )
        return outcome, cv.Report.from_json(pytester.path / "out/page.json")

    return run


def verdicts(report):
    return {result.case_id: result.verdict for result in report.results}


def without_replays(report):
    return replace(report, results=tuple(replace(result, replay="") for result in report.results))


def subjects(*names):
    namespace = {}
    exec(compile(SUBJECTS.lstrip(), "test_score.py", "exec"), namespace)
    return [namespace[name] for name in names]


def shell(command, folder):
    activated = {**os.environ, "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    return subprocess.run(command, shell=True, cwd=folder, env=activated, capture_output=True, text=True)


def test_serial_and_xdist_runs_equal_verify(run, pytester):
    tests = module("[sound, faulty, broken], checks=['contract', 'holomorphy', 'unbiasedness'], alpha=1e-5")
    serial, report = run(tests, "--ccsgd-seed=7")
    page = (pytester.path / "out/page.html").read_text(encoding="utf-8")
    parallel, parallel_report = run(tests, "--ccsgd-seed=7", "-n2", apart=True)

    checks = ["contract", "holomorphy", "unbiasedness"]
    direct = cv.verify(subjects("sound", "faulty", "broken"), checks=checks, seed=7, effort="quick", alpha=1e-5)
    assert without_replays(report) == without_replays(direct)
    assert parallel_report == report
    assert (pytester.path / "out/page.html").read_text(encoding="utf-8") == page
    for outcome in (serial, parallel):
        outcome.assert_outcomes(passed=4, failed=3, skipped=2)
        outcome.stdout.fnmatch_lines(["9 cases: 3 fail, 4 pass, 2 skipped", "Verdict: FAIL*"])


def test_k_selects_by_case_id_and_changes_no_result(run):
    outcome, report = run(module("[sound, faulty], alpha=1e-6"), "-k", "sound/unbiasedness")
    outcome.assert_outcomes(passed=1, deselected=13)
    together = cv.verify(subjects("sound", "faulty"), checks="sound/unbiasedness", effort="quick", alpha=1e-6)
    alone = cv.verify(subjects("sound"), checks="unbiasedness", effort="quick", alpha=1e-6)
    assert without_replays(report) == without_replays(together)
    assert report.results[0].level < alone.results[0].level


def test_ids_follow_the_effort(pytester):
    pytester.makepyfile(SUBJECTS + module("cv.Problem(kinked, dim=2), checks='unbiasedness'"))
    quick, standard = ([item.name for item in pytester.inline_genitems(*options)[0]] for options in ([QUICK], []))
    assert quick == ["test_it[kinked/unbiasedness/dense]"]
    assert set(standard) > set(quick)


def test_expected_failures(run):
    expecting = "problem(kinked, 'p', expected_failures={'holomorphy': 'a kink', 'growth': 'a guess'})"
    outcome, report = run(module(f"{expecting}, checks=['holomorphy', 'growth']"), "-rx", "-o", "xfail_strict=true")
    outcome.assert_outcomes(xfailed=1, xpassed=1)
    outcome.stdout.fnmatch_lines(["PASSED AFTER ALL p/growth", "XFAIL *holomorphy* a kink"])
    assert (outcome.ret, report.verdict) == (0, "pass")


def test_an_expected_failure_covers_an_inconclusive_check(run):
    fussy = """
def fussy(theta, z):
    assert np.abs(z.imag).max() < 2
    return theta - z
"""
    tests = "[sound, problem(fussy, 'fussy', expected_failures=%s)], checks='holomorphy'"
    outcome, report = run(module(tests % {"holomorphy": "it raises far out"}, fussy))
    outcome.assert_outcomes(passed=1, xfailed=1)
    assert (report.verdict, verdicts(report)["fussy/holomorphy"]) == ("pass", "inconclusive")
    outcome, report = run(module(tests % {}, fussy))
    outcome.assert_outcomes(passed=1, failed=1)
    assert report.verdict == "inconclusive"


@pytest.mark.parametrize(("arguments", "options"), [("broken", ["-k", "identity"]), ("broken, checks='identity'", [])])
def test_a_failed_prerequisite_without_a_test_fails_the_tests_behind_it(run, arguments, options):
    outcome, report = run(module(arguments), *options)
    assert outcome.ret == 1
    outcome.stdout.fnmatch_lines(["FAIL broken/contract: *ZeroDivisionError*", "*test_it?broken/identity*"])
    assert verdicts(report) == {"broken/contract": "fail", "broken/identity": "skipped"}
    assert "[broken/identity]" in report.results[0].replay


def test_skipping_a_failed_prerequisites_test_does_not_turn_the_run_green(run):
    outcome, report = run(module("broken", body="pytest.skip() if 'contract' in repr(check) else check()"))
    outcome.assert_outcomes(skipped=7)
    assert (outcome.ret, report.verdict) == (1, "fail")


@pytest.mark.parametrize(("options", "status"), [((), 1), (("-k", "contract"), 0)])
def test_a_subject_to_which_no_claim_applies_does_not_turn_the_run_green(run, options, status):
    noiseless = "cv.Problem(kinked, dim=2, noise=cv.GaussianNoise(sd=[0, 0]))"
    outcome, report = run(module(noiseless), *options)
    assert (outcome.ret, report.verdict) == (status, "inconclusive")


def test_loops_are_subjects_too(run):
    loops = "[cv.Implementation(lambda score, theta0, *rest: theta0), cv.BlackBox(lambda theta0, *rest: theta0, sound)]"
    outcome, report = run(module(loops), "-k", "not wiring")
    assert outcome.ret == 1
    assert verdicts(report)["implementation/wiring"] == verdicts(report)["blackbox/wiring"] == "fail"


def test_subjects_with_one_name_keep_their_own_results(run):
    tests = module("problem(kinked, 'sound'), checks='holomorphy'", name="test_first")
    tests += """
class TestMore:
    @pytest.mark.parametrize("again", [1, 2])
    @cv.parametrize_with_checks((subject for subject in [sound]), checks="holomorphy")
    def test_second(self, check, again):
        assert check().verdict == "pass"
"""
    outcome, report = run(tests)
    outcome.assert_outcomes(failed=1, passed=2)
    assert verdicts(report) == {
        "sound.test_first/holomorphy": "fail",
        "sound.test_second/holomorphy": "pass",
        "sound.test_second-2/holomorphy": "pass",
    }
    assert report.alpha == 2e-3
    assert run(tests, "-k", "first")[1].results == report.results[:1]


def test_a_subject_has_one_pilot_study_and_on_one_blas_thread(run, monkeypatch):
    from threadpoolctl import threadpool_info, threadpool_limits

    from ccsgd_verify.checks.suites import SUITES

    suite, threads = SUITES[cv.Problem], []

    def pilot(problem, rng):
        threads.append(
            max((pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"), default=1)
        )
        return suite.pilot(problem, rng)

    monkeypatch.setitem(SUITES, cv.Problem, replace(suite, pilot=pilot))
    with threadpool_limits(2):
        outcome, _ = run(
            module("sound, checks=['contract', 'growth']") + module("sound, checks='holomorphy'", name="test_2")
        )
    outcome.assert_outcomes(passed=3)
    assert threads == [1]


@pytest.mark.parametrize(
    ("body", "outcome", "verdict"),
    [
        ("check", "failed", "inconclusive"),
        ("1 / 0", "failed", "inconclusive"),
        ("pytest.skip('no')", "skipped", "skipped"),
    ],
)
def test_a_test_that_never_calls_check_is_no_pass(run, body, outcome, verdict):
    result, report = run(module("sound, checks='holomorphy'", body=body))
    result.assert_outcomes(**{outcome: 1})
    assert verdicts(report) == {"sound/holomorphy": verdict}


def test_a_crashed_worker_shows_in_the_report(run):
    outcome, report = run(
        module("[problem(lambda theta, z: os._exit(1), 'fatal'), sound], checks='holomorphy'"), "-n1", apart=True
    )
    assert (outcome.ret, report.verdict) == (1, "inconclusive")
    assert verdicts(report) == {"fatal/holomorphy": "inconclusive", "sound/holomorphy": "pass"}
    assert "crashed" in report.results[0].message
    assert "[fatal/holomorphy]" in report.results[0].replay


def test_ctrl_c_keeps_the_finished_cases(run):
    interrupting = "def interrupt(theta, z):\n    raise KeyboardInterrupt"
    outcome, report = run(module("[sound, problem(interrupt, 'stop'), faulty], checks='holomorphy'", interrupting))
    assert outcome.ret == pytest.ExitCode.INTERRUPTED
    assert verdicts(report) == {"sound/holomorphy": "pass"}
    assert (report.unfinished, report.verdict) == (("stop/holomorphy", "faulty/holomorphy"), "inconclusive")


def test_stopping_at_another_tests_failure_leaves_a_partial_report(run):
    _, report = run("def test_other():\n    assert False\n" + module("sound, checks='holomorphy'"), "-x")
    assert (report.results, report.unfinished) == ((), ("sound/holomorphy",))


def test_a_module_that_cannot_be_collected_leaves_a_partial_report(run, pytester):
    pytester.makepyfile(test_lost="import nothing_of_that_name")
    _, report = run(module("sound, checks='holomorphy'"), "--continue-on-collection-errors")
    assert (report.verdict_of("holomorphy"), report.unfinished) == ("pass", ("test_lost.py/collection",))


@pytest.mark.parametrize("options", [["test_scor.py"], ["-k", "absent"], ["lost.py"], ["--setup-plan"]])
def test_a_run_that_starts_no_test_keeps_the_earlier_report(run, pytester, options):
    pytester.makepyfile(lost="import nothing_of_that_name")
    tests = module("sound, checks='holomorphy'")
    earlier = run(tests)[1]
    assert run(tests, *options)[1] == earlier


def test_a_run_of_other_tests_replaces_an_earlier_report(run):
    tests = module("sound, checks='holomorphy'") + "def test_other(): pass"
    assert [run(tests, "-k", word)[1].verdict for word in ("sound", "other")] == ["pass", "inconclusive"]


@pytest.mark.parametrize("name", ["results.json", "results.html"])
def test_someone_else_s_file_is_never_replaced(pytester, name):
    (pytester.path / name).write_text("mine")
    outcome = pytester.runpytest("--ccsgd-report=results.html")
    assert (outcome.ret, (pytester.path / name).read_text()) == (pytest.ExitCode.USAGE_ERROR, "mine")
    assert f"{name} was not written by ccsgd-verify" in outcome.stderr.str()


@pytest.mark.parametrize("folder", ["-it's $HOME; é", "a/[b]"])
def test_the_replay_command_works_as_printed(pytester, folder):
    name = 'it\'s "$(x)" [1]::é\udcff'
    tests = f"""
class TestIt:
    @cv.parametrize_with_checks([sound, problem(kinked, {name!a})], checks=["growth", "unbiasedness"])
    def test_it(self, check):
        print(check().estimate)
"""
    (pytester.path / folder).mkdir(parents=True)
    (pytester.path / folder / "verify_it.py").write_text(SUBJECTS + tests)
    (pytester.path / "own config.ini").write_text("[pytest]\npython_files=verify_*.py\naddopts=--ccsgd-report=all.html")
    first = pytester.runpytest("-c", "own config.ini", "--ccsgd-seed=5", QUICK)
    whole = (pytester.path / "all.json").read_bytes()
    (failure,) = [r for r in cv.Report.from_json(pytester.path / "all.json").results if r.verdict == "fail"]
    (command,) = {line for line in first.outlines if " -m pytest " in line and line == line.strip()}
    assert command == failure.replay

    again = shell(command, pytester.path)
    assert again.returncode == 1, again.stdout + again.stderr
    assert "1 case: 1 fail" in again.stdout
    assert failure.message in again.stdout
    assert (pytester.path / "all.json").read_bytes() == whole


def test_options_parameters_and_reasons_stay_out_of_the_report_and_the_replay_still_works(run, pytester):
    (pytester.mkdir("lib") / "neighbour.py").touch()
    first = "import neighbour\n@pytest.mark.parametrize('url', ['db://hunter2'])"
    tests = module("[faulty, sound], checks='holomorphy'", first).replace("(check)", "(check, url)")
    tests += module("broken, checks='contract'", name="test_skip", body="pytest.skip(f'hunter2 {__file__}')")
    options = ["-o", f"pythonpath={pytester.path / 'lib'}", "--override-ini=junit_suite_name=" + "hunter2" * 50]
    _, report = run(tests, *options, "-m", "not hunter2")
    for file in (pytester.path / "out").iterdir():
        assert not any(word in file.read_text(encoding="utf-8") for word in ("hunter2", str(pytester.path)))
    assert report.results[0].replay.endswith("# add your -o junit_suite_name")
    assert "1 case: 1 fail" in shell(report.results[0].replay, pytester.path).stdout


def test_an_unrelated_run_loads_nothing_and_prints_nothing(pytester):
    pytester.makepyfile("""
        import sys

        def test_other(pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("ccsgd")
            assert not {"numpy", "matplotlib", "scipy", "jinja2", "rich"} & set(sys.modules)
    """)
    program = "import ccsgd_verify, pytest; raise SystemExit(pytest.main(['-q', '-Werror']))"
    outcome = pytester.run(sys.executable, "-c", program)
    outcome.assert_outcomes(passed=1)
    assert "ccsgd" not in outcome.stdout.str() + outcome.stderr.str()


@pytest.mark.parametrize("option", ["--ccsgd-seed=-1", "--ccsgd-report=a.json", "--ccsgd-report=file/a.html"])
def test_a_wrong_option_is_refused(pytester, option):
    (pytester.path / "file").touch()
    outcome = pytester.runpytest(option)
    assert outcome.ret == pytest.ExitCode.USAGE_ERROR
    assert option.partition("=")[0] in outcome.stderr.str()


@pytest.mark.parametrize(("wrong", "word"), [({"checks": ["identiy"]}, "identiy"), ({"alpha": 2}, "alpha")])
def test_a_wrong_argument_is_refused_by_the_decorator(wrong, word):
    with pytest.raises(ValueError, match=word):
        cv.parametrize_with_checks(subjects("sound"), **wrong)


@pytest.mark.parametrize("condition", ["True", "np.abs(z.imag).max() > 2"], ids=["pilot study", "check"])
def test_the_last_attempt_of_a_rerun_test_stands(run, condition):
    pytest.importorskip("pytest_rerunfailures")
    once = f"""
errors = [OSError("briefly unreadable")]

def flaky(theta, z):
    if errors and {condition}:
        raise errors[0]
    return theta - z

@pytest.fixture(autouse=True)
def recover(request):
    if request.node.execution_count > 1:
        errors.clear()
"""
    outcome, report = run(module("problem(flaky, 'p'), checks=['contract', 'holomorphy']", once), "--reruns=1")
    assert (outcome.ret, outcome.parseoutcomes()["rerun"], report.verdict) == (0, 1, "pass")


def test_a_failure_stands_however_often_it_is_rerun(run):
    pytest.importorskip("pytest_rerunfailures")
    outcome, report = run(module("faulty, checks='holomorphy'"), "--reruns=2")
    assert (outcome.ret, verdicts(report)) == (1, {"faulty/holomorphy": "fail"})


def test_subjects_in_a_set_or_from_one_run_under_xdist(run):
    order = "names = 'abc' if os.environ['PYTEST_XDIST_WORKER'] == 'gw0' else 'cba'  # as hash seeds may have it"
    tests = module("[problem(kinked, name) for name in names], checks='contract'", order)
    tests += module("{problem(kinked, name) for name in 'uvwxyz'}, checks='contract'", name="test_set")
    outcome, report = run(tests, "-n2", apart=True)
    outcome.assert_outcomes(passed=9)
    assert sorted(result.subject for result in report.results) == list("abcuvwxyz")


def test_a_run_that_dies_leaves_no_earlier_pass(run, pytester):
    assert run(module("sound, checks='holomorphy'"))[1].verdict == "pass"
    pytester.makepyfile(test_score="def test_it(): import os; os._exit(1)")
    assert pytester.runpytest_subprocess("--ccsgd-report=out/page.html").ret == 1
    assert list((pytester.path / "out").iterdir()) == []


def test_a_report_that_cannot_be_written_fails_the_run_and_the_verdict_is_printed(pytester):
    block = "check(); os.mkdir('page.json')"
    pytester.makepyfile(SUBJECTS + module("sound, checks='holomorphy'", body=block))
    outcome = pytester.runpytest(QUICK, "--ccsgd-report=page.html")
    assert outcome.ret == 1
    outcome.stdout.fnmatch_lines(["Verdict: PASS*", "Error: could not write the report*"])


def test_the_report_describes_the_subjects_of_every_test_function(run):
    tests = [module("sound, checks='contract'", name=name) for name in ("test_a", "test_b")]
    _, report = run("".join([*tests, module("faulty, checks='contract'")]))
    assert [about.subject for about in report.subjects] == ["sound.test_a", "sound.test_b", "faulty"]


def test_a_test_may_set_its_effort_and_the_option_outranks_it(pytester):
    pytester.makepyfile(SUBJECTS + module("cv.Problem(kinked, dim=2), checks='unbiasedness', effort='quick'"))
    own, given = (pytester.inline_genitems(*options)[0] for options in ([], ["--ccsgd-effort=standard"]))
    assert len(given) > len(own) == 1
    pytester.runpytest().stdout.fnmatch_lines(["*--ccsgd-seed=0 --ccsgd-effort=quick"])


SCRIPTED = """
from ccsgd_verify.checks.check import Check, Experiment, Finding
from ccsgd_verify.checks.suites import Suite, WithOwnSuite

class Told(Experiment):
    first_size = largest_size = values_per_replicate = 1

    def __init__(self, context):
        self.verdict = cv.Verdict(context.pilot)

    def simulate(self, size, rng):
        return {}

    def judge(self, sample, level):
        return Finding(self.verdict, "As it was told.")

class Scripted(WithOwnSuite):
    def __init__(self, verdict):
        super().__init__(None, verdict, None)
        admitted = Check("contract", "", lambda _: Finding(cv.Verdict.PASS, ""), prerequisite=True)
        other = Check("other", "", lambda _: Finding(cv.Verdict.PASS, ""))
        self.suite = Suite(lambda *_: verdict, (admitted, Check("claim", "", Told), other))
"""


def with_quota(*last_two):
    return module(f"map(Scripted, {['pass'] * 8 + list(last_two)}), least_passes=0.9", SCRIPTED)


@pytest.mark.parametrize(
    ("last_two", "outcomes", "exit_code"),
    [
        (("pass", "inconclusive"), {"passed": 29, "xfailed": 1}, 0),
        (("inconclusive", "inconclusive"), {"passed": 28, "xfailed": 2}, 1),
        (("skipped", "inconclusive"), {"passed": 28, "xfailed": 1, "skipped": 1}, 1),
        (("pass", "fail"), {"passed": 29, "failed": 1}, 1),
        (("pass", "a crash"), {"passed": 29, "failed": 1}, 1),
    ],
)
def test_least_passes_forgives_a_few_inconclusive_cases_and_nothing_else(run, last_two, outcomes, exit_code):
    outcome, report = run(with_quota(*last_two))
    outcome.assert_outcomes(**outcomes)
    assert outcome.ret == exit_code
    assert report.verdict != "pass"
    assert ("2 of 10 cases of claim did not pass" in outcome.stdout.str()) == ("pass" not in last_two)
    assert ("few enough for least_passes" in outcome.stdout.str()) == (exit_code == 0)


@pytest.mark.slow
def test_least_passes_counts_across_xdist_workers(run):
    outcome, _ = run(with_quota("inconclusive", "inconclusive"), "-n2", apart=True)
    assert outcome.ret == 1
    outcome.stdout.fnmatch_lines(["Error: 2 of 10 cases of claim did not pass, and at least 90% must."])


@pytest.mark.parametrize("wrong", [{"effort": "some"}, {"least_passes": 97}, {"least_passes": 0}])
def test_a_wrong_effort_or_share_is_refused_where_it_is_written(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        cv.parametrize_with_checks(subjects("sound"), **wrong)
