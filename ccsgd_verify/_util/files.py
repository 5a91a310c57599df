"""Writing a file so that a reader finds the old one or the new one, never half of either."""

import os
from pathlib import Path
from uuid import uuid4

StrPath = str | os.PathLike[str]


def write_atomically(path: StrPath, text: str) -> None:
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    # Not tempfile, whose files only their owner can read.
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        # An undecodable file name in a message holds lone surrogates, which UTF-8 refuses.
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
