import json

import pytest

import ccsgd_verify as cv
from ccsgd_verify.calibration import journal
from ccsgd_verify.calibration.faulty_scores import FAULTY_SCORES
from ccsgd_verify.calibration.hidden_faults import SOUND_TWINS
from ccsgd_verify.calibration.networks import SOUND_NETWORKS
from ccsgd_verify.calibration.output import write_tables
from ccsgd_verify.calibration.sound_loops import SOUND_LOOPS
from ccsgd_verify.calibration.sound_problems import SOUND_PROBLEMS
from ccsgd_verify.calibration.summary import Rate, summarise
from ccsgd_verify.calibration.training_loops import SOUND_TRAINING
from ccsgd_verify.calibration.trials import FAULTY, SOUND, Trial, trials


@pytest.mark.parametrize("name", FAULTY_SCORES)
def test_every_faulty_score_is_found(name):
    assert Trial("faults", name, 0).run()["found by"]


def test_no_catalogue_hides_a_subject_of_another():
    assert len(SOUND) == sum(map(len, (SOUND_PROBLEMS, SOUND_TWINS, SOUND_NETWORKS, SOUND_LOOPS, SOUND_TRAINING)))


def test_the_full_plan_covers_every_subject_with_its_share_of_seeds():
    planned = trials(3000, 0)
    assert len({trial.key for trial in planned}) == len(planned)
    assert {t.subject for t in planned if t.part == "sound"} == set(SOUND)
    assert len({t.seed for t in planned if t.part == "sound"}) == 3000
    assert all(sum(t.subject == name and t.part == "faults" for t in planned) == 100 for name in FAULTY)


def test_an_interrupted_calibration_resumes_even_from_half_a_line(tmp_path, monkeypatch):
    ran = []
    monkeypatch.setattr(Trial, "run", lambda trial: ran.append(trial.seed) or {"seed": trial.seed})
    planned = [Trial("sound", "poisson", seed) for seed in range(4)]
    list(journal.outcomes(planned[:2], tmp_path, 1))
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-5])
    for _ in range(2):
        assert list(journal.outcomes(planned, tmp_path, 1)) == [(trial, {"seed": trial.seed}) for trial in planned]
    assert ran == [0, 1, 1, 2, 3]


def test_a_target_is_missed_only_when_the_count_shows_it():
    assert [Rate("", count, 3000, at_most=1e-3).missed for count in (0, 7, 15)] == [False, False, True]
    assert [Rate("", count, 100, at_least=0.99).missed for count in (100, 98, 90)] == [False, False, True]
    assert Rate("", 0, 100).interval() == pytest.approx((0, 1 - 0.025 ** (1 / 100)))


def test_the_summary_counts_runs_and_names_the_places(tmp_path):
    clean = {"failed": [], "inconclusive": [], "looks": 4, "rejections": 0}
    finished = [(Trial(part, "sine", 0), clean) for part in ("sound", "built_in", "theorems")] + [
        (Trial("sound", "sine", 1), {**clean, "failed": ["sine/identity/dense", "sine/growth"], "rejections": 1}),
        (Trial("faults", "no_v", 0), {"found by": "sampler"}),
        (Trial("faults", "no_v", 1), {"found by": None}),
        (Trial("power", "identity", 0), {"found": [False, False, True, True, True]}),
    ]
    write_tables(summarise(finished), "command", tmp_path / "out.json")
    _, sound, _, _, faults, power = json.loads((tmp_path / "out.json").read_text(encoding="utf-8")).values()
    assert [(row["count"], row["of"]) for row in sound.values()] == [(1, 2), (1, 8), (0, 2)]
    assert sound["runs that failed"]["where"] == {"sine/identity": 1, "sine/growth": 1}
    assert (faults["no_v"]["count"], faults["no_v"]["of"], faults["no_v"]["where"]) == (1, 2, {"sampler": 1})
    assert [row["count"] for row in power.values()] == [0, 0, 1, 1, 1]


def test_a_trial_that_ctrl_c_cuts_short_is_not_recorded(tmp_path, monkeypatch):
    def interrupted(theta, z):
        raise KeyboardInterrupt

    monkeypatch.setitem(SOUND, "interrupted", lambda: cv.Problem(interrupted, dim=1))
    with pytest.raises(KeyboardInterrupt):
        list(journal.outcomes([Trial("sound", "interrupted", 0)], tmp_path, 1))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b""]
