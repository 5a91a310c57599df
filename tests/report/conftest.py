"""Made-up results, so that the renderers are tested without running a check."""

import math
from dataclasses import replace

import pytest

from ccsgd_verify.report import across
from ccsgd_verify.results import Chart, Description, Location, Mark, Report, Result, Series, Shift, Stage, Verdict

STEPS = tuple(2.0**k for k in range(12))
CURVE = Chart(
    "Error against steps",
    "step t",
    "mean squared error",
    (
        Series(
            "CCSGD",
            "measured",
            STEPS,
            tuple(1 / t for t in STEPS),
            tuple(0.7 / t for t in STEPS),
            tuple(1.4 / t for t in STEPS),
            "95% interval over replicates",
        ),
        Series("uncorrected SGD", "control", STEPS, tuple(0.1 + 1 / t for t in STEPS)),
        Series("slope −1", "theory", STEPS, tuple(2 / t for t in STEPS)),
    ),
    (Mark("fitted window", "x", 64.0, 2048.0), Mark("floor", "y", 0.1)),
    log_x=True,
    log_y=True,
)
BARS = Chart(
    "Bias by component",
    "component",
    "bias",
    (
        Series("CCSGD", "measured", (0, 1), (0.01, -0.02), (-0.04, -0.07), (0.06, 0.03), "99.9% interval"),
        Series("uncorrected", "control", (0, 1), (0.5, -0.3)),
    ),
    (Mark("tolerance", "y", -0.1, 0.1),),
    categories=("intercept", "slope"),
)


@pytest.fixture(scope="session")
def charts():
    return CURVE, BARS


@pytest.fixture(scope="session")
def make_result():
    def make(case_id, verdict="pass", **fields):
        subject, check = case_id.split("/")[:2]
        fields = {"message": f"Finding of {case_id}.", "replay": f"replay --case {case_id}", **fields}
        return Result(subject=subject, check=check, case_id=case_id, verdict=Verdict(verdict), **fields)

    return make


@pytest.fixture(scope="session")
def make_report():
    def make(*results, python="3.12.1", unfinished=()):
        versions = {"Python": python, "numpy": "2.1.0"}
        return Report(results=results, seed=7, effort="quick", alpha=1e-3, versions=versions, unfinished=unfinished)

    return make


@pytest.fixture(scope="session")
def mixed(make_result, make_report):
    """A report with every status, and every field filled somewhere."""
    return make_report(
        make_result("sound/contract", evidence={"form": "batched", "rows": 20190, "text": "nan"}),
        make_result(
            "sound/identity",
            claim="The corrected score has the clean score as its mean.",
            estimate=0.02,
            tolerance=0.1,
            detectable=0.05,
            units="standard deviations of the score",
            level=1e-4,
            charts=(CURVE, BARS),
            stages=(Stage(1000, rejected=True), Stage(10_000, rejected=False, confirming=True)),
        ),
        make_result("sound/convergence", "skipped"),
        make_result("faulty/identity/dense", "fail", advice="Look for float(); the bias is 0.31."),
        make_result("faulty/identity/diagonal", "fail", advice="Look for float(); the bias is 2e-05."),
        make_result("faulty/identity/low-rank"),
        make_result(
            "faulty/growth",
            "inconclusive",
            advice="Lower the noise.",
            estimate=math.inf,
            evidence={"kurtosis": float("nan"), "exponent": -math.inf},
        ),
        make_result("logistic/holomorphy", "fail", expected_failure="It has poles."),
        make_result("logistic/identity", expected_failure="It has poles."),
        unfinished=("faulty/convergence/dense",),
    )


@pytest.fixture(scope="session")
def kinked(make_result, make_report):
    """One subject, with two causes behind four failures."""
    kink = Location("model.py", 14, "np.clip(eta, -3, 3)", "score")
    shifts = (
        Shift("age", clean=1.5, corrected=1.5002, uncorrected=1.25, margin=0.001, matters=False),
        Shift("disea", clean=0.035, corrected=0.031, uncorrected=0.026, margin=0.0004, matters=True),
        Shift("sex", clean=-2.0, corrected=None, uncorrected=-1.0),
    )
    report = make_report(
        make_result("clip/contract", "fail", cause="changes θ", locations=(Location("util.py", 3, "theta -= 1"),)),
        make_result(
            "clip/holomorphy",
            "fail",
            cause="a kink",
            message=f"{kink} has a kink.",
            advice="Drop it.",
            locations=(kink,),
        ),
        make_result("clip/identity", "fail", cause="a kink", shifts=shifts, charts=(BARS,)),
        make_result("clip/convergence", "fail", cause="a kink", charts=(CURVE,)),
    )
    description = Description(
        subject="clip",
        kind="a score",
        noise="Gaussian error with sd 4 in disea",
        data="641 rows of a data set",
        columns=("age", "disea", "sex"),
        rate="The squared error should fall as 1/t.",
    )
    return replace(report, subjects=(description,))


@pytest.fixture(scope="session")
def make_claims(make_result):
    """Results like those of tests/claims, from a z-score for each problem. One above 4 fails the identity."""

    def make(z_scores):
        for name, z in z_scores.items():
            for check, evidence in {
                "score_identity": {across.BIAS_Z: z, across.UNCORRECTED_Z: 50 * z},
                "unbiasedness": {across.DRIFT_Z: z, across.UNCORRECTED_DRIFT_Z: 10 * z},
                "score_variance": {across.SLOPE_ON_M: z / 100 - 1},
                "ccsgd_rate": {across.PREDICTED_RATE: -z, across.MEASURED_RATE: z},
            }.items():
                verdict = "fail" if z > 4 and check == "score_identity" else "pass"
                yield make_result(f"{name}/{check}", verdict, evidence=evidence, charts=(CURVE,))

    return make
