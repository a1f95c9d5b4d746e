import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesbandit as bb
from bayesbandit.formats import FormatError
from bayesbandit.formats.names import Combinations
from tests.formats.samples import assert_same, dense, random_model, tiger


@given(st.integers(0, 10**6), st.sampled_from(["a.pomdp", "a.pomdp.gz"]))
def test_write_then_read_is_the_identity(tmp_path_factory, seed, name):
    model, path = random_model(seed), tmp_path_factory.mktemp("written") / name
    bb.write_pomdp(model, path)
    assert_same(bb.read_pomdp(path), model)


@pytest.mark.parametrize(
    "names",
    [["a", "b"], ["a b", "#\n:"], ["uniform", "T"], [1, 0], [0.5, None], [(0, "x"), {"k": (1, 2)}]],
)
def test_any_plain_names_survive(tmp_path, names):
    model = tiger(states=names, observations=names, actions=[*names, "c"])
    bb.write_pomdp(model, tmp_path / "a.pomdp")
    assert_same(bb.read_pomdp(tmp_path / "a.pomdp"), model)


def test_combinations_of_names_survive(tmp_path):
    model = tiger(states=Combinations([("a",), range(2)]))
    bb.write_pomdp(model, tmp_path / "a.pomdp")
    assert list(bb.read_pomdp(tmp_path / "a.pomdp").states) == [("a", 0), ("a", 1)]


def test_other_programs_find_what_is_seen_in_the_observations(tmp_path, read):
    model = tiger(visible=[0, 1], visible_names=["near", "far"])
    bb.write_pomdp(model, tmp_path / "a.pomdp")
    comment, rest = (tmp_path / "a.pomdp").read_text().split("\n", 1)
    assert_same(read(f"{comment}\n{rest}"), model)
    np.testing.assert_array_equal(dense(read(rest).emissions), dense(model.signals.matrices))
    with pytest.raises(FormatError, match="line 1: this comment does not fit"):
        read(comment.replace('"visible":[0,1]', '"visible":[0]') + "\n" + rest)


def test_a_refused_write_leaves_nothing(tmp_path):
    with pytest.raises(ValueError, match=r"only the \.pomdp format"):
        bb.write_pomdp(tiger(), tmp_path / "a.pomdpx")
    assert not list(tmp_path.iterdir())
