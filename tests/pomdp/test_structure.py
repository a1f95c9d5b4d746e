import numpy as np
import pyro
import pyro.distributions as dist
import torch
from scipy import stats

import bayesbandit as bb
from bayesbandit.inference.pomdp.structure import Structure
from tests.pomdp.programs import coin, pomdp


def wearing(rate):
    def observation(state, action):
        return pyro.sample("y", dist.Normal(state + coin("glitch", rate), 1.0))

    return pomdp(
        lambda: coin("used", rate),
        lambda state, action: state + torch.maximum(coin("a", rate), coin("b", rate)),
        observation,
        lambda state, action, next_state: coin("paid", rate ** (1 + next_state - state)),
        terminal=lambda state: state == 2,
    )


def test_values_for_other_parameters_match_a_fresh_tabulation_under_vmap():
    structure = Structure(bb.models.MachineMaintenance(3, 0.5))
    rates = torch.tensor([0.05, 0.3], dtype=torch.float64)
    values = torch.vmap(lambda r: structure.transitions[0](bb.models.MachineMaintenance(3, r)))(
        rates
    )
    for rate, found in zip(rates.tolist(), values, strict=True):
        fresh = bb.tabulate(bb.models.MachineMaintenance(3, rate))
        np.testing.assert_allclose(found.exp(), fresh.transitions[0].data)


def test_paths_that_meet_are_summed_and_differentiated():
    structure = Structure(wearing(0.5))
    rate = torch.tensor(0.2, dtype=torch.float64, requires_grad=True)
    moves = structure.transitions[0](wearing(rate)).exp()
    np.testing.assert_allclose(moves.detach(), [0.64, 0.36, 0.64, 0.36, 1])
    np.testing.assert_allclose(torch.autograd.grad(moves[1], rate)[0], 1.6)
    np.testing.assert_allclose(structure.initial(wearing(0.2)).exp(), [0.8, 0.2, 0])


def test_likelihoods_of_readings_and_rewards():
    structure, readings = Structure(wearing(0.5)), np.array([[0.3], [60.0]])
    score = structure.likelihood("observation", 0, readings[:, 0])
    rates = torch.tensor([0.2], dtype=torch.float64)
    found = torch.vmap(lambda rate: score(wearing(rate)))(rates)[0]
    parts = [np.log(p) + stats.norm.logpdf(readings, [m, m + 1]) for m, p in [(0, 0.8), (1, 0.2)]]
    np.testing.assert_allclose(found[:, :2], np.logaddexp(*parts))
    assert (found[:, 2] == 0).all()
    paid = structure.likelihood("reward", 0, [1.0])(wearing(0.2)).exp()
    np.testing.assert_allclose(paid, [[0.2, 0.04, 0.2, 0.04, 1]])
