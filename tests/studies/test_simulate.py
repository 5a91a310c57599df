import os
import signal

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ccsgd_verify as cv
from ccsgd_verify.harness import jobs

MARGIN = 5.5  # Monte Carlo errors; a normal figure is further off once in 25 million
MEASURES = ["bias", "empirical_se", "model_se", "rmse", "coverage"]
UNIT = cv.GaussianNoise(sd=[1])


def normal(rng, n):
    return rng.standard_normal((n, 1))


def location(**options):
    """θ* = E Z = 0."""
    return cv.Problem(lambda theta, z: theta - z, **{"dim": 1, "sample": normal, "noise": UNIT} | options)


def variance(**options):
    """θ* = E Z² = 1."""
    return cv.Problem(lambda theta, z: theta - z**2, **{"dim": 1, "sample": normal, "noise": UNIT} | options)


def line_sample(rng, n):
    z = np.column_stack([np.ones(n), rng.normal(3, 1, n)])
    return z, z @ [0.5, 2] + 0.2 * rng.standard_normal(n)


LINE = cv.Problem(cv.scores.least_squares, dim=2, sample=line_sample, noise=cv.GaussianNoise(sd=[0, 0.7]))


def mean(w, y, noise, rng):
    return w.mean(axis=0), w.std(axis=0, ddof=1) / np.sqrt(len(w))


def near(line, measure, value):
    return abs(line[measure] - value) <= MARGIN * line[f"{measure}_mcse"]


def test_each_measure_and_its_error_match_their_closed_forms():
    n, runs, shift, sd = 50, 4000, 0.3, 0.2  # the mean of W has the variance 2 / n

    def shifted(w, y, noise, rng):
        estimate, se = mean(w, y, noise, rng)
        return estimate + shift, se

    table = cv.simulate(location(optimum=[0]), n, methods=[shifted, mean], runs=runs).table
    measures = [name + suffix for name in MEASURES for suffix in ("", "_mcse")]
    assert list(table) == ["method", "n", "noise", "parameter", *measures, "refused"]
    t, rmse = stats.nct(n - 1, shift / sd), np.hypot(shift, sd)
    covers = t.cdf(1.959964) - t.cdf(-1.959964)
    exact = {
        "bias": (shift, sd),
        "empirical_se": (sd, sd / 2**0.5),
        "model_se": (sd, sd / (2 * (n - 1)) ** 0.5),
        "rmse": (rmse, np.sqrt(2 * sd**4 + 4 * shift**2 * sd**2) / (2 * rmse)),
        "coverage": (covers, np.sqrt(covers * (1 - covers))),
    }
    biased, unbiased = table.to_dict("records")
    for measure, (value, spread) in exact.items():
        assert near(biased, measure, value)
        assert biased[f"{measure}_mcse"] == pytest.approx(spread / runs**0.5, rel=0.12)  # 6 sd for the RMSE
    assert near(unbiased, "bias", 0)
    assert not any(near(unbiased, measure, exact[measure][0]) for measure in ("bias", "rmse", "coverage"))


def test_named_methods_have_the_bias_that_theory_gives_them():
    # SIMEX is exact here, since the naive limit 1 + (1 + λ) is linear. Calibration leaves the variance of E[Z | W].
    biases = {"clean": 0, "naive": 1, "regression calibration": -0.5, "SIMEX": 0, "fit": 0, "CCSGD": 0}
    table = cv.simulate(variance(), 2000, runs=40).table.set_index("method")
    assert list(table.index) == list(biases)
    for method, bias in biases.items():
        assert near(table.loc[method], "bias", bias)
        assert not near(table.loc[method], "bias", bias + 0.25)
    assert table.loc["naive", "coverage"] == 0
    assert table.loc["CCSGD", "coverage"] > 0.6  # at 90%, fewer cover once in 10⁶
    assert not table["refused"].any()


def test_simex_tends_to_the_limit_that_compare_gives():
    line = cv.simulate(LINE, 1000, methods="SIMEX", runs=20).table.iloc[1]
    limit = cv.compare(LINE, methods="quadratic SIMEX", rows=1024)["quadratic SIMEX"]
    exact = 2 * (3 / 1.49 - 3 / 1.98 + 1 / 2.47)
    assert abs(limit.theta[1] - exact) < 7 * limit.theta_error[1]
    assert near(line, "bias", exact - 2)
    assert not near(line, "bias", 0)


