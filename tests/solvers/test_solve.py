"""The options of `solve`, and what a `Solution` answers."""

import _thread
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from scipy import sparse

import bayesbandit as bb
from bayesbandit.solvers import AlphaVectors
from bayesbandit.solvers.storage import pools
from tests.formats.samples import tiger
from tests.solvers import samples

METHODS = ["sarsop", "pbvi", "perseus"]
TIGER = 19.371368


@pytest.fixture(scope="module")
def endless():
    return samples.noisy_model(0, states=20, observations=6)


@pytest.mark.parametrize("method", METHODS)
def test_tiger(method):
    solution = bb.solve(tiger(), method)
    assert (solution.method, solution.stopped) == (method, "precision")
    assert solution.lower - 1e-6 <= TIGER <= solution.upper + 1e-6 <= solution.lower + 1.001e-3
    actions = [solution.action(b) for b in ([0.5, 0.5], [0.99, 0.01], [0.01, 0.99])]
    assert actions == ["listen", "open-right", "open-left"]


def test_programs_and_their_beliefs():
    model = bb.models.Tiger()
    solution, belief = bb.solve(model), bb.initial_belief(model)
    assert solution.value(belief) == pytest.approx(TIGER, abs=1e-3)
    assert solution.action(belief) == "listen"


@pytest.mark.parametrize("method", ["pbvi", "perseus"])
@pytest.mark.parametrize("particles", [None, 4000])
def test_solving_from_a_filters_beliefs(method, particles):
    model = tiger()
    start = bb.initial_belief(model, particles=particles, seed=0)
    once = [start.update("listen", heard) for heard in (0, 1)]
    twice = [belief.update("listen", heard) for heard, belief in enumerate(once)]
    solution = bb.solve(model, method, beliefs=once + twice)
    assert solution.lower == pytest.approx(TIGER, abs=1e-3)
    assert solution.upper >= TIGER - 1e-6


@pytest.mark.parametrize("method", ["pbvi", "perseus"])
def test_given_beliefs_are_the_only_ones_backed_up(method):
    solution = bb.solve(tiger(), method, beliefs=[[0.6, 0.4]])
    assert solution.stopped == "converged"
    assert solution.lower == pytest.approx(-20)


def test_given_beliefs_may_span_blocks():
    model = samples.rooms_model(0)
    beliefs = samples.wandering_beliefs(model, 5)
    solution = bb.solve(model, "pbvi", beliefs=beliefs)
    low, high = samples.q_interval(model, beliefs).max(axis=-1)
    values = np.array([solution.value(belief) for belief in beliefs])
    assert (values <= high + 1e-9).all()
    assert (values >= low - 0.1).all()


@pytest.mark.parametrize("method", ["pbvi", "perseus"])
def test_a_distant_reward_is_found(method):
    solution = bb.solve(samples.lock_model(), method, trials=6)
    assert solution.lower == pytest.approx(0.99**59, abs=1e-3)


def test_a_belief_over_several_blocks_looks_ahead():
    model = samples.labelled_model(0, discount=0.5)
    model = bb.TabularPOMDP(
        model.transitions, model.emissions, model.rewards, discount=0.5, initial=np.eye(40)[0]
    )
    solution = bb.solve(model, precision=1e-5)
    beliefs = np.random.default_rng(0).dirichlet(np.full(40, 0.1), 8)
    low, high = samples.q_interval(model, beliefs, leaves=5000)
    values = np.array([solution.value(belief) for belief in beliefs])
    actions = [solution.action(belief) for belief in beliefs]
    assert (values <= high[np.arange(8), actions] + 1e-9).all()
    assert (values >= low.max(axis=1) - 0.01).all()
    assert (values - (beliefs @ solution.alphas.T).max(axis=1)).mean() > 0.1


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_and_a_number_of_trials_repeat_exactly(endless, method):
    trials = 30 if method == "sarsop" else 7
    one, same, other = (bb.solve(endless, method, trials=trials, seed=s) for s in (1, 1, 2))
    assert one.stopped == "trial limit"
    assert (one.lower, one.upper) == (same.lower, same.upper) != (other.lower, other.upper)
    np.testing.assert_array_equal(one.alphas, same.alphas)


