"""Customer tables as people save them. These tests read and never decide, so they need no JAX."""

import zipfile

import numpy as np
import pytest

from jaxregret.errors import InputError
from tests.files.reading import read, totals

pytest.importorskip("duckdb")

ROWS = [
    ("control", 0),
    ("mail", 1234.5),
    ("control", 20.25),
    ("mail", 0),
    ("mail", -10),
    ("control", 0),
    ("mail", 7),
]
TOTALS = [[3, 4], [1, 2], [20.25, 1231.5]]


def text(separator=",", amount=str, header=("arm", "revenue"), arm=str):
    return "".join(
        separator.join(cells) + "\n" for cells in [header, *((arm(a), amount(x)) for a, x in ROWS)]
    )


def german(x):
    return f"{x:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "content",
    [
        text(),
        text("\t").replace("\n", "\r\n"),
        text(";", lambda x: str(x).replace(".", ",")),
        text(";", lambda x: f"{german(x)} €").encode("cp1252"),
        text(";", lambda x: german(x).replace(".", "\u00a0")).encode("utf-16"),
        text(",", lambda x: f'"${x:,.2f}"' if x >= 0 else f"(${-x})").encode("utf-8-sig"),
        text(",", lambda x: str(x or "")),
        text(",", lambda x: str(x or "\\N")),
        text(",", lambda x: f"${x}" if x else " $ -  "),
        text(header=(" ARM ", "Revenue "), arm=lambda a: f" {a}").replace(" mail,0", "MAIL  ,0"),
        "Spring test\nExported 2024-01-31\n\n" + text(),
        "Spring test,\n,\n" + text().replace("mail,0\n", "mail,0\n\n,\n   \n") + ",\n",
        "sep=;\n" + text(";"),
        "Report,Q1\n\n" + text(),
        text(header=("note", "arm", "revenue"), arm=lambda a: f'"one\ntwo",{a}'),
        text().encode("utf-16-le"),
        text("\t", header=("item", "arm", "revenue"), arm=lambda a: f'"Best" mug\t{a}'),
        pytest.param(
            text(header=("note", "arm", "revenue"), arm=lambda a: f"{'x' * 200_000},{a}"), id="long"
        ),
    ],
)
def test_every_way_of_saving_gives_the_clean_totals(write, content):
    assert totals(write(content, "table.csv")) == TOTALS


def test_a_zipped_table_is_not_taken_for_a_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "test.zip", "w") as archive:
        archive.writestr("test.csv", text())
    with pytest.raises(InputError, match="Unpack it first"):
        read(tmp_path / "test.zip")


def test_parquet_and_a_titled_workbook(tmp_path):
    pa, parquet, openpyxl = (
        pytest.importorskip(name) for name in ("pyarrow", "pyarrow.parquet", "openpyxl")
    )
    arms, amounts = zip(*ROWS, strict=True)
    parquet.write_table(
        pa.table({"arm": arms, "revenue": [x or np.nan for x in amounts]}),
        tmp_path / "table.parquet",
    )
    assert totals(tmp_path / "table.parquet") == TOTALS
    book = openpyxl.Workbook()
    for row in [
        ["Spring test"],
        [],
        ["arm", "revenue"],
        ("control", 1.234),
        ("mail", 2.125),
        ("mail", None),
    ]:
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    assert totals(tmp_path / "table.xlsx") == [[1, 2], [1, 1], [1.234, 2.125]]
    for cell, message in (("#DIV/0!", "Row 6 .* no amount.*DIV"), ("=5*20", "never calculated")):
        book.active["B6"] = cell
        book.save(tmp_path / "table.xlsx")
        with pytest.raises(InputError, match=message):
            read(tmp_path / "table.xlsx")


def test_only_the_chosen_sheet_is_read(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [("arm", "revenue"), *ROWS]:
        book.active.append(row)
    notes = book.create_sheet("notes")
    notes["A1"], notes["XFD1048576"] = "=1+1", "stray"
    book.save(tmp_path / "table.xlsx")
    assert totals(tmp_path / "table.xlsx", sheet="Sheet") == TOTALS


def test_names_that_differ_in_case_alone(tmp_path):
    pa, parquet = (pytest.importorskip(name) for name in ("pyarrow", "pyarrow.parquet"))
    arms, amounts = zip(*ROWS, strict=True)
    table = pa.table({"arm": arms, "spend": [0] * len(arms), "Spend": amounts})
    parquet.write_table(table, tmp_path / "table.parquet")
    assert totals(tmp_path / "table.parquet", revenue="Spend") == TOTALS


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("cp1251", ("контроль", "скидка")), ("cp932", ("対照グループ", "割引クーポン"))],
)
def test_other_code_pages(write, encoding, names):
    content = text().replace("control", names[0]).replace("mail", names[1]).encode(encoding)
    path = write(content, "table.csv")
    assert read(path, control=names[0]).actions.names == names
    garbled = names[0].encode(encoding).decode("cp437")
    assert read(path, control=garbled, encoding="cp437").actions.names[0] == garbled


@pytest.mark.parametrize("rows", [1, 500_000])
def test_the_size_of_a_file_changes_nothing(write, rows):
    start = "arm,revenue,note\n" + "A,0,\nB,0,\n" * rows
    with pytest.raises(InputError, match=f"Line {2 * rows + 2} is damaged"):
        read(write(start + "B,1,201.00,\n", "table.csv"))


