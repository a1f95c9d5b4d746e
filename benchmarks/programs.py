"""The cost of a Thompson decision on a Pyro program, against NUTS, and how it scales.

    python benchmarks/programs.py [peers] [refit] [flat] [scaling] [regret] [wide]

`peers` needs numpyro. Times are CPU times on one core, for choose + update with every refresh
included. Tracing the program, about 30 ms, is in the first step or in building the bandit.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

import resource
import sys
import time
from functools import partial

import numpy as np
import pyro
import pyro.distributions
import torch
from pyro.infer import MCMC, NUTS
from scipy.special import expit

import bayesbandit as bb


def programs(ppl, dist):
    """The same three programs, for Pyro or for NumPyro."""

    def heavy_tailed(reward):
        loc = ppl.sample("loc", dist.Normal(0.0, 5.0))
        scale = ppl.sample("scale", dist.HalfNormal(2.0))
        with ppl.plate("rows", len(reward)):
            ppl.sample("reward", dist.StudentT(3.0, loc, scale), obs=reward)

    def clicks(arm, n_arms, reward):
        base = ppl.sample("base", dist.Normal(-3.0, 1.0))
        spread = ppl.sample("spread", dist.HalfNormal(1.0))
        with ppl.plate("arms", n_arms):
            lift = ppl.sample("lift", dist.Normal(0.0, 1.0))
        with ppl.plate("rows", len(reward)):
            ppl.sample("reward", dist.Bernoulli(logits=base + spread * lift[arm]), obs=reward)

    def logistic(features, reward):
        with ppl.plate("features", features.shape[1]):
            weights = ppl.sample("weights", dist.Normal(0.0, 1.0))
        with ppl.plate("rows", len(reward)):
            ppl.sample("reward", dist.Bernoulli(logits=features @ weights), obs=reward)

    return {"heavy_tailed": heavy_tailed, "clicks": clicks, "logistic": logistic}


def all_arms_at_once(ppl, dist):
    """What a hand-built loop samples from: one posterior over all arms."""

    def heavy_tailed(arm, n_arms, reward):
        with ppl.plate("arms", n_arms):
            loc = ppl.sample("loc", dist.Normal(0.0, 5.0))
            scale = ppl.sample("scale", dist.HalfNormal(2.0))
        with ppl.plate("rows", len(reward)):
            ppl.sample("reward", dist.StudentT(3.0, loc[arm], scale[arm]), obs=reward)

    def logistic(arm, n_arms, features, reward):
        prior = dist.Normal(0.0, 1.0).expand([n_arms, features.shape[1]]).to_event(2)
        logits = (features * ppl.sample("weights", prior)[arm]).sum(-1)
        with ppl.plate("rows", len(reward)):
            ppl.sample("reward", dist.Bernoulli(logits=logits), obs=reward)

    return {**programs(ppl, dist), "heavy_tailed": heavy_tailed, "logistic": logistic}


MODELS = programs(pyro, pyro.distributions)
ARMS = {"heavy_tailed": 10, "clicks": 50, "logistic": 10}


def world(name, n_arms, steps, seed):
    """Each step's context, and each arm's mean and reward at it."""
    rng = np.random.default_rng(seed)
    if name == "heavy_tailed":
        means = np.tile(rng.normal(size=n_arms), (steps, 1))
        return [None] * steps, means, means + rng.standard_t(3, (steps, 1))
    contexts = [None] * steps
    logits = np.tile(rng.normal(-3, 0.5, n_arms), (steps, 1))
    if name == "logistic":
        contexts = rng.normal(size=(steps, 20)) / np.sqrt(20)
        logits = contexts @ rng.normal(size=(20, n_arms))
    return contexts, expit(logits), 1.0 * (rng.random((steps, 1)) < expit(logits))


def play(name, steps, n_arms=None, seed=0):
    """The bandit, each step's seconds, and the regret."""
    n_arms = n_arms or ARMS[name]
    contexts, means, rewards = world(name, n_arms, steps, seed)
    bandit = bb.Bandit(n_arms, MODELS[name], seed=seed)
    seconds, arms = np.empty(steps), np.empty(steps, int)
    for step, context in enumerate(contexts):
        start = time.thread_time()
        decision = bandit.choose(context)
        bandit.update(decision, rewards[step, decision.arm])
        seconds[step], arms[step] = time.thread_time() - start, decision.arm
    return bandit, seconds, (means.max(1) - means[np.arange(steps), arms]).sum()


def numpyro_chain(name, rows, n_arms, draws):
    """Draws of a warm, jitted, tuned NUTS chain, and the seconds that a transition takes."""
    import jax
    import numpyro.distributions
    import numpyro.infer

    model = all_arms_at_once(numpyro, numpyro.distributions)[name]
    data = {"arm": rows.arm, "n_arms": n_arms, **rows.columns}
    kernel = numpyro.infer.NUTS(
        partial(model, **jax.tree.map(lambda x: jax.numpy.asarray(x) if np.ndim(x) else x, data))
    )
    state = kernel.init(jax.random.PRNGKey(0), 500)
    transition = jax.jit(partial(kernel.sample, model_args=(), model_kwargs={}))
    for _ in range(520):
        state = transition(state)
    chain, start = [], time.process_time()
    for _ in range(draws):
        chain.append(jax.block_until_ready(state := transition(state)).z)
    seconds = (time.process_time() - start) / draws
    stacked = {site: np.stack([z[site] for z in chain]) for site in chain[0]}
    return {s: np.exp(x) if s in ("scale", "spread") else x for s, x in stacked.items()}, seconds


