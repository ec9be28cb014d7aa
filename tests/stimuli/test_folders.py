import hashlib
import os
import subprocess
import sys
import unicodedata

import openpyxl
import pytest
from PIL import Image

from actstore.errors import ActstoreError
from actstore.stimuli.folders import find_file, read_set, table_of

DECOMPOSED = unicodedata.normalize("NFD", "café")


@pytest.fixture
def photos(tmp_path):
    """Fills a folder with one-pixel images, whose grey level is their place in the call."""

    def fill(*names, table=None):
        folder = tmp_path / "my.photos"
        for level, name in enumerate(names):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (1, 1), level).save(folder / name, format="PNG")
        if table:
            (folder / "stimuli.csv").write_text(table, encoding="utf-8")
        return folder

    return fill


def levels(path):
    return [(s.name, s.load().getpixel((0, 0))[0]) for s in read_set(path).stimuli]


def test_natural_order(photos):
    folder = photos("img10.png", "Img2.JPG", "img1.v2 b.bmp", f"{DECOMPOSED}.png", "9.png")
    expected = [("9.png", 4), ("café.png", 3), ("img1.v2 b.bmp", 2), ("Img2.JPG", 1), ("img10.png", 0)]
    assert levels(folder) == expected
    found = read_set(folder)
    assert found.rows == [{"file": name} for name, _ in expected]
    assert found.stimuli[0].digest == hashlib.sha256((folder / "9.png").read_bytes()).hexdigest()


def test_large_and_small_files_keep_their_own_digests(tmp_path):
    contents = [bytes([i]) * size for i, size in enumerate([200_000, 10, 70_000, 0])]
    for i, content in enumerate(contents):
        (tmp_path / f"{i}.png").write_bytes(content)
    assert [s.digest for s in read_set(tmp_path).stimuli] == [hashlib.sha256(c).hexdigest() for c in contents]


def test_sub_folders_become_a_column(photos):
    rows = read_set(photos("s10/a.png", "s2/deep/a.png", "top.png")).rows
    assert [tuple(row.values()) for row in rows] == [
        ("s2/deep/a.png", "s2/deep"),
        ("s10/a.png", "s10"),
        ("top.png", ""),
    ]


def test_clutter_is_ignored(photos):
    clutter = ["._x.bmp", ".DS_Store", "Thumbs.db", ".cache/a.png", "__MACOSX/a.png", "contact-sheet.png"]
    folder = photos("x.bmp", *clutter, "notes.txt", "~$stimuli.xlsx", "actstore-data/report/figure.png")
    assert read_set(folder).rows == [{"file": "x.bmp"}]


def test_name_and_source(photos, monkeypatch):
    folder = photos("a.b.png", "sub/c.png")
    monkeypatch.chdir(folder)
    for path in (".", "./", "sub/..", f"{folder}/"):
        assert (read_set(path).name, read_set(path).source) == ("my.photos", str(folder))
    assert read_set(".", "other").name == "other"
    single = read_set("a.b.png")
    assert (single.name, single.source, single.rows) == (
        "a.b",
        str(folder / "a.b.png"),
        [{"file": "a.b.png"}],
    )
    assert table_of(single.source) is table_of(str(folder)) is table_of("builtin:weber") is None


def test_links_are_followed_and_loops_end(photos, tmp_path):
    folder = photos("real/a.png", "../outside/b.png")
    for link, target in [("alias", "real"), ("real/loop", ".."), ("up", ".."), ("linked", "../outside")]:
        (folder / link).symlink_to(target)
    (folder / "itself").symlink_to("itself")
    assert levels(folder) == [("linked/b.png", 1), ("real/a.png", 0)]


