import os
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from ccsgd_verify._util.files import is_our_file, replacing, write_atomically


@pytest.mark.parametrize(
    "name", [*(f"tests/report/format_{version}.json" for version in (1, 2, 3)), "reports/calibration.json"]
)
def test_the_files_of_every_release_are_known_as_ours(name):
    assert is_our_file(Path(__file__).parents[2] / name)


@pytest.mark.skipif(os.name != "posix", reason="there is no lock")
def test_a_second_run_waits_until_the_first_has_written_both_files(tmp_path):
    files = tmp_path / "report.json", tmp_path / "report.html"
    texts = {run: f'{{"format": "ccsgd-verify report", "run": "{run}"}}' for run in ("first", "second")}

    def second():
        with replacing(*files):
            for file in files:
                write_atomically(file, texts["second"])

    with ThreadPoolExecutor(1) as pool, replacing(*files):
        write_atomically(files[0], texts["first"])
        wait([pool.submit(second)], timeout=0.2)  # its chance to come between the two
        write_atomically(files[1], texts["first"])
    assert {file.read_text() for file in tmp_path.iterdir()} == {texts["second"]}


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
