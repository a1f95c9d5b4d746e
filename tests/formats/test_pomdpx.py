import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesbandit as bb
from bayesbandit.formats import FormatError
from tests.formats.samples import assert_same, dense, random_rows, tiger


def table(tag, child, parents, *entries):
    body = "ProbTable" if tag == "CondProb" else "ValueTable"
    rows = "".join(
        f"<Entry><Instance>{instance}</Instance><{body}>{values}</{body}></Entry>\n"
        for instance, values in entries
    )
    head = f"<{tag}><Var>{child}</Var><Parent>{parents}</Parent>"
    return f'{head}<Parameter type="TBL">\n{rows}</Parameter></{tag}>\n'


def document(variables, start, moves, sensors, rewards):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<pomdpx>\n<Discount>0.95</Discount>\n'
        f"<Variable>\n{variables}</Variable>\n"
        f"<InitialStateBelief>{start}</InitialStateBelief>\n"
        f"<StateTransitionFunction>{moves}</StateTransitionFunction>\n"
        f"<ObsFunction>{sensors}</ObsFunction>\n"
        f"<RewardFunction>{rewards}</RewardFunction>\n</pomdpx>\n"
    )


MOVES = table("CondProb", "now", "do was", ("* * -", "uniform"), ("listen - -", "identity"))
TIGER = document(
    '<StateVar vnamePrev="was" vnameCurr="now"><ValueEnum>left right</ValueEnum></StateVar>\n'
    '<ObsVar vname="ear"><ValueEnum>hear-left hear-right</ValueEnum></ObsVar>\n'
    '<ActionVar vname="do"><ValueEnum>listen open-left open-right</ValueEnum></ActionVar>\n',
    table("CondProb", "was", "null", ("-", "uniform")),
    MOVES,
    table("CondProb", "ear", "do now", ("* * *", "0.5"), ("listen - -", "0.85 0.15 0.15 0.85")),
    table("Func", "pay", "do was", ("- -", "0 0 -100 10 10 -100"), ("listen *", "-1")),
)


def whole(child, parents, values, tag="CondProb"):
    entry = " ".join("-" * values.ndim), " ".join(map(str, values.ravel()))
    return table(tag, child, parents, entry)


@given(st.integers(0, 10**6))
def test_factors_multiply_out_as_einsum_does(read, seed):
    """States x and y (now X and Y), actions a and b, observations o and p. Y and p come first."""
    rng = np.random.default_rng(seed)
    x, y, a, b, o, p = rng.integers(1, 4, 6)
    variables = (
        f'<StateVar vnamePrev="y" vnameCurr="Y"><NumValues>{y}</NumValues></StateVar>'
        f'<StateVar vnamePrev="x" vnameCurr="X" fullyObs="true"><NumValues>{x}</NumValues>'
        "</StateVar>"
    ) + "".join(
        f'<{kind}Var vname="{name}"><NumValues>{size}</NumValues></{kind}Var>'
        for kind, name, size in zip(["Action"] * 2 + ["Obs"] * 2, "abpo", (a, b, p, o), strict=True)
    )
    shapes = (x,), (x, y), (y, a, x, x), (b, x, y, y), (a, y, x, o), (o, b, p)
    x0, y0, next_x, next_y, see_o, see_p = (random_rows(rng, *shape) for shape in shapes)
    first, second = rng.normal(size=(a, x)), rng.normal(size=(y, y, o, b))
    text = document(
        variables,
        whole("y", "x", y0) + whole("x", "null", x0),
        whole("Y", "b X y", next_y) + whole("X", "y a x", next_x),
        whole("p", "o b", see_p) + whole("o", "a Y X", see_o),
        whole("r", "a x", first, "Func") + whole("r", "y Y o b", second, "Func"),
    )
    model = read(text, "a.pomdpx")
    moves = np.einsum("yaxX,bXyY->abyxYX", next_x, next_y)
    sensors = np.einsum("aYXo,obp->abYXpo", see_o, see_p)
    rewards = first[:, None, None] + np.einsum("abyxYX,abYXpo,yYob->abyx", moves, sensors, second)
    np.testing.assert_allclose(dense(model.transitions).ravel(), moves.ravel())
    np.testing.assert_allclose(dense(model.emissions).ravel(), sensors.ravel())
    np.testing.assert_allclose(model.rewards.ravel(), rewards.ravel())
    np.testing.assert_allclose(model.initial, np.einsum("x,xy->yx", x0, y0).ravel())
    assert model.visible.tolist() == [state[1] for state in model.states]
    assert model.action_index((a - 1, 0)) == (a - 1) * b


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (TIGER, "A.POMDPX"),
        ("\ufeff" + TIGER.replace("\n", "\r\n\t") + "<!-- Büchse -->", "a.xml"),
        (TIGER.replace("UTF-8", "UTF-16").encode("utf-16"), "a.pomdpx"),
        (TIGER.replace("<pomdpx>", '<pomdpx xmlns="urn:models">'), "a.pomdpx"),
        (TIGER.replace("\n", ""), "a.pomdpx"),
        (gzip.compress(TIGER.encode()), "a.pomdpx.gz"),
    ],
    ids=["upper case", "windows", "utf-16", "namespace", "one line", "gzip"],
)
def test_ways_of_saving_change_nothing(read, content, name):
    assert_same(read(content, name), tiger())


