"""Crashes, signals, hangs and full disks, through the real command. None may end in a pass that did not happen."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import ccsgd_verify as cv

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and /proc")]

COMMAND = [sys.executable, "-c", "from ccsgd_verify.cli import main; main()"]
PATIENCE = 300  # seconds; only a test that is failing waits so long
PREAMBLE = """
import functools, os, signal, sys, threading, time
from pathlib import Path
import numpy as np
import ccsgd_verify as cv

def problem(score, name):
    return cv.Problem(score, dim=1, noise=cv.GaussianNoise(sd=[0.3]), name=name)

def troubled(trouble, name="troubled"):
    '''Gets through the pilot study and the contract, and meets trouble far from the real axis.'''
    def score(theta, z):
        if np.abs(z.imag).max() > 2:
            trouble()
        return theta - z
    return problem(score, name)

def hang():
    Path(f"hanging-{os.getpid()}").touch()
    threading.Event().wait()

def segfault():
    os.kill(os.getpid(), signal.SIGSEGV)

sound = problem(lambda theta, z: theta - z**2, "sound")
"""
# Beside another thread a process is not forked, so its workers are fresh interpreters.
THREAD = "threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
MODEL = """
import numpy as np
ROBUST = False
def score(theta, z):
    return theta - (np.abs(z) if ROBUST else z)
"""
both_kinds_of_worker = pytest.mark.parametrize("thread", ["", THREAD], ids=["forked", "fresh"])


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start():
    """Starts a command in a process group of its own, which is killed afterwards."""
    processes = []

    def start(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        processes.append(subprocess.Popen([*COMMAND, *arguments], start_new_session=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.stdout.close()
        process.wait()


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def execute(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=PATIENCE, **options)


def run(target, *options):
    write("check.py", PREAMBLE + target)
    return execute(*COMMAND, "run", "check.py", "--case", "holomorphy", *options)


def stored():
    return cv.Report.from_json("reports/report.json")


def verdicts():
    return {result.case_id: result.verdict for result in stored().results}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def leave_an_earlier_pass():
    result = cv.Result(subject="a", check="identity", case_id="a/identity", verdict=cv.Verdict.PASS, message="")
    report = cv.Report(results=(result,), seed=0, effort="quick", alpha=1e-3)
    report.to_json("reports/report.json")
    report.to_html("reports/report.html")


@pytest.mark.parametrize(("jobs", "thread"), [("1", ""), ("2", ""), ("2", THREAD)], ids=["one", "forked", "fresh"])
def test_a_crash_or_an_exit_costs_its_own_case_alone(jobs, thread):
    target = """
