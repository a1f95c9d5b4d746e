import csv
import gzip
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesbandit import read_log

CLEAN = "arm,spend,click\nNA,1234.5,1\n007,0,0\nCafé,0.125,1\n"
TABLE = pd.DataFrame(
    {"arm": ["NA", "007", "Café"], "spend": [1234.5, 0, 0.125], "click": [1, 0, 1]}
)


def read(path, **options):
    log = read_log(path, ["arm", "spend", "click"], **options)
    columns = {"arm": list(log.labels("arm"))} | {c: log.numbers(c) for c in ("spend", "click")}
    return pd.DataFrame(columns).to_dict("list")


def written(tmp_path, content, name="log.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1\xa0234"),
        CLEAN.replace("1234.5", '"$1,234.50"'),
        CLEAN.replace(",", ", ").replace("arm", "ARM ").replace("NA", '"NA"'),
        'The "spring test; by arm\n\nexported,today\n' + CLEAN,
        CLEAN.replace("\n007", "\n\n  \n,,\n007") + ",,\n\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",1\n", ",TRUE\n", 1).replace(",1\n", ",yes\n").replace(",0\n", ",No\n"),
        CLEAN.replace("é", "e\u0301").replace("0.125", "1.25E-1"),
        CLEAN.replace("0.125", "12.5%").replace(",1\n", ",100 %\n"),
        CLEAN.replace(",", ";").replace("0.125", "12.5\xa0%").replace(".", ","),
    ],
)
def test_text_as_people_save_it(text, tmp_path):
    assert read(written(tmp_path, text)) == TABLE.to_dict("list")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("log.CSV.GZ", lambda path: path.write_bytes(gzip.compress(CLEAN.encode()))),
        ("log.parquet", lambda path: TABLE.astype({"click": bool}).to_parquet(path)),
        ("log.jsonl.gz", lambda path: TABLE.to_json(path, orient="records", lines=True)),
        ("log.json", lambda path: TABLE.to_json(path, orient="records", indent=2)),
        ("log.xlsx", lambda path: TABLE.to_excel(path, index=False, startrow=3, startcol=1)),
    ],
)
def test_other_formats(name, write, tmp_path):
    write(tmp_path / name)
    assert read(tmp_path / name) == read(TABLE) == TABLE.to_dict("list")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        ("arm,spend,click\n", "a.csv", "no rows"),
        (CLEAN.replace("spend", "cost"), "a.csv", "no column 'spend'.*'cost'"),
        (CLEAN.replace("click", "click,click"), "a.csv", "2 columns are named 'click'"),
        ("title\n\n" + CLEAN.replace(",0,", ",,"), "a.csv", "row 5, column 'spend': it is empty"),
        (CLEAN.replace("007", " "), "a.csv", "row 3, column 'arm'"),
        (CLEAN.replace(",0,", ",n/a,"), "a.csv", "row 3.*'n/a'"),
        (CLEAN.replace(",0,", ",1e999,"), "a.csv", "row 3.*finite"),
        (CLEAN.replace(",0,", ",$0,").replace("0.125", "€3"), "a.csv", "row 4.*€3"),
        (CLEAN.replace("0.125", "0,125"), "a.csv", "row 4 has 4 cells"),
        (CLEAN[:-4], "a.csv", "row 4 has 2 cells"),
        (CLEAN.replace(",0\n", ',"0\n'), "a.csv", "quote"),
        (CLEAN[:-2] + '"1', "a.csv", "quote"),
        ('arm,spend,click,note\na,1,1,"x\nb,1,1,y\nc,1,1,"z"\n', "a.csv", "quote"),
        (CLEAN.replace("0.125", "1e3%"), "a.csv", "row 4.*'1e3%'"),
        ('{"arm": ["a"], "spend": 1, "click": 1}', "a.jsonl", "lists or objects"),
        (CLEAN + "Total,1234.625,2\n", "a.csv", "row 5 is a row of totals"),
        ("arm;spend;click\na;1.200;1\nb;7;0\n", "a.csv", "row 2.*--decimal"),
        ('arm,spend,click\na,"1,200",1\n', "a.csv", "row 2.*--decimal"),
        ("arm;spend;click\na;1.5;1\nb;2,5;0\n", "a.csv", "row 3.*'2,5'"),
        (CLEAN.encode("cp1252"), "a.csv", "--encoding"),
        (gzip.compress(CLEAN.encode())[:-9], "a.csv.gz", "cut short"),
        (CLEAN, "a.xlsx", "extension"),
        (CLEAN, "a.parquet", "[Pp]arquet"),
        ('{"arm": "a", "spend": 1, "click": 1}\n{"arm": "a", "click": 1}', "a.jsonl", "row 2"),
        ('{"arm": "a", "spend": 1, "click": 1}\n{"arm": "a", "cl', "a.jsonl", "line 2"),
    ],
)
def test_faults_are_named(content, name, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(written(tmp_path, content, name))


def test_options_settle_what_is_unclear(tmp_path):
    path = written(tmp_path, "arm;spend;click\né;1.200;1\n".encode("utf-16"))
    assert read(path, decimal=",", encoding="utf-16")["spend"] == [1200]
    assert read(path, decimal=".", encoding="utf-16")["spend"] == [1.2]
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        TABLE.to_excel(book, sheet_name="May")
        TABLE[:1].to_excel(book, sheet_name="June")
    with pytest.raises(ValueError, match="--sheet"):
        read(tmp_path / "log.xlsx")
    assert read(tmp_path / "log.xlsx", sheet="June")["arm"] == ["NA"]


@pytest.mark.parametrize("cells", [["B3"], ["A3", "B3", "C3"]])
def test_a_formula_counts_only_once_it_has_been_computed(cells, tmp_path):
    TABLE.to_excel(path := tmp_path / "log.xlsx", index=False)
    book = openpyxl.load_workbook(path)
    for cell in cells:
        book.active[cell] = "=3+4"
    book.save(path)
    with pytest.raises(ValueError, match=f"cell {cells[0]} .* formula that was never computed"):
        read_log(path, ["arm", "spend"]).numbers("spend", missing=0)
    for result, spend in ("<v>7</v>", 7), ("<v></v>", -1):
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
            for part in old.namelist():
                text = re.sub("</f><v ?/>|</f><v></v>", f"</f>{result}", old.read(part).decode())
                new.writestr(part, text if spend > 0 else text.replace("><f>", ' t="str"><f>'))
        found = read_log(tmp_path / "saved.xlsx", ["spend"]).numbers("spend", missing=-1)
        assert found.tolist() == [1234.5, *[spend] * (spend > 0 or len(cells) == 1), 0.125]


@pytest.mark.parametrize("computed", [False, True])
def test_a_formula_of_zero_counts_only_if_it_was_computed(tmp_path, computed):
    pd.DataFrame({"spend": [0, "=3-3"]}).to_excel(tmp_path / "a.xlsx", engine="openpyxl")
    path = tmp_path / "saved.xlsx"
    with zipfile.ZipFile(tmp_path / "a.xlsx") as old, zipfile.ZipFile(path, "w") as new:
        for part in old.namelist():
            text = re.sub("</f><v ?/>|</f><v></v>", "</f><v>0</v>", old.read(part).decode())
            new.writestr(part, text.replace('fullCalcOnLoad="1"', "") if computed else text)
    if computed:
        assert read_log(path, ["spend"]).numbers("spend").tolist() == [0, 0]
    else:
        with pytest.raises(ValueError, match=r"cell B3 .* never computed"):
            read_log(path, ["spend"])


@given(
    st.lists(st.tuples(st.text('ab ,"\n'), st.text('ab ,"\n')), min_size=1, max_size=4),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_names_survive_being_written(tmp_path_factory, rows, quoting):
    table = pd.DataFrame([(f"<{name}>", note) for name, note in rows], columns=["arm", "note"])
    table.to_csv(path := tmp_path_factory.getbasetemp() / "names.csv", index=False, quoting=quoting)
    log = read_log(path, ["arm"])
    assert list(log.labels("arm")) == list(table.arm)
    assert log.cells.rows.tolist() == list(range(2, len(rows) + 2))


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,")
)
def test_numbers_survive_being_written(values, decimal):
    table = pd.DataFrame({"x": [repr(value).replace(".", decimal) for value in values]})
    assert read_log(table, ["x"], decimal=decimal).numbers("x").tolist() == values


def test_times_features_and_empty_rewards(tmp_path):
    text = "at,size,kind,paid\n1970-01-01 00:01,1,f,\n1970-01-01T02:00+01:00,2.5,t,3\n"
    log = read_log(written(tmp_path, text), ["at", "size", "kind", "paid"], ["absent"])
    assert log.times("at").tolist() == [60, 3600]
    assert log.features(["size", "kind"]).to_dict("list") == {"size": [1, 2.5], "kind": ["f", "t"]}
    assert log.numbers("paid", missing=0).tolist() == [0, 3]
    assert "absent" not in log


def test_an_experiments_unanswered_decisions_are_left_out(tmp_path):
    table = pd.DataFrame(
        {"reward": [np.nan, 1, 2], "reward_status": ["pending", "held", "counted"]}
    )
    table.to_csv(tmp_path / "log.csv")
    for source, row in (table, 2), (tmp_path / "log.csv", 4):
        log = read_log(source, ["reward"])
        assert (log.numbers("reward").tolist(), log.unanswered) == ([2], 2)
        assert str(log.locate(ValueError("in row 0"))).endswith(f"in row {row}")