def test_a_decision_diagram_gives_the_same_table(read):
    diagram = """<CondProb><Var>now</Var><Parent>do was</Parent><Parameter type="DD"><DAG>
      <Node var="do">
        <Edge val="listen"><SubDAG type="persistent" var="now"/></Edge>
        <Edge val="open-left"><SubDAG type="uniform" var="now"/></Edge>
        <Edge val="open-right"><SubDAG type="template" idref="reset"/></Edge>
      </Node></DAG>
      <SubDAGTemplate id="reset"><Node var="now">
        <Edge val="left"><Terminal>0.5</Terminal></Edge>
        <Edge val="right"><Terminal>0.5</Terminal></Edge>
      </Node></SubDAGTemplate></Parameter></CondProb>"""
    assert_same(read(TIGER.replace(MOVES, diagram), "a.pomdpx"), tiger())
    fixed = diagram.replace('"uniform"', '"deterministic" val="right"')
    model = read(TIGER.replace(MOVES, fixed), "a.pomdpx")
    assert model.transitions[1].toarray().tolist() == [[0, 1], [0, 1]]
    loop = diagram.replace("<Terminal>0.5</Terminal>", '<SubDAG type="template" idref="reset"/>')
    with pytest.raises(FormatError, match="contains itself"):
        read(TIGER.replace(MOVES, loop), "a.pomdpx")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.15 0.85", "0.25 0.85", "ear sums to 1.1, not 1, for do = listen, for now = right"),
        ("0.15 0.85", "0.15", "needs 4 numbers, found 3"),
        ("0.15 0.85", "0.15 half", "'half' is not a number"),
        ("0.15 0.85", "-0.15 1.15", "not a probability"),
        ("listen *", "lisen *", "'lisen' is not a value of do"),
        ("listen *", "listen", "one value for each of: do was"),
        ("do now", "do was", "previous state"),
        ("do now", "do nwo", "not a declared variable"),
        ("0.95", "95", "between 0 and 1"),
        ("</Discount>", "</discount>", "mismatched tag"),
        ("</Variable>", "<Statevar/></Variable>", "not <Statevar>"),
        (MOVES, "", "now needs one <CondProb>, and has 0"),
        ("<ValueEnum>left right</ValueEnum>", "<NumValues>9999999999</NumValues>", "limit"),
        ("<pomdpx>", '<!DOCTYPE pomdpx [<!ENTITY a "a"><!ENTITY b "&a;&a;">]><pomdpx>', "entity"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_faults_get_their_line_and_cause(read, old, new, cause):
    line = TIGER[: TIGER.index(old)].count("\n") + 1
    with pytest.raises(FormatError, match=f"line {line}: .*{cause}"):
        read(TIGER.replace(old, new), "a.pomdpx")


def test_many_small_variables_are_refused_before_they_are_multiplied(read):
    bit = '<StateVar vnamePrev="p{0}" vnameCurr="c{0}"><NumValues>2</NumValues></StateVar>'
    bits = "".join(map(bit.format, range(100)))
    with pytest.raises(FormatError, match="states are past the limit"):
        read(TIGER.replace("<Variable>", "<Variable>" + bits), "a.pomdpx")


def test_both_forms_of_hallway_agree(shared_data):
    names = "hallway.pomdp", "Hallway.pomdpx"
    assert_same(*(bb.read_pomdp(shared_data / "pomdp" / name) for name in names), tolerance=1e-6)