def test_calibration_of_a_line_is_the_method_of_moments_with_its_standard_error():
    # Taking the calibration as known would make that standard error a quarter smaller.
    study = cv.simulate(LINE, 4000, methods=["regression calibration", "fit"], runs=3)
    calibrated, corrected = (runs[["estimate", "se"]].to_numpy() for _, runs in study.estimates.groupby("method"))
    np.testing.assert_allclose(calibrated, corrected, rtol=0.01)


def test_the_standard_error_of_simex_matches_its_closed_form():
    # For a mean, SIMEX is the mean of W, plus √2 − 3 times that of the 16 n added errors.
    line = cv.simulate(location(), 1000, methods="SIMEX", runs=20).table.iloc[0]
    assert near(line, "model_se", np.sqrt((2 + (3 - 2**0.5) ** 2 / 16) / 1000))
    assert not near(line, "model_se", np.sqrt(2 / 16 / 1000))  # as if the copies were independent


def test_methods_believe_in_the_noise_while_the_real_error_differs():
    def wider(rng, n):
        return rng.normal(0, 2**0.5, (n, 1))

    beliefs = {"too small": UNIT, "right": UNIT.scaled(2**0.5)}
    table = cv.simulate(variance(), 1000, methods="fit", noise=beliefs, error=wider, runs=30).table.set_index("noise")
    assert near(table.loc["too small"], "bias", 1)
    assert near(table.loc["right"], "bias", 0)


def test_the_corrected_methods_follow_a_law_whose_conjugate_is_complex():
    # Laplace error of scale 1 halves E cos Z.
    problem = cv.Problem(lambda theta, z: theta - np.cos(z), dim=1, sample=normal, noise=cv.LaplaceNoise(scale=[1]))
    naive, *corrected = cv.simulate(problem, 1000, methods=["naive", "fit", "CCSGD"], runs=30).table.to_dict("records")
    assert near(naive, "bias", -np.exp(-0.5) / 2)
    assert all(near(line, "bias", 0) and not near(line, "bias", naive["bias"]) for line in corrected)


def test_all_methods_see_the_same_data_whatever_one_does_to_them():
    def vandal(w, y, noise, rng):
        w[:], y[:] = 0, 0
        return 0, 0

    def least_squares(w, y, noise, rng):
        return np.linalg.lstsq(w, y)[0]

    runs = cv.simulate(LINE, 50, methods=[vandal, least_squares, "naive"], runs=3).estimates.set_index("method")
    np.testing.assert_allclose(runs.loc["least_squares", "estimate"], runs.loc["naive", "estimate"])
    assert runs.loc["naive", "estimate"].is_unique


def jittered(w, y, noise, rng):
    return w.mean() + rng.standard_normal(), 1.0


def test_a_line_does_not_depend_on_the_rest_of_the_study():
    problem, half = location(), UNIT.scaled(0.5)
    part = cv.simulate(problem, 30, methods=jittered, runs=12).table
    whole = cv.simulate(problem, [20, 30], methods=[mean, jittered], noise=[half, UNIT], runs=12).table
    pd.testing.assert_frame_equal(whole.tail(1).reset_index(drop=True), part, check_exact=True)
    assert not cv.simulate(problem, 30, methods=jittered, runs=12, seed=1).table.equals(part)


@pytest.mark.parametrize("workers", ["forked", "fresh", "Dask"])
def test_workers_change_no_result(workers, monkeypatch):
    def estimates(**options):
        return cv.simulate(location(), [20, 30], methods=["fit", jittered], runs=12, **options).estimates

    if workers == "Dask":
        distributed = pytest.importorskip("distributed")
        with distributed.LocalCluster(n_workers=2, processes=False, dashboard_address=None) as cluster:
            shared = estimates(scheduler=cluster.scheduler_address)
    else:
        if workers == "fresh":
            monkeypatch.setattr(jobs, "can_fork", lambda: False)
            monkeypatch.setattr("ccsgd_verify._util.processes.can_fork", lambda: False)
        shared = estimates(n_jobs=2)
    pd.testing.assert_frame_equal(shared, estimates(), check_exact=True)