def peers():
    print(
        "model         mean us   p99 us  worst ms  NUTS us  ratio  mean error (sd)  worst sd ratio"
    )
    for name, n_arms in ARMS.items():
        bandit, seconds, _ = play(name, 5000)
        _, transition = numpyro_chain(name, bandit.rows()[:2500], n_arms, 1000)
        expected, _ = numpyro_chain(name, bandit.rows(), n_arms, 4000)
        found = bandit.draws(4000)
        errors, ratios = np.hstack(
            [
                np.reshape(
                    [found[site].mean(0) - x.mean(0), found[site].std(0)] / x.std(0), (2, -1)
                )
                for site, x in expected.items()
            ]
        )
        print(
            f"{name:13} {seconds.mean() * 1e6:7.0f} {np.quantile(seconds, 0.99) * 1e6:8.0f} "
            f"{seconds.max() * 1e3:9.1f} {transition * 1e6:8.0f} "
            f"{seconds.mean() / transition:6.2f} "
            f"{np.abs(errors).mean():16.3f} {ratios[np.abs(ratios - 1).argmax()]:15.3f}"
        )


def refit():
    """Against refitting the one arm that changed, with 250 rows, 200 + 200 draws."""
    seconds = play("heavy_tailed", 10_000)[1].mean()
    pyro.set_rng_seed(0)
    start = time.process_time()
    MCMC(NUTS(MODELS["heavy_tailed"]), 200, 200, disable_progbar=True).run(torch.randn(250))
    nuts = time.process_time() - start
    print(
        f"a decision {seconds * 1e6:.0f} us, a Pyro NUTS refit {nuts:.2f} s: {nuts / seconds:.0f}x"
    )


def flat():
    seconds = play("heavy_tailed", 100_000)[1]
    short, long = seconds[:10_000].mean(), seconds.mean()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"10,000 steps {short * 1e6:.0f} us, 100,000 {long * 1e6:.0f} us: {long / short:.2f}x")
    print(f"peak memory {peak:.0f} MB")


def scaling():
    print("model         seconds  x10 rows  x10 arms     state MB  x10 rows  x10 arms")
    for name, n_arms in ARMS.items():
        runs = [
            play(name, *size) for size in [(3000, n_arms), (30_000, n_arms), (3000, 10 * n_arms)]
        ]
        times = [seconds.sum() for _, seconds, _ in runs]
        sizes = [sum(x.nbytes for x in run[0].posterior.state().values()) / 1e6 for run in runs]
        cells = (f"{x[0]:8.2f} {x[1] / x[0]:8.1f}x {x[2] / x[0]:8.1f}x" for x in (times, sizes))
        print(f"{name:12}", "    ".join(cells))


def regret():
    """Where an exact sampler exists: the same model as a plain program and as its closed form."""
    for model in (bb.models.BetaBernoulli(), bb.models.Normal(0.5, 0.5, noise_sd=0.5)):
        for label, program in (("exact", model), ("particles", partial(model.__call__))):
            totals = []
            for seed in range(150):
                rng, bandit = np.random.default_rng(seed), bb.Bandit(10, program, seed=seed)
                means, arms = rng.random(10), []
                for chance in rng.random(1000):
                    arms.append(bandit.choose().arm)
                    bandit.update(arms[-1], float(chance < means[arms[-1]]))
                totals.append((means.max() - means[arms]).sum())
            error = np.std(totals) / np.sqrt(len(totals))
            print(
                f"{type(model).__name__:14}{label:10} regret {np.mean(totals):.1f} +- {error:.1f}"
            )


def wide():
    """Streaming while rows are fewer than weights, under priors that make funnels."""
    dist = pyro.distributions

    def regression(weight_sd, likelihood):
        def model(features, reward):
            prior = dist.Normal(0.0, weight_sd(features.shape[1])).expand(features.shape[1:])
            observed = likelihood(features @ pyro.sample("weights", prior.to_event(1)))
            with pyro.plate("rows", len(reward)):
                pyro.sample("reward", observed, obs=reward)

        return model

    def scale(name, *shape):
        return pyro.sample(name, dist.HalfNormal(2.0).expand(shape).to_event(len(shape)))

    def clicks(logits):
        return dist.Bernoulli(logits=logits)

    cases = {
        "normal noise": (lambda _: 10.0, lambda loc: dist.Normal(loc, scale("noise"))),
        "t noise": (lambda _: 10.0, lambda loc: dist.StudentT(4.0, loc, scale("noise"))),
        "logistic, fixed sd": (lambda _: 1.0, clicks),
        "logistic, one learnt sd": (lambda _: scale("sd"), clicks),
        "logistic, an sd for each": (lambda width: scale("sd", width), clicks),
    }
    for name, parts in cases.items():
        rng, is_linear = np.random.default_rng(0), "noise" in name
        shape = (120, 60) if is_linear else (300, 117)
        contexts = rng.normal(size=shape) if is_linear else 1.0 * (rng.random(shape) < 0.2)
        rewards = contexts @ rng.normal(size=shape[1]) + rng.normal(size=shape[0])
        bandit, ends = bb.Bandit(1, regression(*parts), seed=0), []
        bandit.choose(contexts[0])
        for context, reward in zip(contexts, rewards if is_linear else rewards > 0, strict=True):
            ends.append(time.process_time())
            bandit.update(bandit.choose(context), float(reward))
        ms = np.diff([*ends, time.process_time()]) * 1e3
        print(f"{name:25} {shape[1]:4} weights: mean {ms.mean():.1f} ms, worst {ms.max():.0f} ms")


if __name__ == "__main__":
    for name in MODELS:
        play(name, 200, seed=1)  # loads the compiled kernels
    parts = {part.__name__: part for part in (flat, refit, peers, scaling, regret, wide)}
    for name in sys.argv[1:] or parts:
        parts[name]()
