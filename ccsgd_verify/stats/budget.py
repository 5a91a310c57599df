"""Splits one false-failure budget over the cases of a run, and over the stages of each."""

LOOKS = 3  # fresh samples of growing size that a case may draw before it is called inconclusive
CONFIRMATION = 10  # a rejection must recur on a fresh sample this many times the size
# At the edge of the tail guard a stage rejects up to twice as often as it should, and there are two stages.
TAIL_ALLOWANCE = 4
# The intervals that grant a pass share this level, so a generous alpha must not make false passes common.
HIGHEST_LEVEL = 1e-3


def stage_level(alpha: float, cases: int) -> float:
    """The level of one stage, such that correct code fails any of ``cases`` with probability under alpha.

    A case fails when one of its looks rejects and an independent confirmation rejects too, which has
    probability at most LOOKS · TAIL_ALLOWANCE · level².

    >>> stage_level(1e-3, 7)
    0.001
    """
    return min(HIGHEST_LEVEL, float((alpha / (cases * LOOKS * TAIL_ALLOWANCE)) ** 0.5))
