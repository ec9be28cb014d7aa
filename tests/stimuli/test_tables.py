import datetime
import zipfile

import openpyxl
import pytest

from actstore.errors import ActstoreError
from actstore.stimuli.cells import Limits
from actstore.stimuli.tables import read_lines, read_table

CLEAN = "file,item_id,length\ncafé 1.png,001,1.5\nb.png,1.10,-2\n"
ROWS = [
    {"file": "café 1.png", "item_id": "001", "length": "1.5"},
    {"file": "b.png", "item_id": "1.10", "length": "-2"},
]
SEMICOLONS = CLEAN.replace(",", ";").replace("1.5", "1,5")


@pytest.fixture
def text(tmp_path):
    def write(content, name="t.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def book():
    return openpyxl.Workbook()


@pytest.fixture
def saved(book, tmp_path):
    def save(rows=()):
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


SPELLINGS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "title": 'The "big" study; pilot,,\n\n"Drawn", by us\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "case": CLEAN.replace("file,item_id", "FILE,Item - ID"),
    "wrapped header": CLEAN.replace("item_id", '"item\nid"'),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "pasted": CLEAN.replace(" ", "\xa0").replace("-", "\N{MINUS SIGN}").replace("001", "001\u200b"),
    "joined": CLEAN.replace("b.png", "file,item_id,length\nb.png"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", ["t.csv", "t.TSV", "t.txt"])
def test_every_spelling_gives_the_same_rows(text, spelling, name):
    assert read_table(text(SPELLINGS[spelling], name), ["file"]) == ROWS


def test_cells_stay_text(text):
    rows = read_table(text('a,b,c,d\nNA,true,"1,2","x; ""y""\nz"\n'), ["b", "a"])
    assert rows == [{"a": "NA", "b": "true", "c": "1,2", "d": 'x; "y"\nz'}]


def test_decimal_commas(text):
    rows = read_table(text("x;y\n1,234;a,b\n-1.234,5;1,2,3\n1 234,5;1.234\n,5e-3;\n"), ["x"])
    assert [row["x"] for row in rows] == ["1.234", "-1234.5", "1234.5", ".5e-3"]
    assert [row["y"] for row in rows] == ["a,b", "1,2,3", "1.234", ""]
    assert read_table(text("x\ty\n1,234\t0,512\n"), ["x"]) == [{"x": "1.234", "y": "0.512"}]


def test_an_unnamed_index_column_is_kept(text):
    assert read_table(text(",file\n0,a.png\n"), ["file"]) == [{"unnamed_1": "0", "file": "a.png"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("title\nfile,x\n\na,1\nb,1,5\n", "line 5: the header has 2 cells, this 3"),
        ('file,x\n"a\nb",1\nc\n', "line 4: the header has 2 cells, this 1"),
        ("file,x,\na,1,5\n", "line 2: the header has 2 cells, this 3"),
        ("file,Item id,item-ID\na,1,2\n", "line 1: two columns are named item_id"),
        ('file,x\na,"1\nb,2\n', "line 2: .*quotation marks"),
        ("file;x\na;0,5\nb;2.000\n", "line 3: 2.000 may be"),
        ("file\tx\na\t1,234\n", "line 2: 1,234 may be"),
        ("image,x\na,1\n", "starts with 'image,x': it needs a header row with file"),
        ("file,x\n,\n", "no rows"),
        ("\n", "is empty"),
        ("file" + ",x" * 200 + "\n", "limit of 200 columns"),
    ],
)
def test_mistakes_name_the_line_and_the_cause(text, content, cause):
    with pytest.raises(ActstoreError, match=f"t.csv.*{cause}"):
        read_table(text(content), ["file"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused_with_the_fix(text, encoding):
    with pytest.raises(ActstoreError, match="CSV UTF-8"):
        read_table(text(CLEAN, encoding=encoding), ["file"])


def test_files_that_are_not_tables(text, tmp_path):
    for path, cause in [
        (text(CLEAN, "t.xls"), "Save it as .csv or .xlsx"),
        (text(CLEAN, "t.xlsx"), "not a readable workbook"),
        (tmp_path / "none.csv", "No such file"),
    ]:
        with pytest.raises(ActstoreError, match=cause):
            read_table(path, ["file"])


def test_size_limits(text, saved, tmp_path):
    with text(CLEAN).open("ab") as file:
        file.truncate(50_000_001)
    with pytest.raises(ActstoreError, match="limit of 50 MB"):
        read_table(tmp_path / "t.csv", ["file"])
    for path in (text("file\n" + "a\n" * 4), saved([["file"]] + [["a"]] * 4)):
        assert len(list(read_lines(path, any, Limits(1, 4, 1)))) == 5
        with pytest.raises(ActstoreError, match="limit of 3 rows"):
            list(read_lines(path, any, Limits(1, 3, 1)))
    with pytest.raises(ActstoreError, match="limit of 200 columns"):
        read_table(saved([["x"] * 201]), ["file"])
    with zipfile.ZipFile(tmp_path / "t.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", bytes(1_000_000))
    with pytest.raises(ActstoreError, match="limit of 1 MB once unpacked"):
        list(read_lines(tmp_path / "t.xlsx", any, Limits(1, 9, 300)))


def test_a_workbook_reads_as_it_looks(book, saved):
    book.create_sheet("Notes", 0).append(["About this study"])
    book.active = 1
    header = [None, "File ", "Item ID", "length"]
    saved([["Pilot"], [], header, [None, "café 1.png", 1, 1.5], [], [None, "b.png", 1.1, -2.0]])
    book.active.merge_cells("A1:D2")
    for cell, shown in {"C4": "000", "C6": "0.00", "D4": "0", "Z90": "0"}.items():
        book.active[cell].number_format = shown
    assert read_table(saved(), ["file"]) == ROWS


def test_workbook_cells_of_other_types(saved):
    path = saved([list("abcde"), [True, datetime.date(2024, 2, 1), "1.0", 0.123456789012]])
    assert list(read_table(path, ["a"])[0].values()) == ["TRUE", "2024-02-01", "1.0", "0.123456789012", ""]


def test_a_decimal_comma_that_a_workbook_holds_as_text(saved):
    assert read_table(saved([["x"], ["0,5"], [1.5]]), ["x"]) == [{"x": "0.5"}, {"x": "1.5"}]


def test_formulas_need_a_saved_result(saved, tmp_path):
    path = saved([["file", "x"], ["a.png", "=1+1"]])
    with pytest.raises(ActstoreError, match="cell B2 is a formula with no saved result"):
        read_table(path, ["file"])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "computed.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<v />", b"<v>2</v>").replace(b"<v></v>", b"<v>2</v>"))
    assert read_table(tmp_path / "computed.xlsx", ["file"]) == [{"file": "a.png", "x": "2"}]


def test_cells_merged_down_a_column_are_refused(book, saved):
    saved([["file", "x"], ["a.png", "same"], ["b.png"]])
    book.active.merge_cells("B2:B3")
    with pytest.raises(ActstoreError, match="B2:B3 is merged"):
        read_table(saved(), ["file"])


def test_tables_on_two_sheets_are_refused(book, saved):
    book.create_sheet("Old").append(["file"])
    with pytest.raises(ActstoreError, match=r"several sheets \(Sheet, Old\)"):
        read_table(saved([["file"], ["a.png"]]), ["file"])
    book["Old"].sheet_state = "hidden"
    assert read_table(saved(), ["file"]) == [{"file": "a.png"}]
