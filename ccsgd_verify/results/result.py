"""The outcome of one case."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from .._util.location import Location
from .._util.redaction import redacted
from .charts import Chart
from .shift import Shift
from .status import UNSETTLED, Status

# These checks only admit a subject to the others. They claim nothing about the correction.
ADMISSION_CHECKS = ("contract", "wiring")


class Verdict(StrEnum):
    """What a case, or a whole report, concludes. Each member equals its name in lower case.

    Attributes
    ----------
    PASS
        The error was shown to lie within its tolerance.
    FAIL
        An exact rule is broken, or a test rejected on two samples.
    INCONCLUSIVE
        Neither was shown.
    SKIPPED
        The check does not apply. A report never has this verdict.

    Examples
    --------
    >>> Verdict.PASS == "pass"
    True
    """

    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Stage:
    """One look at a fresh sample. ``rejected`` means that a test rejected, which a confirmation follows."""

    size: int
    rejected: bool
    confirming: bool = False


@dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of one case: one check of one subject at one noise.

    Attributes
    ----------
    subject, check, case_id : str
        The subject's name, the check's name, and ``subject/check`` or ``subject/check/variant``.
    verdict : Verdict
        What the case concludes.
    message, advice, claim : str
        What was found, what to do about it, and the statement that was tested.
    estimate, tolerance, detectable : float or None
        The measured error, the largest that a pass allows, and the smallest that would be found 9 times in 10.
    units : str
        The units of those three figures.
    one_sided : bool
        Whether the claim is only that ``estimate`` is at most ``tolerance``, so that a negative one is room to spare.
    proved : bool
        Whether a trace of the operations, and not a search, settled ``holomorphy`` or ``growth``, for every θ and row.
    cause : str
        What is wrong, in a few words such as "not holomorphic". A subject's results with one cause are told together.
    locations : tuple of Location
        The file, line and expression of each fault that was found in the user's code.
    shifts : tuple of Shift
        Where CCSGD and uncorrected SGD would leave each parameter, if the case measured that.
    level : float or None
        The chance that one stage rejects correct code.
    expected_failure : str or None
        The subject's reason to expect that this check does not pass.
    evidence : mapping
        Further figures, by name.
    charts, stages : tuple
        The data of the case's figures, and the samples that it drew.
    replay : str
        A command or a call that runs this case alone.

    Examples
    --------
    >>> import ccsgd_verify as cv
    >>> noise = cv.GaussianNoise(sd=[0.5])
    >>> problem = cv.Problem(lambda theta, z: theta * abs(z), dim=1, noise=noise, name="kink")
    >>> (result,) = cv.verify(problem, checks="holomorphy").results
    >>> result.case_id, result.failed_unexpectedly
    ('kink/holomorphy', True)
    """

    subject: str
    check: str
    case_id: str
    verdict: Verdict
    message: str
    advice: str = ""
    claim: str = ""
    estimate: float | None = None
    tolerance: float | None = None
    detectable: float | None = None
    units: str = ""
    one_sided: bool = False
    proved: bool = False
    cause: str = ""
    locations: tuple[Location, ...] = ()
    shifts: tuple[Shift, ...] = ()
    level: float | None = None
    expected_failure: str | None = None
    evidence: Mapping[str, float | int | str] = field(default_factory=dict)
    charts: tuple[Chart, ...] = ()
    stages: tuple[Stage, ...] = ()
    replay: str = ""

    def as_stored(self) -> "Result":
        """Without the text that is marked as private."""
        evidence = {key: redacted(value) if isinstance(value, str) else value for key, value in self.evidence.items()}
        return replace(self, message=redacted(self.message), advice=redacted(self.advice), evidence=evidence)

    @property
    def scope(self) -> str:
        """What a pass covers: which θ, which rows, which noise and which sizes."""
        return str(self.evidence.get("scope", ""))

    @property
    def finding(self) -> str:
        """The message without the scope."""
        return self.message.removesuffix(f" Scope: {self.scope}.")

    @property
    def traceback(self) -> str:
        """Where ccsgd_verify's own code raised, if it did."""
        return str(self.evidence.get("traceback", ""))

    @property
    def status(self) -> Status:
        """An expected failure covers an inconclusive result too: near its threshold a check gives either."""
        if self.expected_failure is None or self.verdict is Verdict.SKIPPED:
            return Status[self.verdict.upper()]
        return Status.PASSED_AFTER_ALL if self.verdict is Verdict.PASS else Status.EXPECTED_FAILURE

    @property
    def failed_unexpectedly(self) -> bool:
        return self.status is Status.FAIL

    @property
    def failed_as_expected(self) -> bool:
        return self.status is Status.EXPECTED_FAILURE

    @property
    def prevents_a_pass(self) -> bool:
        return self.status in UNSETTLED

    @property
    def upholds_a_claim(self) -> bool:
        return self.verdict is Verdict.PASS and self.check not in ADMISSION_CHECKS

    @property
    def tests_a_claim(self) -> bool:
        """Whether it says anything of the correction, for or against."""
        return self.upholds_a_claim or self.verdict in (Verdict.FAIL, Verdict.INCONCLUSIVE)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict of several cases together: one failure outranks any number of passes."""
    order = (Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS, Verdict.SKIPPED)
    return min(verdicts, key=order.index, default=Verdict.SKIPPED)
