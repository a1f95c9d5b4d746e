"""Tuning a real all-reduce as it runs: which chunk size is fastest for each size of message?

Two processes sum a tensor with torch.distributed (gloo), over the loopback interface only. Small
chunks overlap but each has a cost of its own, and now and then a call takes many times too long.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from matplotlib import pyplot
from torch import distributed

import bayesbandit as bb

KIB = 1024 // 4  # in float32 elements
CHUNKS, MESSAGES = [256, 1024, 4096, 16384], [1024, 4096, 16384]  # KiB


def latency(arm, n_arms, features, arm_features, reward):
    """A time for the call, each chunk and each MiB, with heavy tails on a log scale."""
    per_call = pyro.sample("per_call", dist.LogNormal(-1.0, 2.0))
    per_chunk = pyro.sample("per_chunk", dist.LogNormal(-2.0, 2.0))
    per_mib = pyro.sample("per_mib", dist.LogNormal(0.0, 2.0))
    spread = pyro.sample("spread", dist.HalfNormal(1.0))
    with pyro.plate("arms", n_arms):
        drag = pyro.sample("drag", dist.LogNormal(0.0, 0.5))  # caches suit some sizes better
    message, chunk = features[:, 0], arm_features[arm, 0]
    overhead = per_call + per_chunk * torch.ceil(message / chunk)
    median = overhead + per_mib * drag[arm] * message / 1024
    pyro.deterministic("value", -median)  # policies maximise, and shorter is better
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.StudentT(3.0, median.log(), spread), obs=reward.log())


def join(rank, store):
    """Meet the other process through a file. If it dies, the timeout ends this one too."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    distributed.init_process_group(
        "gloo", store.as_uri(), timedelta(seconds=60), world_size=2, rank=rank
    )


def all_reduce(message=0, chunk=0):
    """Milliseconds to sum a message of rank 0's choosing, or None if it has no more."""
    order = torch.tensor([message, chunk])
    distributed.broadcast(order, src=0)
    message, chunk = order.tolist()
    if not message:
        return None
    tensor = torch.ones(message * KIB)
    distributed.barrier()
    start = time.perf_counter()
    for work in [distributed.all_reduce(part, async_op=True) for part in tensor.split(chunk * KIB)]:
        work.wait()
    elapsed = time.perf_counter() - start
    assert tensor[0] == tensor[-1] == 2
    return 1000 * elapsed


def tune(calls):
    bandit = bb.Bandit(CHUNKS, latency, arm_features=[[chunk] for chunk in CHUNKS], seed=0)
    log = []
    for message in np.random.default_rng(0).choice(MESSAGES, calls).tolist():
        decision = bandit.choose([message])
        milliseconds = all_reduce(message, decision.arm)
        bandit.update(decision, milliseconds)
        log.append((message, decision.arm, milliseconds))
    return bandit, pd.DataFrame(log, columns=["message", "chunk", "ms"])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="fewer calls")
parser.add_argument("--plot", metavar="PATH", help="save the plot instead of showing it")
parser.add_argument("--follow", type=Path, help=argparse.SUPPRESS)
options = parser.parse_args()

if options.follow:
    join(1, options.follow)
    while all_reduce() is not None:
        pass
    distributed.destroy_process_group()
    sys.exit()

with tempfile.TemporaryDirectory() as folder:
    store = Path(folder, "store")
    with subprocess.Popen([sys.executable, __file__, "--follow", store]):
        join(0, store)
        try:
            bandit, log = tune(40 if options.quick else 400)
            all_reduce()  # an empty order ends the other process
        finally:
            distributed.destroy_process_group()

medians = pd.DataFrame({message: -bandit.summary([message])["mean"] for message in MESSAGES})
medians = medians.rename_axis(index="chunk", columns="message")
print("Sizes are in KiB. Calls made:", pd.crosstab(log["chunk"], log["message"]), sep="\n")
print("\nEstimated median milliseconds:", medians.round(2), sep="\n")
print("\nThe fastest chunk for each message:", medians.idxmin().to_dict())

figure, ax = pyplot.subplots(figsize=(7, 4.6), layout="constrained")
for message, calls in log.groupby("message"):
    (line,) = ax.loglog(medians[message], "-o", label=f"{message} KiB")
    jitter = np.random.default_rng(message).uniform(0.85, 1.15, len(calls))
    ax.plot(calls["chunk"] * jitter, calls["ms"], ".", color=line.get_color(), alpha=0.3)
ax.set(title="Measured calls, and the model's medians", xlabel="chunk (KiB)", ylabel="ms")
ax.set_xticks(CHUNKS, CHUNKS)
ax.set_xticks([], minor=True)
figure.legend(title="message", loc="outside right center")
figure.savefig(options.plot, dpi=120) if options.plot else pyplot.show()
