"""Keeps each finished trial on disk, so that an interrupted calibration resumes."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from joblib import Parallel, delayed

from .trials import Outcome, Trial


def outcomes(trials: Sequence[Trial], folder: Path, n_jobs: int) -> Iterator[tuple[Trial, Outcome]]:
    """Each trial's outcome, from the journal in ``folder`` if it is there and otherwise by running it."""
    path = folder / f"calibration-{_code_fingerprint()}.jsonl"
    # A line is whole once its newline is written; whatever follows the last one was cut short.
    whole = path.read_bytes().rpartition(b"\n")[0].splitlines() if path.exists() else []
    done = dict(map(json.loads, whole))
    yield from ((trial, done[trial.key]) for trial in trials if trial.key in done)

    parallel = Parallel(n_jobs, return_as="generator_unordered")
    with path.open("ab", buffering=0) as journal:
        journal.truncate(sum(len(line) + 1 for line in whole))
        for trial, outcome in parallel(delayed(_run)(trial) for trial in trials if trial.key not in done):
            journal.write(json.dumps([trial.key, outcome]).encode() + b"\n")
            yield trial, outcome


def _run(trial: Trial) -> tuple[Trial, Outcome]:
    return trial, trial.run()


def _code_fingerprint() -> str:
    """Outcomes of other code say nothing of this code, so they go in another journal."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]
