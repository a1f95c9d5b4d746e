import numpy as np
import pytest
from scipy import stats

import bayesbandit as bb
from bayesbandit import models
from bayesbandit.diagnostics import calibration
from bayesbandit.inference.smc.stream import Table
from tests.diagnostics.programs import censored_by_factor, known_noise, masked_hurdle

FEATURES = {"features": np.random.default_rng(0).normal(size=(12, 1))}


def test_prior_ranges_are_the_priors_own():
    table = bb.prior_predictive(known_noise)
    normal = stats.norm.ppf([0.05, 0.5, 0.95])
    assert table.loc["loc", "5%":"95%"].values == pytest.approx(normal, abs=0.1)
    assert table.loc["reward", "5%":"95%"].values == pytest.approx(2**0.5 * normal, abs=0.12)
    clicks = bb.prior_predictive(models.BetaBernoulli(), trials=100)
    assert clicks.loc["reward", "95%"] == pytest.approx(95, abs=2)


@pytest.mark.parametrize(
    ("model", "given"),
    [
        (models.BetaBernoulli(), {"trials": 5}),
        (models.GammaPoisson(), {}),
        (models.Normal(), {}),
        (models.StudentT(), {}),
        (models.Revenue(), {}),
        (models.NegativeBinomial(), {}),
        (models.WaitingTime(), {}),
        (models.HierarchicalClicks(), {"arms": 2}),
        (models.Linear(), FEATURES),
        (models.Logistic(), FEATURES),
        (masked_hurdle, {}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_models_are_calibrated(model, given):
    result = bb.calibrate(model, rows=10, runs=50, **given)
    assert result.ok and not result.failures and str(result).startswith("Calibrated"), result


@pytest.mark.parametrize("weight", [1e-9, 4.0])
def test_a_fit_that_ignores_rows_or_overcounts_them_fails(monkeypatch, weight):
    monkeypatch.setattr(calibration, "Table", lambda rows, ones: Table(rows, weight * ones))
    result = bb.calibrate(known_noise, rows=10, runs=150)
    assert not result.ok and "log likelihood" in result.miscalibrated
    assert ("loc" in result.miscalibrated) == (weight > 1)


def test_processes_give_the_serial_result():
    serial, spread = (bb.calibrate(models.Revenue(), rows=5, runs=60, jobs=n) for n in (1, 2))
    assert serial.ranks.equals(spread.ranks) and len(serial.ranks) == 60


@pytest.mark.parametrize(
    ("model", "given", "words"),
    [
        (models.Linear(), {}, "give features"),
        (known_noise, FEATURES, "takes no features"),
        (known_noise, {"trials": 3}, "no column 'trials'"),
        (censored_by_factor, {}, "needs the column 'censored'"),
        (censored_by_factor, {"censored": 0}, "single site"),
        (known_noise, {"runs": 3}, "20 or more"),
    ],
)
def test_what_cannot_be_simulated_is_refused(model, given, words):
    with pytest.raises(ValueError, match=words):
        bb.calibrate(model, **given)
