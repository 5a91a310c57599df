"""A real scheduler and two worker processes, on loopback."""

import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

import ccsgd_verify as cv
from ccsgd_verify.cli import main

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
def cluster(tmp_path):
    def start(*arguments):
        process = stack.enter_context(subprocess.Popen([sys.executable, "-m", "dask", *arguments], cwd=tmp_path))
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
    assert any("simulate" in str(task["key"]) for task in stream.data), "no stage was split into parcels"

    (tmp_path / "trigger").touch()
    assert run("--scheduler", client.scheduler.address) == serial
    time.sleep(0.1)
    assert sorted(worker.poll() or 0 for worker in workers) == [0, 1]
