"""Tapes against torch itself: values, gradients and the elementary functions."""

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from bayesbandit.inference.programs.batched import Traced, Untraced, batch
from bayesbandit.inference.tape import machine
from bayesbandit.inference.tape.instructions import Op
from bayesbandit.models import Censored, Hurdle

F = torch.nn.functional
TABLE = torch.tensor([[0.5, 1.0], [2.0, -1.0], [0.1, 0.3]], dtype=torch.float64)


def in_place(p, count, share):
    out = torch.zeros(3)
    out[1:] += p[:2] * share
    out[0] = out[2].exp()
    out[out > 1.2] = 0.5
    return out.sum()


def assigned(p, count, share):
    out = p * share
    out[count.long()[None]] = p[:1] ** 2
    out[out > 0] = out[out > 0].sqrt()
    return out.sum()


def square(p):
    """Its first pivot is zero."""
    return p.outer(p.flip(0)) * (1 - torch.eye(3)) + torch.diag(torch.arange(3.0))


def branching(p, count, share):
    if p[0] > 0:
        return p[1] * share if count > 1 else p[2] ** 2
    return torch.sin(p[1] + share)


# Functions of three parameters, a count of 0 to 2 and a share in (0, 1).
FUNCTIONS = {
    "student": lambda p, n, x: dist.StudentT(p[0].exp(), p[1], p[2].exp()).log_prob(x),
    "gamma": lambda p, n, x: dist.Gamma(p[0].exp(), F.softplus(p[1])).log_prob(x),
    "beta": lambda p, n, x: dist.Beta(p[0].exp(), p[1].exp()).log_prob(x),
    "weibull": lambda p, n, x: Censored(dist.Weibull(p[0].exp(), p[1].exp()), n).log_prob(x),
    "lognormal": lambda p, n, x: Censored(dist.LogNormal(p[0], p[1].exp()), n).log_prob(x),
    "hurdle": lambda p, n, x: Hurdle(p[0].sigmoid(), dist.Gamma(2.0, p[1].exp())).log_prob(n * x),
    "laplace": lambda p, n, x: dist.Laplace(p[0], p[1].exp()).log_prob(x),
    "gumbel": lambda p, n, x: dist.Gumbel(p[0], p[1].exp()).log_prob(x),
    "logistic": lambda p, n, x: dist.Logistic(p[0], p[1].exp()).log_prob(x),
    "cdf": lambda p, n, x: dist.Normal(p[0], 1.0).cdf(x) * dist.Cauchy(p[1], 1.0).cdf(x),
    "poisson": lambda p, n, x: dist.Poisson(p[0].exp() * x).log_prob(n),
    "binomial": lambda p, n, x: dist.Binomial(4.0, logits=p[0] * x).log_prob(n),
    "beta_binomial": lambda p, n, x: dist.BetaBinomial(p[0].exp(), 2.0, 5.0).log_prob(n),
    "negative_binomial": lambda p, n, x: dist.NegativeBinomial(p[0].exp(), logits=p[1]).log_prob(n),
    "geometric": lambda p, n, x: dist.Geometric(p[0].sigmoid()).log_prob(n),
    "zero_inflated": lambda p, n, x: dist.ZeroInflatedPoisson(p[0].exp(), gate=x).log_prob(n),
    "categorical": lambda p, n, x: dist.Categorical(logits=p * x).log_prob(n),
    "ordinal": lambda p, n, x: dist.OrderedLogistic(p[0] * x, p[1:].exp().cumsum(0)).log_prob(n),
    "dirichlet": lambda p, n, x: dist.Dirichlet(p[:2].exp()).log_prob(torch.stack([x, 1 - x])),
    "mixture": lambda p, n, x: dist.MixtureSameFamily(
        dist.Categorical(logits=p), dist.Normal(p, 1.0)
    ).log_prob(x),
    "multivariate": lambda p, n, x: dist.MultivariateNormal(p[:2], TABLE.T @ TABLE).log_prob(
        torch.stack([n, x])
    ),
    "simplex": lambda p, n, x: dist.transforms.StickBreakingTransform()(p)[n.long()[None]] * x,
    "lookup": lambda p, n, x: (TABLE[n.long()[None] - 3] @ p[:2]).tanh(),
    "one_hot": lambda p, n, x: F.one_hot(n.long()[None], 3).double() @ p,
    "gathered_twice": lambda p, n, x: p[n.long()[None]] * p[2 - n.long()[None]] + p.mean(),
    "network": lambda p, n, x: F.linear(F.elu(F.linear(torch.stack([n, x]), TABLE, p)), p[None]),
    "masked_nan": lambda p, n, x: torch.where(n > 0, (p[0].exp() * n.clamp(min=0.5)).log(), p[1]),
    "extremes": lambda p, n, x: (p * x).max(0).values * p.min() + p[(p - x).abs().argmin(0, True)],
    "sorted": lambda p, n, x: (p.sort().values + p.sort(descending=True).indices)[n.long()[None]],
    "cholesky": lambda p, n, x: dist.MultivariateNormal(p, p.outer(p) + torch.eye(3)).log_prob(
        torch.stack([n, x, x])
    ),
    "gamma_cdf": lambda p, n, x: torch.igammac(torch.tensor(2.0), p[0].exp() * x),
    "quantile": lambda p, n, x: dist.Normal(p[0], 1.0).icdf(p[1].sigmoid() * x),
    "angles": lambda p, n, x: p[0].atan2(p[1] * x) + p[2].tanh().asin() + x.acos() * p[0].tan(),
    "hyperbolic": lambda p, n, x: (p[0] * x).asinh() * p[1].cosh() + p[2].sinh() * x.atanh(),
    "spread": lambda p, n, x: (p * x).std() + p.topk(2).values.sum() + p.logcumsumexp(0)[1],
    "bins": lambda p, n, x: p[torch.bucketize(x, TABLE[:2, 0] - 0.2)],
    "solve": lambda p, n, x: torch.linalg.solve(square(p), p * x) @ square(p).inverse()[0],
    "determinant": lambda p, n, x: torch.mul(*torch.linalg.slogdet(square(p) * x)),
    "scatter": lambda p, n, x: (p * x).scatter_add(0, n.long()[None], p[:1] ** 2).prod(),
    "assigned": assigned,
    "remainder": lambda p, n, x: (
        p[0] % (p[1] * x) + p[2].fmod(x) * p[0].div(x, rounding_mode="floor")
    ),
    "decay": lambda p, n, x: p[0].tanh() ** n * x + p[1] ** p[2].ceil(),
    "subset": lambda p, n, x: p[p > x].exp().sum(),
    "list": lambda p, n, x: [p[0], p[1] * x, p[2] ** 2][n.long() - 1],
    "in_place": in_place,
    "branching": branching,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients_are_torchs(name):
    def function(position, lines):
        rows = [FUNCTIONS[name](position, *line).reshape(()) for line in lines]
        return {"rows": torch.stack(rows), "prior": -(position**2).sum()}

    rng = np.random.default_rng(0)
    position, weights = rng.normal(size=(3, 70)), rng.random(6)
    lines = np.column_stack([np.arange(6) % 3, rng.uniform(0.1, 0.9, 6)])
    traced = batch(function, position[:, :2], lines[:1])
    assert traced.untraced_because is None

    plain = Untraced(function, position[:, :2], lines[:1], "")
    plain.one_by_one = True
    some = np.ascontiguousarray(position[:, [0, 1, 2, 69]])
    expected = plain.total(some, lines, weights, ("prior",), gradient=True)
    found = traced.total(position, lines, weights, ("prior",), gradient=True)
    np.testing.assert_allclose(found[:, [0, 1, 2, 69]], expected, rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(traced.per_row(some, lines), plain.per_row(some, lines), 1e-9, 1e-11)


@pytest.mark.parametrize("n_rows", [0, 1, 16, 37])
def test_long_dot_products_over_blocks_of_rows(n_rows):
    def function(position, lines):
        hidden = F.linear(lines, position[:22].reshape(2, 11), position[22:]).tanh()
        return {"rows": hidden @ position[:2] + (lines * position[:11].exp()).sum(1) ** 2}

    rng = np.random.default_rng(0)
    position, lines, weights = rng.normal(size=(24, 70)), rng.normal(size=(37, 11)), rng.random(37)
    traced, plain = (
        Traced(function, position, lines[:1]),
        Untraced(function, position, lines[:1], ""),
    )
    given = position, lines[:n_rows], weights[:n_rows], (), True
    np.testing.assert_allclose(traced.total(*given), plain.total(*given), 1e-9, 1e-9)
    np.testing.assert_allclose(
        traced.per_row(position, lines), plain.per_row(position, lines), 1e-9
    )


def test_the_gradient_by_a_gammas_shape_which_torch_lacks():
    def function(position, lines):
        return {"rows": torch.igamma(position[0], lines[:, 0])}

    shapes, line = np.array([[0.3, 4.0]]), np.array([[2.5]])
    found = Traced(function, shapes, line).total(shapes, line, np.ones(1), (), True)
    below, above = (special.gammainc(shapes[0] + nudge, 2.5) for nudge in (-1e-5, 1e-5))
    np.testing.assert_allclose(found, [(above + below) / 2, (above - below) / 2e-5], rtol=1e-5)


def added_in_place(x):
    first = second = x.item()
    second += 1
    return first


ON_THE_EDGE = {
    "key": lambda x: {3: 5.0}.get(x.item(), 0.0),
    "derived key": lambda x: {4: 5.0}.get(x.item() + 1, 0.0),
    "truths": lambda x: (x > 1).item() + (x > 2).item(),
    "comparisons": lambda x: (x.item() > 1) + (1 * x.item() > 2),
    "in place": added_in_place,
    "quotient": lambda x: (x / 10 <= 0.3) + 2 * (x / 49 * 49).floor(),
    "product": lambda x: (x * 0.1 * 10).floor() + (x * 0.1 - 0.1 * 3).sign(),
    "logarithms": lambda x: (x + 5).log2().floor() + (10**x).log10().floor() + (2**x % 2),
    "text": lambda x: {"3.0": 5.0}.get(str(x.item()), 0.0),
    "bins": lambda x: x // 0.1 + x.item() // -0.7,
    "remainders": lambda x: (x % 0.1 > 0.05) + 2 * (-x % 0.2 > 0.1) + 4 * (x.fmod(-0.1) > 0.05),
    "hidden nan": lambda x: torch.maximum(x, (3 - x).sqrt()) + torch.minimum(x, (x - 1).log()),
    "natural": lambda x: ((x + 5).log() / np.log(2)).floor(),
}


@pytest.mark.parametrize("name", ON_THE_EDGE)
def test_round_numbers_fall_on_the_same_side_as_in_torch(name):
    def function(position, lines):
        return {"rows": torch.stack([position[0] * ON_THE_EDGE[name](x) for x in lines[:, 0]])}

    position, lines = np.ones((1, 2)), np.arange(15.0)[:, None]
    found = batch(function, position, lines[:1])
    assert (found.untraced_because is None) == (name not in ("key", "derived key", "text"))
    expected = function(torch.tensor(position[:, 0]), torch.tensor(lines))["rows"]
    np.testing.assert_array_equal(found.per_row(position, lines)[:, 0], expected)


WITH_A_FINITE_LATENT = {
    "quotient": lambda k, x: k * x / 10 <= 0.3,
    "product": lambda k, x: (k * 0.1 * x * 10).floor(),
    "difference": lambda k, x: (x * k - 0.3 * k).sign(),
    "halving": lambda k, x: (0.5**k <= 0.125) * x,
    "degree": lambda k, x: (x**k).sign(),
}


@pytest.mark.parametrize("name", WITH_A_FINITE_LATENT)
def test_finite_latents_are_round_numbers_too(name):
    def function(position, lines):
        return {"rows": WITH_A_FINITE_LATENT[name](position[0].floor(), lines[:, 0]).double()}

    position, lines = np.arange(8.0)[None] + 0.5, np.arange(-30, 31)[:, None] / 10
    expected = [function(torch.tensor(p), torch.tensor(lines))["rows"] for p in position.T]
    found = Traced(function, position, lines[:1]).per_row(position, lines)
    np.testing.assert_array_equal(found.T, expected)


def test_a_branch_not_taken_leaves_no_nan_in_the_gradient():
    def function(position, lines):
        return {"rows": torch.where(lines[:, 0] > 0, (position[0] * lines[:, 0]).sqrt(), 0.0)}

    position, lines = np.full((1, 2), 4.0), np.array([[1.0], [-1.0]])
    found = Traced(function, position, lines[:1]).total(position, lines, np.ones(2), (), True)
    np.testing.assert_allclose(found[:, 0], [2.0, 0.25])


ELEMENTARY = {
    Op.EXP: np.exp,
    Op.LOG: np.log,
    Op.LOG1P: np.log1p,
    Op.SIGMOID: special.expit,
    Op.SOFTPLUS: lambda x: np.logaddexp(0, x),
    Op.LGAMMA: special.gammaln,
    Op.DIGAMMA: special.digamma,
    Op.LOG_NDTR: special.log_ndtr,
}


@pytest.mark.parametrize("op", ELEMENTARY)
@given(st.lists(st.floats() | st.floats(-50, 50), min_size=1, max_size=40))
def test_elementary_functions(op, values):
    x = np.array([*values, 0.0, np.inf, 1e-310, 709.7, -1e-9])
    gamma_like = op in (Op.LGAMMA, Op.DIGAMMA)
    x = x[(x > 1e-300) & (x < 1e300)] if gamma_like else x
    found = machine.evaluate(op, x)
    with np.errstate(all="ignore"):
        expected = ELEMENTARY[op](x)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-13 if gamma_like else 1e-300)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 99), st.integers(0, 99)), min_size=1))
def test_random_expressions(steps):
    """Reused terms of every kind exercise hoisting, fusing and the reuse of registers."""
    operations = [
        *(torch.add, torch.sub, lambda a, b: torch.tanh(a * b), lambda a, b: a / (2 + b * b)),
        *(lambda a, b: torch.where(a > 0.1, b, a * 0.5), lambda a, b: a * b.sin() + a),
    ]

    def function(position, lines):
        terms = [*position, *lines.T, torch.tensor(0.7)]
        for which, a, b in steps:
            terms.append(operations[which](terms[a % len(terms)], terms[b % len(terms)]))
        return {"rows": sum(terms[-3:]).expand(len(lines))}

    rng = np.random.default_rng(0)
    position, lines, weights = rng.normal(size=(2, 3)), rng.normal(size=(70, 2)), rng.random(70)
    found, expected = (
        runner.total(position, lines, weights, (), gradient=True)
        for runner in (
            Traced(function, position, lines[:1]),
            Untraced(function, position, lines[:1], ""),
        )
    )
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)
