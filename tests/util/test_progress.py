from itertools import count

import pytest

import ccsgd_verify as cv
from ccsgd_verify._util import progress


def tick(monkeypatch, seconds):
    """A clock that moves on by so many seconds whenever it is read."""
    monkeypatch.setattr(progress, "monotonic", count(0, seconds).__next__)


def lines_of(total, capsys):
    assert list(progress.with_progress_lines(range(total), "Counting", total)) == list(range(total))
    return capsys.readouterr().err.splitlines()


def test_a_short_run_is_silent(monkeypatch, capsys):
    tick(monkeypatch, 0.1)
    assert lines_of(40, capsys) == []


def test_a_long_run_says_how_far_it_is(monkeypatch, capsys):
    tick(monkeypatch, 3)
    assert lines_of(6, capsys) == ["Counting: 2 of 6 done after 6 s", "Counting: 4 of 6 done after 12 s"]


def test_hours_make_few_lines(monkeypatch, capsys):
    tick(monkeypatch, 1)
    assert 30 < len(lines_of(20_000, capsys)) < 100


@pytest.mark.parametrize(("options", "lines"), [({}, 1), ({"progress": False}, 0)])
def test_verify_shows_its_progress_unless_told_not_to(options, lines, monkeypatch, capsys):
    tick(monkeypatch, 60)
    cv.verify(
        cv.Problem(cv.scores.least_squares, dim=1, noise=cv.GaussianNoise(sd=[1])),
        checks=["contract", "growth"],
        **options,
    )
    captured = capsys.readouterr()
    assert (captured.out, captured.err) == ("", lines * "Verifying: 1 of 2 done after 60 s\n")
