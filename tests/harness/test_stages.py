from dataclasses import dataclass

import pytest

from ccsgd_verify import Verdict
from ccsgd_verify.checks.check import Experiment, Finding
from ccsgd_verify.harness.stages import settle

LEVEL = 1e-3


def rejects(*tests):
    return Finding(Verdict.FAIL, "", rejected=frozenset(tests))


PASS, VAGUE = Finding(Verdict.PASS, ""), Finding(Verdict.INCONCLUSIVE, "", shortfall=2.5)
UP, DOWN = rejects(("a", True)), rejects(("a", False))


@dataclass
class Scripted(Experiment):
    """Answers each stage with the next finding; a rejection survives a stricter level only if ``plain``."""

    script: tuple
    plain: bool = False
    first_size, largest_size, values_per_replicate = 100, 10_000, 10**6

    def __post_init__(self):
        self.draws, self.findings = [], {}

    def simulate(self, size, rng):
        self.draws.append(rng.random())
        return {"size": size, "last draw": (self.draws[-1],)}

    def judge(self, sample, level):
        finding = self.findings.setdefault(
            sample["last draw"], self.script[min(len(self.findings), len(self.script) - 1)]
        )
        return finding if self.plain or level == LEVEL else VAGUE


@pytest.mark.parametrize(
    ("script", "verdict", "sizes"),
    [
        ((PASS,), "pass", [100]),
        ((VAGUE, PASS), "pass", [100, 300]),
        ((VAGUE,), "inconclusive", [100, 300, 3000]),
        ((UP, UP), "fail", [100, 1000]),
        ((UP, PASS), "pass", [100, 1000]),
        ((UP, DOWN), "inconclusive", [100, 1000]),
        ((UP, rejects(("b", True))), "inconclusive", [100, 1000]),
        ((VAGUE, UP, UP), "fail", [100, 300, 3000]),
        ((Finding(Verdict.INCONCLUSIVE, "", shortfall=1e9),), "inconclusive", [100]),
    ],
)
def test_a_failure_needs_the_same_rejection_on_a_fresh_larger_sample(script, verdict, sizes):
    experiment = Scripted(script)
    finding, stages = settle(experiment, LEVEL, (0, "case"))
    assert (finding.verdict, [stage.size for stage in stages]) == (verdict, sizes)
    assert len(set(experiment.draws)) == len(experiment.draws)


def test_a_plain_error_is_confirmed_without_the_larger_sample():
    finding, stages = settle(Scripted((UP, UP), plain=True), LEVEL, (0, "case"))
    assert (finding.verdict, [stage.size for stage in stages]) == ("fail", [100, 100])


@pytest.mark.parametrize(("values", "sizes"), [(10, [100, 10_000]), (10**6, [100])])
def test_a_long_shot_is_taken_only_if_it_is_cheap(values, sizes):
    experiment = Scripted((Finding(Verdict.INCONCLUSIVE, "", shortfall=500),))
    experiment.values_per_replicate = values
    assert [stage.size for stage in settle(experiment, LEVEL, (0, "case"))[1]] == sizes