def test_a_table_picks_the_images_and_their_order(photos):
    table = "item,file,roi\n1,SUB\\B.PNG,mask.png\n2,café.png,\n3,./sub/b.png,\n"
    folder = photos(f"{DECOMPOSED}.png", "sub/b.png", "mask.png", "unused.heic", table=table)
    assert levels(folder) == [("sub/b.png", 1), ("café.png", 0)]
    rows = read_set(folder).rows
    assert list(rows[0].items()) == [("file", "sub/b.png"), ("item", "1"), ("roi", "mask.png")]
    assert [row["file"] for row in rows] == ["sub/b.png", "café.png", "sub/b.png"]
    assert table_of(str(folder)) == folder / "stimuli.csv"


def test_a_table_may_be_the_set_and_may_point_elsewhere(photos):
    folder = photos("a.png", "lists/b.png")
    table = folder / "lists" / "pilot.tsv"
    table.write_text(f"file\n..\\a.png\n{folder / 'lists' / 'b.png'}\n")
    assert levels(table) == [("../a.png", 0), ("b.png", 1)]
    assert (read_set(table).name, table_of(str(table))) == ("pilot", table)


def test_a_workbook_in_any_letter_case_but_not_two_tables(photos):
    folder = photos("a.png", "b.png")
    book = openpyxl.Workbook()
    book.active.append(["File"])
    book.active.append(["b.png"])
    book.save(folder / "Stimuli.XLSX")
    assert levels(folder) == [("b.png", 1)]
    with pytest.raises(ActstoreError, match=r"both Stimuli\.XLSX and stimuli\.csv"):
        read_set(photos(table="file\na.png"))


def test_find_file(photos):
    folder = photos(f"Masks/{DECOMPOSED}.png")
    assert find_file(folder, "masks\\CAFÉ.png").samefile(folder / "Masks" / f"{DECOMPOSED}.png")
    for cell in ("none.png", "Masks", ""):
        with pytest.raises(ActstoreError, match=f"no file {cell!r}"):
            find_file(folder, cell)


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems cannot hold these names")
def test_names_that_are_nearly_the_same(photos):
    assert levels(photos("ab.png", "AB.png", table="file\nAB.png\nab.png")) == [("AB.png", 1), ("ab.png", 0)]
    with pytest.raises(ActstoreError, match=r"could be AB\.png or ab\.png"):
        read_set(photos(table="file\nAb.png"))
    with pytest.raises(ActstoreError, match="accents written in two ways"):
        read_set(photos("two/café.png", f"two/{DECOMPOSED}.png") / "two")
    with pytest.raises(ActstoreError, match="not UTF-8"):
        read_set(photos(os.fsdecode(b"old/caf\xe9.png")) / "old")


@pytest.mark.parametrize(
    ("names", "table", "cause"),
    [
        (["a.png"], "file\na.png\nb.png\na.png/c.png", "not there: 'b.png', 'a.png/c.png'"),
        (["a.png"], "file,item\na.png,1\n,two", "row with no file: two"),
        (["a.png"], "image\na.png", "header row with file"),
        (["a.png", "b.HEIC", "c.svg"], None, "cannot be read: b.HEIC, c.svg"),
        (["a.png", "stimuli.xls"], None, "stimuli.xls as a table"),
        (["notes.txt"], None, "holds no PNG"),
        ([], None, "no folder or file"),
    ],
)
def test_mistakes(photos, names, table, cause):
    with pytest.raises(ActstoreError, match=cause):
        read_set(photos(*names, table=table))


def test_a_broken_link_is_named(photos):
    (photos("a.png") / "b.png").symlink_to("gone.png")
    with pytest.raises(ActstoreError, match=r"b\.png is not a file"):
        read_set(photos())


def test_reading_a_set_imports_nothing_heavy(photos):
    script = (
        "import sys; from actstore.stimuli.folders import read_set; read_set(sys.argv[1]);"
        "print(*{'numpy', 'scipy', 'PIL', 'openpyxl', 'pandas', 'duckdb'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, photos("a.png", table="file\na.png")]
    assert subprocess.check_output(command, text=True).strip() == ""
