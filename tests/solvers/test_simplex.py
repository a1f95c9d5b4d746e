import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from bayesbandit.inference.native.kernels import entry
from bayesbandit.solvers.upper import simplex


@entry
def mix_in_two_rounds(lp, points, gains):
    simplex.begin(lp, points.shape[1])
    for step in (2, 1):
        for j in range(0, len(points), step):
            for s in range(points.shape[1]):
                lp.point[s] = points[j, s]
            simplex.offer(lp, j, gains[j])
        simplex.optimise(lp, 1e-12, 1000)


@given(seed=st.integers(0, 10**6), rows=st.integers(1, 12), penalty=st.sampled_from([1.5, 100.0]))
def test_reaches_the_optimum_of_highs(seed, rows, penalty):
    rng = np.random.default_rng(seed)
    belief, *points = rng.dirichlet(np.full(rows, 0.7), 16)
    points, gains, penalties = np.array(points), rng.random(15), penalty * (1 + rng.random(rows))
    lp = simplex.Simplex.empty(rows)
    lp.values[:], lp.penalties[:] = belief, penalties
    mix_in_two_rounds(lp, points, gains)
    used = lp.basic >= 0
    weights = np.bincount(lp.basic[used], lp.values[used], minlength=15)
    found = gains @ weights - penalties @ np.maximum(weights @ points - belief, 0)
    best = linprog(np.r_[-gains, penalties], np.c_[points.T, -np.eye(rows)], belief)
    assert abs(found + best.fun) < 1e-7
    assert abs(lp.duals @ belief + best.fun) < 1e-7
