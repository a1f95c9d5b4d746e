import dataclasses
import enum
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot

import bayesbandit as bb
from bayesbandit.solvers import AlphaVectors
from tests.formats.samples import assert_same, random_model, tiger
from tests.pomdp.programs import pomdp


@pytest.fixture(scope="module")
def solution():
    return bb.solve(tiger(), method="exact")


@given(st.integers(0, 10**6), st.sampled_from([None, 1, 3]))
def test_save_then_load_is_the_identity(tmp_path_factory, seed, horizon):
    solution = bb.solve(random_model(seed, 0.05), method="exact", horizon=horizon, precision=1e9)
    path = tmp_path_factory.mktemp("saved") / "solution"
    solution.save(path)
    loaded = bb.Solution.load(path)
    assert_same(loaded.model, solution.model)
    assert (repr(loaded), loaded.horizon) == (repr(solution), horizon)
    np.testing.assert_array_equal(loaded.history, solution.history)
    for one, other in zip(loaded.stages, solution.stages, strict=True):
        np.testing.assert_array_equal(one.dense(), other.dense())
        np.testing.assert_array_equal(one.actions, other.actions)


def test_a_solution_of_programs_takes_beliefs_of_either_filter(tmp_path):
    programs = bb.models.Tiger()
    bb.solve(programs, method="exact").save(tmp_path / "s")
    assert bb.Solution.load(tmp_path / "s").action(bb.initial_belief(programs)) == "listen"
    particles = bb.initial_belief(programs, particles=500, seed=0)
    assert bb.Solution.load(tmp_path / "s", programs).action(particles) == "listen"


def test_the_states_of_programs_keep_their_names(tmp_path):
    solution = bb.solve(bb.models.RockSample(2, 2), trials=1)
    for name in "once", "twice":
        solution.save(tmp_path / name)
        solution, saved = bb.Solution.load(tmp_path / name), solution
        assert_same(solution.model, saved.model)


def test_loading_refuses_what_does_not_fit(tmp_path):
    actions, path = list(enum.Enum("Action", "LISTEN LEFT RIGHT")), tmp_path / "s"
    bb.solve(tiger(actions=actions), horizon=2).save(path)
    assert bb.Solution.load(path, tiger(actions=actions)).action([0.5, 0.5]) is actions[0]
    with pytest.raises(ValueError, match="pass model="):
        bb.Solution.load(path)
    with pytest.raises(ValueError, match="another model"):
        bb.Solution.load(path, tiger(accuracy=0.8))
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(ValueError, match="cut short"):
        bb.Solution.load(path)


def test_the_alpha_file_holds_the_vectors_exactly(solution, tmp_path):
    solution.write_alpha(tmp_path / "a.alpha")
    table = np.array((tmp_path / "a.alpha").read_text().split(), float).reshape(-1, 3)
    np.testing.assert_array_equal(table, np.c_[solution.stages[0].actions, solution.alphas])


def test_the_policy_file_lists_vectors_by_visible_value(solution, tmp_path):
    stay, silent = [np.eye(6)] * 2, np.ones((2, 6, 1))
    model = bb.TabularPOMDP(stay, silent, np.zeros((2, 6)), discount=0.5, visible=[0, 1, 2] * 2)
    blocks = [([4, 1], [[1.0, 2.0]], [1]), ([0], [[3.0], [4.0]], [0, 1])]
    stages = (AlphaVectors.from_blocks(6, -9.0, blocks),)
    solution = dataclasses.replace(solution, model=model, stages=stages)

    def written(**options):
        solution.write_policy_xml(tmp_path / "a.policy", **options)
        [vectors] = ElementTree.parse(tmp_path / "a.policy").getroot()
        sizes = [int(vectors.get(key)) for key in ("vectorLength", "numObsValue", "numVectors")]
        return sizes, [[v.get("obsValue"), v.get("action"), *v.text.split()] for v in vectors]

    sizes, rows = written()
    assert sizes == [2, 3, 4]
    expected = [[0, 0, 3, -9], [0, 1, 4, -9], [1, 1, 2, 1], [2, 1, -9, -9]]
    assert np.array(rows, float).tolist() == expected
    sizes, rows = written(flat=True)
    assert sizes == [6, 1, 3]
    np.testing.assert_array_equal(np.array(rows, float)[:, 2:], solution.alphas)


def test_the_graph_acts_as_the_policy_does(solution):
    dot = solution.to_dot()
    actions = dict(re.findall(r'^  (\w+) \[label="(.*)"', dot, re.MULTILINE))
    edges = re.findall(r'(\w+) -> (\w+) \[label="(.*)"', dot)
    follows = {(a, name): b for a, b, label in edges for name in label.split(", ")}
    assert len(actions) == 5
    node = follows["start", ""]
    for action, observation, _ in solution.run(steps=100, seed=0):
        assert actions[node] == action
        node = follows[node, observation]


def test_the_graph_is_cut_ended_and_quoted():
    solution = bb.solve(tiger(actions=['say "hi" \\', "b", "c"]), horizon=6)
    assert r'n0 [label="say \"hi\" \\"]' in solution.to_dot()
    assert "-> more" in solution.to_dot(2) and "n2" not in solution.to_dot(2)
    assert "-> end" in bb.solve(tiger(terminal=[False, True]), horizon=3).to_dot()


def test_the_plots_show_the_solution(solution):
    upper, lower = bb.plots.plot_bounds(solution).lines
    np.testing.assert_array_equal(lower.get_xydata(), solution.history[:, :2])
    np.testing.assert_array_equal(upper.get_ydata(), solution.history[:, 2])
    bold = [line for line in bb.plots.plot_alphas(solution).lines if line.get_linewidth() == 3]
    envelope = np.nanmax([line.get_ydata() for line in bold], axis=0)
    for chance, value in list(zip(bold[0].get_xdata(), envelope, strict=True))[::100]:
        assert value == pytest.approx(solution.value([1 - chance, chance]))
    with pytest.raises(ValueError, match="2 states"):
        bb.plots.plot_alphas(bb.solve(random_model(0, seen=False), horizon=1))
    pyplot.close("all")


@pytest.mark.parametrize("field", [0, (0, 1)])
def test_states_whose_fields_json_cannot_name_are_saved_by_position(field, tmp_path):
    bb.solve(pomdp(lambda: {field: 3})).save(tmp_path / "policy.npz")
    assert list(bb.Solution.load(tmp_path / "policy.npz").model.states) == [0]