@pytest.mark.parametrize("threads", [1, 2])
def test_pools_grow_without_loss(endless, monkeypatch, threads):
    monkeypatch.setattr(pools, "_FIRST_BYTES", 1000)
    cramped = bb.solve(endless, trials=30, threads=threads)
    monkeypatch.undo()
    roomy = bb.solve(endless, trials=60)
    assert max(cramped.lower, roomy.lower) < min(cramped.upper, roomy.upper)
    assert samples.broken_promise(endless, cramped, samples.wandering_beliefs(endless, 30)) < 1e-10


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"time_limit": 0.2}, "time limit"),
        ({"time_limit": 0}, "time limit"),
        ({"memory_limit": 0.5}, "memory limit"),
    ],
)
def test_limits_return_the_best_so_far(endless, method, limit, reason):
    solution = bb.solve(endless, method, **limit)
    assert solution.stopped == reason
    seconds, lower, upper = solution.history.T
    assert (np.diff(seconds) >= 0).all()
    assert (np.diff(lower) >= 0).all()
    assert (np.diff(upper) <= 0).all()
    assert (lower[-1], upper[-1]) == (solution.lower, solution.upper)
    assert solution.value(endless.initial) == pytest.approx(solution.lower)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_returns_the_best_so_far(endless, threads):
    bb.solve(endless, trials=20)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    try:
        solution = bb.solve(endless, threads=threads)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert solution.stopped == "interrupted"
    assert solution.value(endless.initial) == pytest.approx(solution.lower)


def test_progress_bar(capsys):
    bb.solve(tiger())
    assert "gap" not in capsys.readouterr().err
    bb.solve(tiger(), progress=True)
    shown = capsys.readouterr()
    assert "sarsop: 19.37" in shown.err
    assert not shown.out


def test_tables_need_no_torch():
    script = (
        "import sys, bayesbandit as bb;"
        "bb.solve(bb.TabularPOMDP([[[1.0]]], [[[1.0]]], [[1.0]], discount=0.5));"
        "assert not {'torch', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "hsvi"}, "unknown method 'hsvi'"),
        ({"precision": -1}, "precision"),
        ({"precision": float("nan")}, "precision"),
        ({"time_limit": "1"}, "time_limit"),
        ({"threads": 0}, "threads"),
        ({"threads": 10**6}, "threads"),
        ({"trials": 2.5}, "trials"),
        ({"seed": -1}, "seed"),
        ({"method": "pbvi", "horizon": 3}, "needs the method exact"),
        ({"beliefs": [[0.5, 0.5]]}, "pbvi and perseus"),
        ({"method": "pbvi", "beliefs": []}, "empty"),
        ({"method": "pbvi", "beliefs": 100}, "list of beliefs"),
        ({"method": "pbvi", "beliefs": [[1.0]]}, "each of the 2 states"),
        ({"method": "pbvi", "beliefs": [[0.5, 0.6]]}, "sum to 1"),
        ({"method": "pbvi", "beliefs": [[1.5, -0.5]]}, "negative"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        bb.solve(tiger(), **options)


def test_a_belief_of_another_model_is_refused():
    solution = bb.solve(tiger())
    assert solution.action(bb.initial_belief(tiger(accuracy=0.7))) == "listen"
    with pytest.raises(ValueError, match="has the state 'sound'"):
        solution.action(bb.initial_belief(tiger(states=["sound", "worn"])))


def test_bad_models():
    with pytest.raises(ValueError, match="give a horizon"):
        bb.solve(tiger(discount=1))
    with pytest.raises(ValueError, match="read_pomdp"):
        bb.solve("tiger.pomdp")


@pytest.mark.parametrize("model", [samples.labelled_model(0), samples.noisy_model(0)])
def test_blocks_of_vectors_answer_as_their_dense_form(model):
    vectors, beliefs = bb.solve(model, trials=20).stages[0], samples.wandering_beliefs(model, 20)
    winners, values = vectors.best_rows(sparse.csr_array(beliefs))
    scores = beliefs @ vectors.dense().T
    np.testing.assert_allclose(values, scores.max(axis=1), atol=1e-12)
    np.testing.assert_allclose(values, scores[np.arange(len(beliefs)), winners], atol=1e-12)
    with pytest.raises(ValueError, match="do not fit"):
        AlphaVectors.from_blocks(2, 0.0, [([0, 2], [[1.0, 1.0]], [0])])
