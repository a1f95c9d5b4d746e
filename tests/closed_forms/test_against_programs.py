"""A closed form and its Pyro program must be the same model."""

from dataclasses import replace

import numpy as np
import pytest

from bayesbandit.inference.particles.posterior import ProgramPosterior
from tests.closed_forms.cases import (
    ARM_FEATURES,
    ARMS,
    MODELS,
    context_of,
    fitted,
    rows_for,
    scaled,
)


@pytest.mark.parametrize("name", MODELS)
def test_closed_form_agrees_with_smc(name):
    rows, context, rng = rows_for(name, 45), context_of(name), np.random.default_rng(0)
    model = scaled(MODELS[name], rows)
    model = replace(model, spreads=(1.0, 4.0)) if "linear" in name else model
    exact = fitted(name, rows, model)
    particles = ProgramPosterior(exact.model, ARMS, None if exact.independent else ARM_FEATURES)
    particles.update(rows)
    assert particles.program.untraced_because is None
    expected, found = exact.sample(50_000, context, rng), particles.sample(4000, context, rng)
    assert found.keys() == expected.keys() - {"slopes"}
    for site, draws in found.items():
        truth = expected[site]
        if site == "noise_variance":
            draws, truth = np.log(draws), np.log(truth)
        if site == "spread_index":  # 0 or 1, so its mean says it all
            np.testing.assert_allclose(draws.mean(0), truth.mean(0), atol=0.04)
            continue
        assert (np.abs(draws.mean(0) - truth.mean(0)) < 0.15 * truth.std(0)).all(), site
        np.testing.assert_allclose(draws.std(0), truth.std(0), rtol=0.15, err_msg=site)
    assert particles.log_evidence() == pytest.approx(exact.log_evidence(), abs=0.5)
