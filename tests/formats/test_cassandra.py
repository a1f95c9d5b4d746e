import csv
import gzip
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesbandit as bb
from bayesbandit.formats import FormatError
from tests.formats.samples import TIGER, assert_same, dense, random_rows, tiger

THREE = "discount: 0.9\nstates: a b c\nactions: 1\nobservations: 1\nO: * uniform\nT: * uniform\n"


class Replay:
    """Writes random statements, and plays each into dense tables, as the format defines them."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        a, s, o = rng.integers([1, 2, 1], 5)
        self.start = random_rows(rng, s)
        self.tables = {"T": np.zeros((a, s, s)), "O": np.zeros((a, s, o))}
        self.tables["R"] = np.zeros((a, s, s, o))
        self.lines = [
            f"{what}: " + " ".join(f"x{i}" for i in range(count))
            for what, count in (("actions", a), ("states", s), ("observations", o))
        ]
        self.lines.append(f"start: {' '.join(map(str, self.start))}")
        for letter in "TO":
            self.say(letter, [slice(None)], 1 / self.tables[letter].shape[2], "uniform")
        for letter in rng.choice(list("TOR"), 15):
            self.reward() if letter == "R" else self.probabilities(letter)

    def fields(self, letter, count):
        sizes = self.tables[letter].shape[:count]
        return [slice(None) if self.rng.random() < 0.4 else self.rng.integers(n) for n in sizes]

    def say(self, letter, fields, values, word=None):
        self.tables[letter][tuple(fields)] = values
        names = ["*" if f == slice(None) else f"{self.rng.choice(['x', ''])}{f}" for f in fields]
        colon, gap = self.rng.choice([":", " : ", ": "]), self.rng.choice([" ", "\n", " # T:\n"])
        body = word or gap.join(map(str, np.ravel(values)))
        self.lines.append(colon.join([letter, *names]) + gap + body)

    def reward(self):
        count = self.rng.integers(2, 5)
        values = self.rng.integers(-2, 3, self.tables["R"].shape[count:])
        self.say("R", self.fields("R", count), values)

    def probabilities(self, letter):
        shape, count = self.tables[letter].shape, self.rng.integers(1, 3)
        fields, form = self.fields(letter, count), self.rng.integers(4)
        if form == 0:
            self.say(letter, fields, 1 / shape[2], "uniform")
        elif form == 1 and letter == "T":
            self.say(
                "T", fields, *[(np.eye(shape[1]), "identity"), (self.start, "reset")][count - 1]
            )
        elif form == 2:
            fields = self.fields(letter, 2)
            self.say(letter, [*fields, slice(None)], 0.0)
            for column, chance in enumerate(random_rows(self.rng, shape[2])):
                if chance:
                    self.say(letter, [*fields, column], chance)
        else:
            self.say(letter, fields, random_rows(self.rng, *shape[count:]))


@settings(max_examples=100)
@given(st.integers(0, 10**6))
def test_any_statements_give_what_a_dense_replay_gives(read, seed):
    replay = Replay(seed)
    model, (moves, sensors, rewards) = read("\n".join(replay.lines)), replay.tables.values()
    np.testing.assert_allclose(dense(model.transitions), moves, atol=1e-14)
    np.testing.assert_allclose(dense(model.emissions), sensors, atol=1e-14)
    expected = np.einsum("ast,ato,asto->as", moves, sensors, rewards)
    np.testing.assert_allclose(model.rewards, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("line", "weights"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: a c", [1, 0, 1]),
        ("start:\n0.25 .25 5e-1", [1, 1, 2]),
        ("start: 0 1 0", [0, 1, 0]),
        ("start: 0.33 0.33 0.33", [1, 1, 1]),
        ("start include: 0 b", [1, 1, 0]),
        ("start exclude : a", [0, 1, 1]),
    ],
)
def test_start_forms(read, line, weights):
    np.testing.assert_allclose(read(THREE + line).initial, np.divide(weights, sum(weights)))


def test_costs_are_negated(read):
    np.testing.assert_array_equal(read(TIGER.replace("reward", "cost")).rewards, -tiger().rewards)


def test_names_may_be_keywords_or_any_text(read):
    text = TIGER.replace("listen", "R").replace("left", "à-gauche").replace("right", "start")
    model = read(text)
    assert (model.states, model.actions[0]) == (("à-gauche", "start"), "R")
    np.testing.assert_array_equal(model.rewards, tiger().rewards)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (TIGER, "TIGER.POMDP"),
        ("\ufeff" + TIGER.replace("\n", "\r\n").replace(" ", "\t"), "a.pomdp"),
        (TIGER.replace("\n", "\r").replace(" ", "\xa0").rstrip(), "a.txt"),
        ("# Büchse\n".encode("latin-1") + TIGER.encode(), "a.pomdp"),
        (gzip.compress(TIGER.encode()), "a.Pomdp.GZ"),
    ],
    ids=["upper case", "windows", "pasted", "latin-1 comment", "gzip"],
)
def test_ways_of_saving_change_nothing(read, content, name):
    assert_same(read(content, name), tiger())


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("0.15 0.85", "0.25 0.85", 13, "'O: listen : right' sums to 1.1"),
        ("0.85 0.15", "0.85 0.14", 12, "sums to 0.99"),
        ("0.15 0.85", "0.15", 11, "needs 4 numbers, found 3"),
        ("0.15 0.85", "0,15 0,85", 13, "expected a number, found '0,15'"),
        ("0.15 0.85", "-0.15 1.15", 13, "-0.15 is not a probability"),
        ("* -1\n", "* nan\n", 15, "expected a number"),
        ("* -1\n", "*\n", 15, "needs one number, found 0"),
        ("* -1\n", "* : * -1\n", 15, "expected 'R: action : state : state : observation'"),
        (": left :", ": lfet :", 16, "'lfet' is not one of the 2 states"),
        (": left :", ": 2 :", 16, "numbered 0 to 1"),
        (": left :", "left :", 16, "colon missing"),
        ("T: * uniform", "", 17, "without giving the row 'T: open-left : left'"),
        ("T: listen identity", "T: listen : left identity", 9, "whole matrix"),
        ("0.95", "1.5", 2, "between 0 and 1"),
        ("discount", "discont", 2, "not a keyword"),
        ("values: reward", "values: gain", 3, "'reward' or 'cost'"),
        ("values: reward", "discount: 0.5", 3, "twice"),
        ("states: left right", "", 8, "'states:' line is missing"),
        ("states: left right", "states:", 4, "nothing follows"),
        ("states: left right", "states: left left", 4, "names two states"),
        ("states: left right", "states: -2", 4, "whole number"),
        ("states: left right", "states: 9999999999999999999999", 4, "past the limit"),
        ("start: uniform", "start: 0.2 0.3 0.5", 7, "needs 2 probabilities"),
        ("start: uniform", "start exclude: left right", 7, "every state"),
        ("# Listen", "Listen", 1, "expected a keyword"),
        (TIGER, "", 1, "no model"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_faults_get_their_line_and_cause(read, old, new, line, cause):
    with pytest.raises(FormatError, match=f"model.pomdp, line {line}: .*{cause}") as caught:
        read(TIGER.replace(old, new))
    assert pickle.loads(pickle.dumps(caught.value)).line == line


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 70), st.sampled_from([*TIGER.split(), ""])), max_size=3))
def test_garbled_files_load_or_name_a_line(read, edits):
    words = TIGER.split("\n", 1)[1].split()
    for place, word in edits:
        words[place % len(words)] = word
    try:
        assert read("\n".join(words)).n_states > 0
    except FormatError as error:
        assert 1 <= error.line <= len(words)


def test_other_encodings_and_broken_archives_are_named(read):
    with pytest.raises(FormatError, match="UTF-8"):
        read(TIGER.encode("utf-16"))
    for content in (gzip.compress(TIGER.encode())[:-20], TIGER):
        with pytest.raises(ValueError, match="cut short, damaged or not gzipped"):
            read(content, "a.pomdp.gz")


def test_wildcards_are_not_spelled_out_unless_they_must_be(read):
    text = "states: 200000 actions: 1 observations: 1 O: * uniform R: * : * : * : * 2 T: * uniform"
    assert read(text + " T: 0 identity").transitions[0].nnz == 200_000
    with pytest.raises(FormatError, match="40,000,000,000 nonzero entries are past the limit"):
        read(text)


def test_oversized_input_is_refused_before_it_is_built(read, monkeypatch):
    monkeypatch.setattr("bayesbandit.formats.assignments.Assignments.matrix", None)
    with pytest.raises(FormatError, match="entries are past the limit"):
        read("states: 5000 actions: 1000 observations: 1 T: * uniform")
    monkeypatch.setattr("bayesbandit.formats.errors.MAX_BYTES", 100)
    with pytest.raises(ValueError, match="unpacks to more than the limit"):
        read(gzip.compress(TIGER.encode()), "a.pomdp.gz")
    monkeypatch.setattr("bayesbandit.formats.tokens.MAX_LINE", 10)
    with pytest.raises(ValueError, match="a line is past the limit"):
        read(TIGER)


def test_every_public_file_loads_with_its_stated_size(shared_data):
    with open(shared_data / "pomdp" / "INDEX.tsv") as index:
        rows = list(csv.DictReader(index, delimiter="\t"))
    for row in rows:
        if row["file"] == "ejs7.orig.pomdp":
            with pytest.raises(FormatError, match=r"line 22: .* sums to 1\.1"):
                bb.read_pomdp(shared_data / "pomdp" / row["file"])
            continue
        model = bb.read_pomdp(shared_data / "pomdp" / row["file"])
        sizes = [int(row[what]) for what in ("states", "actions", "observations")]
        assert [model.n_states, model.n_actions, model.n_observations] == sizes
        assert model.discount == float(row["discount"].replace("None", "1"))