def test_what_lies_beyond_the_surveyed_rows(write, monkeypatch):
    from jaxregret.files.tables import numbers

    monkeypatch.setattr(numbers, "SAMPLE_ROWS", 2)
    assert totals(write("arm;revenue\ncontrol;0\ncontrol;1.000\nmail;2,5 €\n", "table.csv")) == [
        [2, 1],
        [1, 1],
        [1000, 2.5],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('arm,revenue\ncontrol,"1,234"\nmail,0\n', '"1,234" is ambiguous.*decimal=.point'),
        ("arm;revenue\ncontrol;12.000\nmail;0\n", '"12.000" is ambiguous'),
        (text() + "\nmail,twelve\n", 'Line 10 .* no amount.*"twelve"'),
        (text() + "mail,inf\n", "Line 9 .* no amount"),
        (text(",", lambda x: f"${x}") + "mail,€5\n", "several currencies"),
        (text() + "Total,1251.75\n", "Line 9 is a totals row"),
        (text() + ",1251.75\n", "Line 9 has no arm"),
        (text() + "NULL,5\n", "Line 9 has no arm"),
        (text() + "mail,0\n" * 200 + "Mail.,5\n", "Line 209 has an arm that hardly"),
        ("id,arm,revenue\n1,A,0\nNULL,B,5\n", "Line 3 has no usable id"),
        ("id,arm,revenue\n1,A,0\n2,B,5\nTotal,B,5\n", "Line 4 is a totals row"),
        ("arm,revenue,note\nA,0,\nB,5,\nB,1,234.50,\n", "Line 4 is damaged"),
        (text() + "mai", "Line 9 is damaged"),
        (text() + "(7 rows)", "Line 9 .*7 rows.* is a note, delete it"),
        ("arm,users,buyers\n,200,9,Grand total\nA,100,4\nB,100,5\n", "Line 2 is a totals row"),
        (text() + 'mail,"5\ncontrol,3\n', "Line 9 has a quote"),
        (text().replace("-10", "-5000"), "refunds must not exceed sales"),
        ("arm,revenue\nA,5\nB,7\n", "orders only.*customers={'A': N, 'B': N}"),
        (text(header=("arm", "takings")), 'revenue=. The candidates are "arm", "takings"'),
        ("arm,group,revenue\nA,x,0\n", 'arm=. The candidates are "arm", "group"'),
        (text().replace("control", "plain"), 'control=. The candidates are "mail", "plain"'),
        ("arm,revenue\n", "two arms"),
        ("", "empty"),
    ],
)
def test_what_cannot_be_read_is_named(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content, "table.csv"))


def test_the_decimal_option_settles_an_ambiguous_file(write):
    path = write('arm,revenue\ncontrol,"1,234"\nmail,0\n', "table.csv")
    assert [totals(path, decimal=mark)[2][0] for mark in ("point", "comma")] == [1234, 1.234]


def test_ids_add_up_and_customers_in_several_arms_are_left_out(write):
    path = write(
        "user_id,arm,revenue\n1,A,5\n 1 ,A,7\n2,A,3\n2,B,4\n3,B,0.3\n3,B,-0.1\n3,B,-0.2\n4,B,9\n",
        "orders.csv",
    )
    assert totals(path, customers={"A": 100, "b": 200}) == [[99, 199], [1, 1], [12, 9]]
    assert "Left out 1 customer " in read(path, customers={"A": 9, "B": 9}).notes[-1]
    with pytest.raises(InputError, match="orders only"):
        read(path)


def test_prices_are_counted_in_the_same_pass(write):
    path = write("arm,revenue\nA,0\nA,10.01\nA,10.02\nA,500\nB,-3\nB,7\n", "table.csv")
    control, other = (sorted(zip(*prices, strict=True)) for prices in read(path).prices)
    np.testing.assert_allclose(control, [(10.015, 2), (500, 1)])
    assert other == [(7, 1)]


def test_duckdbs_threads_are_tied_to_its_memory(write, monkeypatch):
    from jaxregret.files.opening import Format, open_table
    from jaxregret.files.tables import connection

    monkeypatch.setitem(connection._OPTIONS, "threads", 128)
    with open_table(write(text(), "table.csv"), Format()) as opened:
        assert opened.query("SELECT current_setting('threads')").fetchall() == [(8,)]


def test_names_never_become_sql_or_patterns(write):
    write("arm,revenue\ncontrol,1\n", "t1.csv")
    odd = "'); DROP TABLE cells; --"
    path = write(text(header=("arm", f'"""{odd}"')).replace("mail", odd), "t[1]*'.csv")
    inputs = read(path, revenue=f'"{odd}')
    assert inputs.actions.names == ("control", odd)
    assert np.squeeze(inputs.arms).tolist() == TOTALS


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hillstrom.csv", [[21306, 21307, 21387], [122, 267, 189], [13908.33, 30311.69, 23038.11]]),
        ("repeat_users.csv", [[2390, 2393], [54, 42], [470.56, 179.32]]),
        ("repeat_users_titled.xlsx", [[2390, 2393], [54, 42], [470.56, 179.32]]),
        ("whale.csv", [[11835, 11817], [256, 234], [4786.81, 2892.74]]),
    ],
)
def test_public_files_need_no_options(public_data, name, expected):
    np.testing.assert_allclose(totals(public_data / name), expected, atol=0.005)
