"""A real scheduler and two worker processes, on loopback."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

import ccsgd_verify as cv
from ccsgd_verify.cli import main
from ccsgd_verify.harness import cluster as on_dask

pytestmark = pytest.mark.slow

distributed = pytest.importorskip("distributed")

# The score kills the first worker that reaches a Monte Carlo stage, if the test has left it a trigger.
USER_FILE = """
import os
from pathlib import Path
import numpy as np
import ccsgd_verify as cv

TRIGGER = str(Path(__file__).with_name("trigger"))

def score(theta, z, y):
    if len(z) > 20_000 and os.path.exists(TRIGGER):
        os.rename(TRIGGER, TRIGGER + "ed")
        os._exit(1)
    return (z @ theta - y)[:, None] * z

def sample(rng, n):
    z = rng.standard_normal((n, 2))
    return z, z.sum(axis=1) + rng.standard_normal(n)

sound = cv.Problem(score, dim=2, sample=sample, noise=cv.GaussianNoise(sd=[0.5, 0]))
broken = cv.Problem(lambda theta, z: z.mean(), dim=2, noise=cv.GaussianNoise(sd=[0.5, 0]))
"""


@pytest.fixture
def cluster(tmp_path, request):
    """The parameter is how often the scheduler runs a task again after it has killed a worker."""
    environment = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": str(getattr(request, "param", 3))}

    def start(*arguments):
        process = stack.enter_context(
            subprocess.Popen([sys.executable, "-m", "dask", *arguments], cwd=tmp_path, env=environment)
        )
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        file = tmp_path / "scheduler.json"
        local = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            file,
        ]
        start("scheduler", "--port", "0", *local)
        workers = [start("worker", "--no-nanny", "--nthreads", "1", *local) for _ in range(2)]
        client = stack.enter_context(distributed.Client(scheduler_file=str(file), timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield client, workers


def test_results_equal_the_serial_run_also_when_a_worker_dies(cluster, tmp_path):
    client, workers = cluster
    (tmp_path / "model.py").write_text(USER_FILE)

    def run(*options):
        outcome = CliRunner().invoke(main, ["run", str(tmp_path / "model.py"), "--out", str(tmp_path), *options])
        assert outcome.exit_code == 1, outcome.output
        return cv.Report.from_json(tmp_path / "report.json")

    serial = run()
    assert serial.verdict_of("convergence") == "pass"
    with distributed.get_task_stream(client) as stream:
        assert run("--scheduler", client.scheduler.address) == serial
    assert any("simulate" in str(task["key"]) for task in stream.data), "no stage was split into chunks"

    (tmp_path / "trigger").touch()
    assert run("--scheduler", client.scheduler.address) == serial
    assert not (tmp_path / "trigger").exists()
    assert len(client.nthreads()) == len(workers) - 1


PROBLEMS = """
import os, signal, sys
import numpy as np
import ccsgd_verify as cv

def problem(score, name):
    return cv.Problem(score, dim=1, noise=cv.GaussianNoise(sd=[0.3]), name=name)

def fatal(theta, z):
    if np.abs(z.imag).max() > 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return theta - z
"""
MODEL = "ROBUST = False\ndef score(theta, z):\n    return theta - (abs(z) if ROBUST else z)"


@pytest.fixture
def run_on(tmp_path):
    def run_on(client, target):
        (tmp_path / "check.py").write_text(PROBLEMS + target)
        options = ["--case", "holomorphy", "--out", str(tmp_path / "out"), "--scheduler", client.scheduler.address]
        return CliRunner().invoke(main, ["run", str(tmp_path / "check.py"), *options])

    return run_on


def test_workers_get_the_state_of_the_target_or_the_run_is_refused(cluster, run_on, tmp_path, monkeypatch):
    client, _ = cluster
    (tmp_path / "neighbour.py").write_text(MODEL)  # the workers run in this folder, so they could import it
    for robust, status in ((False, 0), (True, 1)):
        target = f"import neighbour\nneighbour.ROBUST = {robust}\np = problem(neighbour.score, 'p')"
        assert run_on(client, target).exit_code == status

    outcome = run_on(client, "os.environ['KINK'] = '1'\np = problem(lambda theta, z: os.getenv('KINK'), 'p')")
    assert (outcome.exit_code, "differs in $KINK" in outcome.output) == (2, True)

    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/only_here.py").write_text(MODEL)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    outcome = run_on(client, "import only_here\np = problem(only_here.score, 'p')")
    assert (outcome.exit_code, "lacks the module 'only_here'" in outcome.output) == (2, True)


@pytest.mark.parametrize("cluster", [0], indirect=True)
def test_a_case_that_kills_workers_is_marked_and_an_empty_cluster_is_not_waited_for(
    cluster, run_on, tmp_path, monkeypatch
):
    client, _ = cluster
    monkeypatch.setattr(on_dask, "WORKER_SECONDS", 1)
    outcome = run_on(client, "p = problem(fatal, 'fatal')")
    (result,) = cv.Report.from_json(tmp_path / "out/report.json").results
    assert (outcome.exit_code, result.verdict) == (3, "inconclusive")
    assert "died" in result.message

    # The last worker dies with cases still waiting.
    outcome = run_on(client, "subjects = [problem(fatal, name) for name in 'abcdef']")
    assert (outcome.exit_code, "no workers" in outcome.output) == (3, True), outcome.output
    assert cv.Report.from_json(tmp_path / "out/report.json").partial

    outcome = run_on(client, "p = problem(fatal, 'fatal')")
    assert (outcome.exit_code, "no workers" in outcome.output) == (2, True)


def test_a_chunk_that_exits_does_so_in_its_own_case_and_spares_the_worker(cluster):
    client, workers = cluster

    def share_out():
        def simulate(chunk):
            return sys.exit("from a chunk") if chunk == 2 else {"size": chunk}

        try:
            return on_dask._share_out(simulate, [1, 2, 3])
        except SystemExit as error:
            return str(error)

    assert client.submit(share_out).result() == "from a chunk"
    assert [worker.poll() for worker in workers] == [None, None]