subjects = [troubled(segfault, "segfault"), troubled(lambda: os._exit(0), "gone"), troubled(sys.exit, "exit")]
subjects[0].expected_failures["holomorphy"] = "no reason covers a crash"
early = problem(lambda theta, z: segfault(), "early")
late = problem(lambda theta, z: theta - z, "late")
"""
    outcome = run(target + thread, "--jobs", jobs)
    assert outcome.returncode == 3, outcome
    assert verdicts() == {
        "sound/holomorphy": "pass",
        **{f"{name}/holomorphy": "inconclusive" for name in ("segfault", "gone", "exit")},
        "early/contract": "inconclusive",
        "early/holomorphy": "skipped",
        "late/holomorphy": "pass",
    }
    assert all(words in outcome.stdout for words in ("signal 11", "exited with status 0", "SystemExit"))
    assert stored().results[1].expected_failure is None


def test_a_case_that_hangs_is_stopped_and_the_next_one_runs():
    outcome = run(
        "del sound\nfirst = troubled(hang)\nlast = problem(lambda theta, z: theta - z, 'last')", "--timeout", "5"
    )
    assert outcome.returncode == 3, outcome
    assert verdicts() == {"troubled/holomorphy": "inconclusive", "last/holomorphy": "pass"}
    assert "more than 5 s" in outcome.stdout
    assert "--timeout 5" in stored().results[0].replay


@pytest.mark.parametrize(
    ("send", "number", "thread"),
    [(os.kill, signal.SIGTERM, ""), (os.killpg, signal.SIGINT, ""), (os.kill, signal.SIGTERM, THREAD)],
    ids=["SIGTERM", "Ctrl-C", "SIGTERM without workers"],
)
def test_a_signal_keeps_the_finished_cases_and_leaves_no_worker(start, send, number, thread):
    write("check.py", PREAMBLE + "stuck = troubled(hang)\n" + thread)
    process = start("run", "check.py", "--case", "holomorphy")
    (hanging,) = wait_until(lambda: list(Path().glob("hanging-*")))
    send(process.pid, number)
    output, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == 3, output
    assert (verdicts(), stored().unfinished) == ({"sound/holomorphy": "pass"}, ("troubled/holomorphy",))
    assert "Verdict: INCONCLUSIVE" in output
    assert "Traceback" not in output
    assert has_ended(hanging.name.removeprefix("hanging-"))


def test_sigkill_leaves_no_earlier_pass_and_no_worker(start):
    leave_an_earlier_pass()
    write("check.py", PREAMBLE + "stuck = troubled(hang)")
    process = start("run", "check.py", "--case", "holomorphy", "--jobs", "2")
    (hanging,) = wait_until(lambda: list(Path().glob("hanging-*")))
    process.kill()
    wait_until(lambda: has_ended(hanging.name.removeprefix("hanging-")))
    assert stored().verdict == "inconclusive"
    assert not Path("reports/report.html").exists()


@pytest.mark.parametrize(("options", "thread"), [([], ""), (["--jobs", "2"], THREAD)], ids=["forked", "fresh"])
def test_a_pass_is_a_pass_when_nobody_reads_the_output(options, thread):
    talkative = "sound = problem(lambda theta, z: print('.' * 10_000) or theta - z, 'talkative')\nprint(flush=True)\n"
    write("check.py", PREAMBLE + talkative + thread)
    reader, writer = os.pipe()
    os.close(reader)
    status = subprocess.call([*COMMAND, "run", "check.py", "--case=growth", *options], stdout=writer, stderr=writer)
    os.close(writer)
    assert (status, stored().verdict) == (0, "pass")
    assert Path("reports/report.html").exists()


def test_what_a_case_started_ends_at_its_timeout():
    target = """
import subprocess
def start_three():
    plain, apart = (subprocess.Popen(["sleep", "300"], start_new_session=own) for own in (False, True))
    Path("pids").write_text(f"{plain.pid} {apart.pid} ")
    os.system("sleep 300 & echo $! >> pids")  # an orphan
    hang()
sound = troubled(start_three)
"""
    write("check.py", PREAMBLE + target)
    assert subprocess.call([*COMMAND, "run", "check.py", "--case=holomorphy", "--timeout=3"]) == 3
    pids = Path("pids").read_text().split()
    assert len(pids) == 3
    assert all(map(has_ended, pids))


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [("signal.signal(signal.SIGCHLD, signal.SIG_IGN)", "SIGCHLD"), ("current_process().daemon = True", "daemon")],
)
def test_where_no_worker_can_start_one_job_runs_and_a_timeout_is_refused(obstacle, cause):
    target = f"""
from multiprocessing import current_process
{obstacle}
try:
    cv.verify(sound, timeout=60)
except ValueError as error:
    print(error)
"""
    outcome = run(target)
    assert (outcome.returncode, cause in outcome.stdout) == (0, True), outcome


def test_a_full_disk_still_prints_the_verdict():
    leave_an_earlier_pass()
    outcome = run("import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))")
    assert outcome.returncode == 3, outcome
    assert "Verdict: PASS" in outcome.stdout
    assert "could not write the report" in outcome.stderr
    assert list(Path("reports").iterdir()) == []


@both_kinds_of_worker
def test_workers_verify_the_state_that_the_target_left(thread):
    write("model.py", MODEL)
    target = """
import model
model.ROBUST = True
os.environ["KINK"] = "yes"

@functools.cache
def power():
    return 2

subjects = [
    problem(model.score, "function"),
    problem(lambda theta, z: model.score(theta, z), "module"),
    problem(lambda theta, z: theta - (abs(z) if os.environ.get("KINK") else z), "environment"),
    problem(lambda theta, z: theta - z ** power(), "cached"),
]
"""
    outcome = run(target + thread, "--jobs", "2")
    assert outcome.returncode == 1, outcome
    assert list(verdicts().values()) == ["pass", "fail", "fail", "fail", "pass"]


@both_kinds_of_worker
def test_a_script_s_workers_follow_its_state_from_call_to_call(thread):
    write("model.py", MODEL)
    script = """
