"""The policy that a search ends with.

Most of the vectors are by then kept only because a winner was built on them. A last step of policy
iteration, whose copies of the winners lead only to each other, usually earns as much without them.
"""

import numpy as np

from bayesbandit.inference.native.kernels import entry
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.solvers.alpha_vectors import AlphaVectors
from bayesbandit.solvers.lower.policy_iteration import copy_winners, evaluate_copies
from bayesbandit.solvers.lower.pruning import prune, search_only
from bayesbandit.solvers.search import Search
from bayesbandit.solvers.storage import pools
from bayesbandit.solvers.storage.blocks import members
from bayesbandit.solvers.storage.crew import SLICE
from bayesbandit.solvers.storage.state import Worker

_BLOATED = 6  # vectors kept for each winner
_MANY_LOSERS = 10_000  # so many slow acting down, however many winners there are
_LOSS = 0.02  # the share of the gap that a smaller policy may give up
_EVALUATING_SHARE = 0.05  # of the search's work
_LEAST_EVALUATING_WORK = 10 * SLICE


def extract_policy(search: Search) -> AlphaVectors:
    """The pruned vectors, and a blind one for beliefs that the start cannot lead to."""
    winners = prune(search)
    search.record()
    if search.pools.used[pools.VECTORS] > min(_BLOATED * len(winners), len(winners) + _MANY_LOSERS):
        _shrink(search, winners)
    return _alpha_vectors(search)


def _alpha_vectors(search: Search) -> AlphaVectors:
    n_states, blocks = search.model.n_states, search.blocks
    records = search.vectors.records[: search.pools.used[pools.VECTORS]]
    order = np.argsort(records["block"], kind="stable")
    heights, widths = np.diff(blocks.starts), np.bincount(records["block"], minlength=len(blocks))
    states, actions = blocks.states.astype(np.int64), records["action"][order].astype(np.int64)
    needs_blind = blocks.largest < n_states
    values = np.empty(heights @ widths + needs_blind * n_states)
    _transpose(search.crew.lead, order, widths, values)
    if needs_blind:
        values[-n_states:] = search.blind
        heights, widths = np.append(heights, n_states), np.append(widths, 1)
        states = np.append(states, np.arange(n_states))
        actions = np.append(actions, search.blind_action)
    state_starts, vector_starts = np.append(0, heights.cumsum()), np.append(0, widths.cumsum())
    floor = search.dynamics.floor
    return AlphaVectors(n_states, floor, state_starts, states, vector_starts, values, actions)


def _shrink(search: Search, winners: Ints) -> None:
    """Keep only a closed copy of the winners, if it earns nearly as much."""
    run = search.run
    loss = _LOSS * run.gap
    if run.stopped == "precision":
        loss = min(loss, 0.99 * (run.precision - run.gap))
    copies = copy_winners(search, winners)
    end = search.work + max(_EVALUATING_SHARE * search.work, _LEAST_EVALUATING_WORK)
    evaluate_copies(search, copies, max(loss, 1e-3 * run.gap) / 2, lambda: search.work >= end)
    for chosen in np.append(np.arange(len(search.blocks)), copies), winners:
        search_only(search, chosen)
        search.nodes["scored"], search.nodes["lower"] = 0, -np.inf
        if search.start_bounds()[0].sum() >= run.lower - loss:
            break
    prune(search)
    search.record()


@entry
def _transpose(worker: Worker, order: Ints, widths: Ints, values: Floats) -> None:
    """Write each block's vectors, which `order` lists together, as a matrix [states, vectors]."""
    vectors, first, start = worker.vectors, 0, 0
    for block in range(len(widths)):
        height, width = len(members(worker.blocks, block)), widths[block]
        for j in range(width):
            source = vectors.values[vectors.records[order[first + j]].values :]
            for i in range(height):
                values[start + i * width + j] = source[i]
        first, start = first + width, start + height * width
