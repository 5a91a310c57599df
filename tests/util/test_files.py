from pathlib import Path

import pytest

from ccsgd_verify._util.files import write_atomically


def test_the_file_has_ordinary_permissions(tmp_path):
    (tmp_path / "ordinary").touch()
    write_atomically(tmp_path / "report", "text")
    assert (tmp_path / "report").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def write_half(path, text, **_):
        path.write_bytes(text[:1].encode())
        raise KeyboardInterrupt

    write_atomically(tmp_path / "report", "old")
    monkeypatch.setattr(Path, "write_text", write_half)
    with pytest.raises(KeyboardInterrupt):
        write_atomically(tmp_path / "report", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