import model
for model.ROBUST in (False, True):
    print(cv.verify(problem(model.score, "p"), checks=["holomorphy", "contract"], n_jobs=2).verdict)
"""
    write("script.py", PREAMBLE + thread + script)
    assert execute(sys.executable, "script.py").stdout.split() == ["pass", "fail"]


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (
            "lock = threading.Lock()\nsubject = problem(lambda theta, z: lock and theta - abs(z), 'p')",
            "p cannot be sent",
        ),
        (
            "sys.path.append('site-packages')\nimport installed\ninstalled.ROBUST = True\n"
            "subject = problem(installed.score, 'p')",
            "installed.ROBUST",
        ),
        (
            "import model\nmodel.ROBUST = True\n"
            "def score(theta, z):\n    import model\n    return model.score(theta, z)\nsubject = problem(score, 'p')",
            "model.ROBUST",
        ),
    ],
    ids=["unpicklable", "installed module", "import in a function"],
)
def test_what_cannot_be_sent_is_forked_or_else_refused_in_a_line(target, cause):
    write("model.py", MODEL)
    write("site-packages/installed.py", MODEL)
    assert run(target, "--jobs", "2").returncode == 1
    outcome = run(f"{target}\n{THREAD}", "--jobs", "2")
    assert (outcome.returncode, len(outcome.stderr.splitlines())) == (2, 1), outcome
    assert cause in outcome.stderr
    assert stored().verdict == "inconclusive"


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_each_target_has_its_own_neighbours_and_folder(jobs):
    target = """
import model
os.chdir(Path(__file__).parent)

def score(theta, z):
    import model
    assert Path("model.py").exists()
    return model.score(theta, z)

sound = [problem(model.score, Path.cwd().name), problem(score, Path.cwd().name + "_lazy")]
"""
    for folder, robust in (("a", "False"), ("b", "True")):
        write(f"{folder}/model.py", MODEL.replace("False", robust))
        write(f"{folder}/check.py", PREAMBLE + target)
    outcome = execute(*COMMAND, "run", "a/check.py", "b/check.py", "--case", "holomorphy", "--jobs", jobs)
    assert outcome.returncode == 1, outcome
    assert list(verdicts().values()) == ["pass", "pass", "fail", "fail"]


@pytest.mark.parametrize(
    ("library", "setting", "score"),
    [
        ("jax", "jax.config.update('jax_enable_x64', True)", "theta - jax.numpy.asarray(z) ** 2"),
        ("torch", "torch.set_default_dtype(torch.float64)", "theta - z * float(torch.ones(1).element_size())"),
    ],
)
def test_fresh_workers_adopt_the_precision_of_an_autodiff_library(library, setting, score):
    pytest.importorskip(library)
    target = f"import {library}\n{setting}\nsound = problem(lambda theta, z: {score}, 'p')\n{THREAD}"
    reports = []
    for jobs in ("1", "2"):
        outcome = run(target, "--case", "contract", "--case", "growth", "--jobs", jobs)
        assert outcome.returncode == 0, outcome
        reports.append(stored())
    assert reports[0] == reports[1]


@pytest.mark.parametrize("arguments", [["list"], ["run", "poisson", "--case", "holomorphy"]])
def test_a_terminal_without_greek_is_no_obstacle(arguments):
    outcome = execute(*COMMAND, *arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert outcome.returncode == 0, outcome
    assert "holomorphy" in outcome.stdout


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_an_interrupted_calibration_stops_and_leaves_no_earlier_table(start, jobs):
    write("reports/calibration.json", '{"command": "ccsgd-verify calibrate"}')
    process = start("calibrate", "--runs", "3000", "--jobs", jobs)
    wait_until(lambda: any(path.stat().st_size for path in Path("reports").glob("*.jsonl")))
    os.killpg(process.pid, signal.SIGINT)
    output, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == 3, output
    assert "resumes" in output
    assert not Path("reports/calibration.json").exists()