def test_refused_and_diverged_runs_are_counted_with_their_reasons():
    def moody(w, y, noise, rng):
        if w.mean() > 0.2:
            raise RuntimeError(f"too large: {w[0, 0]}")
        return (np.inf if w.mean() < -0.2 else w.mean()), (np.nan if w.mean() > 0 else 10)

    def never(w, y, noise, rng):
        raise cv.FitError("No.")

    study = cv.simulate(location(optimum=[0]), 50, methods=[mean, moody, never], runs=200)
    means = study.estimates.query("method == 'mean'")["estimate"]
    kept, table = means[means.abs() <= 0.2], study.table.set_index("method")
    assert list(table["refused"]) == [0, 200 - len(kept), 200]
    assert table.loc["moody", ["bias", "bias_mcse"]].tolist() == pytest.approx([kept.mean(), kept.sem()])
    assert table.loc["moody", "coverage"] == pytest.approx((kept <= 0).mean())
    assert table.loc["never", MEASURES].isna().all()
    counts = {"too large": (means > 0.2).sum(), "diverged": (means < -0.2).sum(), "no interval": (kept > 0).sum()}
    for words, count in counts.items():
        assert study.refusals[study.refusals["reason"].str.contains(words)]["runs"].tolist() == [count]
    assert "never, in 200 runs: FitError" in str(study)


def test_a_noise_that_the_rows_cannot_hold_is_refused_by_the_methods_that_use_it():
    options = {"noise": LINE.noise.scaled(5), "error": lambda rng, n: np.zeros((n, 2)), "runs": 3}
    table = cv.simulate(LINE, 400, methods=["naive", "regression calibration", "fit", "CCSGD"], **options).table
    assert list(table["refused"]) == [0, 0, 3, 3, 3, 3, 3, 3]


def test_an_estimator_without_standard_errors_has_no_coverage():
    study = cv.simulate(LINE, 20, methods=lambda w, y, noise, rng: (0.5, 2), runs=2)
    assert study.table[["model_se", "coverage"]].isna().all(axis=None)
    assert study.refusals.empty


def test_the_error_of_an_estimated_truth_is_measured_and_counted():
    def exactly_right(w, y, noise, rng):
        return np.log(2)

    def sample(rng, n):
        return rng.exponential(2, (n, 1))

    problem = cv.Problem(lambda theta, z: np.exp(theta) - z, dim=1, sample=sample, noise=UNIT)
    lines = pd.concat(cv.simulate(problem, 10, methods=exactly_right, runs=2, seed=k).table for k in range(30))
    np.testing.assert_allclose(lines["bias_mcse"], 2**-10, rtol=0.1)
    assert stats.chi2(30).ppf(1e-7) < ((lines["bias"] / lines["bias_mcse"]) ** 2).sum() < stats.chi2(30).isf(1e-7)


def test_the_truth_is_right_for_a_level_that_a_first_sample_barely_shows():
    def sample(rng, n):
        z = np.column_stack([np.ones(n), rng.random(n) < 0.004])
        return z, rng.poisson(np.exp(z @ [0, 1] + rng.normal(-0.125, 0.5, n)))

    problem = cv.Problem(cv.scores.poisson, dim=2, sample=sample, noise=LINE.noise)
    truths = pd.concat(cv.simulate(problem, 10, methods=lambda *_: (0, 0), runs=2, seed=k).truth[1:] for k in range(4))
    # The counts have the mean e and the variance e + e² (exp(1/4) − 1).
    np.testing.assert_allclose(truths["mcse"], np.sqrt((1 / np.e + np.expm1(0.25)) / (0.004 * 2**20)), rtol=0.3)
    assert (abs(truths["value"] - 1) < MARGIN * truths["mcse"]).all()


