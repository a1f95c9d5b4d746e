"""Tabulation and belief updates on RockSample, and the solvers for continuous models.

    python benchmarks/beliefs.py [--skip-solvers]

The comparison needs pomdp-py, and is left out without it. Times are CPU time, the best of several
rounds. An update's time is the mean over one fixed episode of moves, checks and samples.
"""

import argparse
import contextlib
import importlib.util
import io
import time
from unittest import mock

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import bayesbandit as bb
from bayesbandit.gym import BeliefEnv

ROCKS = [(2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6)]
EPISODE = [
    *[("check1", 1), ("south", 0), ("check1", 1), ("south", 0), ("sample", 0)],
    *[("check0", 0), ("east", 0), ("check2", 1), ("east", 0), ("check4", 0)],
]


def best_time(function, rounds=7):
    times = []
    for _ in range(rounds):
        began = time.process_time()
        function()
        times.append(time.process_time() - began)
    return min(times)


def update_time(start, rounds=15):
    def episode():
        belief = start
        for action, observation in EPISODE:
            belief = belief.update(action, observation)

    episode()
    return best_time(episode, rounds) / len(EPISODE)


def peer_update_time(count):
    """pomdp-py's own particle update on its own RockSample."""
    import pomdp_py
    from pomdp_py.problems.rocksample import rocksample_problem as peer

    cells = {cell: rock for rock, cell in enumerate(ROCKS)}
    moves = peer.RSTransitionModel(7, cells, lambda position: position[0] == 7)
    sensor = peer.RSObservationModel(cells)
    # Its y axis points south.
    actions = {"south": peer.MoveNorth, "east": peer.MoveEast, "sample": peer.SampleAction()}
    actions |= {f"check{rock}": peer.CheckAction(rock) for rock in range(8)}
    states = [
        peer.State((0, 3), tuple(peer.RockType.random() for _ in ROCKS)) for _ in range(count)
    ]

    def episode():
        belief = pomdp_py.Particles(states)
        for action, reading in EPISODE:
            seen = peer.Observation(["bad", "good"][reading] if "check" in action else None)
            belief = pomdp_py.update_particles_belief(belief, actions[action], seen, sensor, moves)

    with contextlib.redirect_stdout(io.StringIO()):
        return best_time(episode) / len(EPISODE)


def tables():
    bb.tabulate(bb.models.Tiger())  # loads the kernels
    print("| Model | States | Tabulation | Exact update |\n|---|---|---|---|")
    for size in (7, 8), (11, 11):
        seconds = best_time(lambda size=size: bb.tabulate(bb.models.RockSample(*size)), 2)
        table = bb.tabulate(bb.models.RockSample(*size))
        update = update_time(bb.initial_belief(table), 200)
        print(
            f"| RockSample{size} | {table.n_states:,} | {seconds:.2f} s | {1e6 * update:.0f} us |"
        )


def particles():
    print("\n| Filter | Particles | Update | Per particle | Speed against pomdp-py |")
    print("|---|---|---|---|---|")
    programs = bb.models.RockSample(7, 8)
    peer = peer_update_time(1000) if importlib.util.find_spec("pomdp_py") else np.nan
    rows = [("pomdp-py", 1000, peer)]
    for name, model in ("programs", programs), ("table", bb.tabulate(programs)):
        for count, rounds in (1000, 40), (100_000, 3):
            rows.append((name, count, update_time(bb.initial_belief(model, count, 0), rounds)))
    for name, count, seconds in rows:
        print(
            f"| {name} | {count:,} | {1e3 * seconds:.3g} ms | {1e9 * seconds / count:,.0f} ns "
            f"| {peer / 1000 / (seconds / count):.0f}x |"
        )


def gaussian_tiger():
    plain = bb.tabulate(bb.models.Tiger())

    def binned(edges):
        chances = np.diff(stats.norm.cdf(np.r_[-np.inf, edges, np.inf], [[-1], [1]]))
        nothing = np.eye(1, chances.shape[1]).repeat(2, axis=0)
        sensors = [chances, nothing, nothing]
        return bb.solve(bb.TabularPOMDP(plain.transitions, sensors, plain.rewards, discount=0.95))

    print("\n| Tiger with readings of sd 1 | Lower | Upper | Seconds |\n|---|---|---|---|")
    for name, solution in [
        ("sampled", bb.solve(bb.models.Tiger(noise_sd=1.0))),
        ("162 exact bins", binned(np.linspace(-4, 4, 161))),
        ("2 exact bins", binned([0.0])),
    ]:
        print(f"| {name} | {solution.lower:.3f} | {solution.upper:.3f} | {solution.seconds:.1f} |")


def light_dark(episodes=1000):
    problem = bb.models.LightDark()
    solution, world = bb.solve(problem, time_limit=20), BeliefEnv(problem)

    def on_the_mean(belief):
        position = belief.mean()["position"]
        return "stop" if abs(position) < 0.5 else "left" if position > 0 else "right"

    def play(policy, seed):
        world.reset(seed=seed)
        was_lit = False
        for step in range(60):
            was_lit |= abs(world.state["position"] - 5) < 1
            _, reward, stopped, _, _ = world.step(problem.action_index(policy(world.belief)))
            if stopped:
                return problem.discount**step * reward, was_lit
        return 0.0, was_lit

    graph = solution.evaluate(episodes=20_000, seed=0)
    print(f"\nLight-Dark: {solution}\n")
    print("| Policy | Return | Came within 1 of the light |\n|---|---|---|")
    print(f"| policy graph | {graph.mean:.2f} +- {graph.standard_error:.2f} | |")
    for name, policy in ("action(belief)", solution.action), ("acting on the mean", on_the_mean):
        returns, lit = np.array([play(policy, seed) for seed in range(episodes)]).T
        error = returns.std() / episodes**0.5
        print(f"| {name} | {returns.mean():.2f} +- {error:.2f} | {lit.mean():.0%} |")


def many_rocks():
    print("\n| Model | Driving east | Lower bound | Graph's return | Cells | Seconds |")
    print("|---|---|---|---|---|---|")
    for n, k in (7, 8), (15, 15):
        # The smaller one could be tabulated, which a lower limit on states rules out.
        with mock.patch("bayesbandit.inference.pomdp.tabulation.MAX_STATES", 100):
            solution = bb.solve(bb.models.RockSample(n, k))
        earned = solution.evaluate(episodes=20_000, seed=0)
        print(
            f"| RockSample({n}, {k}) | {10 * 0.95 ** (n - 1):.2f} | {solution.lower:.2f} "
            f"| {earned.mean:.2f} +- {earned.standard_error:.2f} | {len(solution.cells):,} "
            f"| {solution.seconds:.0f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skip-solvers", action="store_true")
    options = parser.parse_args()
    bb.models.Tiger()  # imports torch, so that the limit covers its threads too
    with threadpool_limits(1):
        tables()
        particles()
        if not options.skip_solvers:
            gaussian_tiger()
            light_dark()
            many_rocks()
