"""Keeps each finished trial on disk, so that an interrupted calibration resumes."""

import json
from collections.abc import Generator, Sequence
from pathlib import Path

from .._util.files import source_fingerprint
from .._util.processes import in_parallel
from .trials import Outcome, Trial


def outcomes(trials: Sequence[Trial], folder: Path, n_jobs: int) -> Generator[tuple[Trial, Outcome]]:
    """Each trial's outcome, from the journal in ``folder`` if it is there and otherwise by running it."""
    # Outcomes of other code say nothing of this code, so they go in another journal.
    path = folder / f"calibration-{source_fingerprint()}.jsonl"
    stored = path.read_bytes() if path.exists() else b""
    # A line is whole once its newline is written; whatever follows the last one was cut short.
    whole = stored[: stored.rfind(b"\n") + 1]
    done = dict(map(json.loads, whole.splitlines()))
    yield from ((trial, done[trial.key]) for trial in trials if trial.key in done)

    waiting = [trial for trial in trials if trial.key not in done]
    with path.open("ab") as journal:
        journal.truncate(len(whole))
        for trial, outcome in in_parallel(Trial.run, waiting, n_jobs):
            journal.write(json.dumps([trial.key, outcome]).encode() + b"\n")
            journal.flush()
            yield trial, outcome