def test_the_truth_of_a_data_set_is_exact_and_rows_keep_their_own_noise():
    z = pd.DataFrame({"x": np.arange(100.0)})
    noise = cv.GaussianNoise(sd={"x": 1e-3 * z["x"]})

    def matches(w, y, noise, rng):
        np.testing.assert_allclose(noise.sd, 1e-3 * w, rtol=0.01)
        return w.mean()

    problem = cv.Problem.from_data(lambda theta, z: theta - z, z, optimum=[50])
    study = cv.simulate(problem, 200, noise=noise, methods=[matches, "fit", "SIMEX", "CCSGD"], runs=2)
    assert study.truth.loc["x"].tolist() == pytest.approx([49.5, 0])
    assert not study.table["refused"].any()


def test_ctrl_c_keeps_the_finished_cells():
    calls = []

    def interrupted(w, y, noise, rng):
        calls.append(len(w))
        if calls.count(30) == 15:
            os.kill(os.getpid(), signal.SIGINT)
        return mean(w, y, noise, rng)

    with pytest.raises(KeyboardInterrupt) as caught:
        cv.simulate(location(), [20, 30], methods={"mean": interrupted}, runs=20)
    pd.testing.assert_frame_equal(caught.value.study.table, cv.simulate(location(), 20, methods=mean, runs=20).table)


def test_ctrl_c_before_any_cell_leaves_an_empty_study(tmp_path):
    def interrupted(w, y, noise, rng):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        cv.simulate(location(), 20, methods=interrupted)
    assert caught.value.study.table.empty
    caught.value.study.to_html(tmp_path / "study.html")
    assert "No cell had finished" in (tmp_path / "study.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("progress", [True, False])
def test_progress_is_shown_unless_it_is_turned_off(progress, monkeypatch, capsys):
    monkeypatch.setattr("ccsgd_verify._util.progress.QUIET_SECONDS", 0)
    cv.simulate(location(optimum=[0]), 20, methods=mean, runs=20, progress=progress)
    assert ("1 of 2 done" in capsys.readouterr().err) == progress


def test_the_page_has_the_figures_shows_text_as_text_and_holds_no_data(tmp_path):
    def tells(w, y, noise, rng):
        raise ValueError(f"secret {w[0]}")

    z = pd.DataFrame({"<u>x</u>": 71234.5 + np.arange(20.0)})
    problem = cv.Problem.from_data(lambda theta, z: theta + 71230 - z, z, noise=UNIT, name="<script>a</script>")
    methods, noise = {"<b>mine</b>": tells, "naive": "naive"}, {"<s>one</s>": UNIT}
    cv.simulate(problem, [10, 20], methods=methods, noise=noise, runs=3).to_html(tmp_path / "study.html")
    page = (tmp_path / "study.html").read_text(encoding="utf-8")
    for tag in ("script", "u", "b", "s"):
        assert f"&lt;{tag}&gt;" in page
        assert f"<{tag}>" not in page
    assert page.count("<figure>") == 4
    assert "ValueError" in page
    assert "secret" not in page
    assert "7123" not in page
    assert "://" not in page


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"sample": None}, {}, "give sample="),
        ({"noise": None}, {}, "no noise"),
        ({"optimum": [0.5]}, {}, "One of the score, the sample and the optimum is wrong"),
        ({}, {"n": [20, 1]}, "n must be at least 2"),
        ({}, {"n": []}, "n is empty"),
        ({}, {"runs": 1}, "runs must be at least 2"),
        ({}, {"n_jobs": 0}, "n_jobs must be"),
        ({}, {"methods": "simex"}, "methods must be one of"),
        ({}, {"methods": lambda w, y: 0}, r"function of \(w, y, noise, rng\)"),
        ({}, {"methods": lambda w, y, noise, rng: [1, 2]}, "must return 1 real estimate"),
        ({}, {"methods": lambda w, y, noise, rng: 1j}, "must return 1 real estimate"),
        ({}, {"methods": lambda w, y, noise, rng: None}, "must return 1 real estimate"),
        ({}, {"noise": [0.5]}, "noise must be a noise law"),
        ({}, {"noise": LINE.noise}, "noise has dimension 2"),
        ({}, {"error": lambda rng, n: np.zeros(n)}, "must return an array of shape"),
    ],
)
def test_bad_arguments_are_named(changes, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cv.simulate(location(**changes), **{"n": 20, "methods": "naive", "runs": 2} | arguments)
