import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from scipy.spatial.distance import squareform

from actstore.errors import ActstoreError
from actstore.stimuli import dissimilarities
from actstore.stimuli.dissimilarities import read_dissimilarities

NAMES = ["a.png", "unused.png", "b.png", "pets/c.png"]
MATRIX = ",a.png,b.png,pets/c.png\na.png,0,0.5,2\nb.png,0.5,0,3\npets/c.png,2,3,0\n"


@pytest.fixture
def read(tmp_path):
    def read(content, names=NAMES):
        (tmp_path / "ratings.csv").write_text(content, encoding="utf-8")
        return read_dissimilarities(tmp_path / "ratings.csv", names)

    return read


SPELLINGS = {
    "matrix": MATRIX,
    "excel": "\ufeffRatings;;;\n\n" + MATRIX.replace(",", ";").replace("0.5", "0,5"),
    "indented": "".join(f",{line},,\n" for line in MATRIX.splitlines()),
    "other orders": "name,C,a,B\nb,3,0.5,0\nPETS\\c,0,2,3\nimages/a.png,2,0,0.5\n",
    "no corner": "a,b,c\na,0,0.5,2\nb,0.5,0,3\nc,2,3,0\n",
    "upper": ",a,b,c\na,,0.5,2\nb,,,3\nc,,,\n",
    "lower": ",a,b,c\na,0\nb,0.5,0\nc,2,3,0\n",
    "lower without diagonal": ",a,b\nb,0.5\nc,2,3\n",
    "triu": ",a,b,c\na,0,0.5,2\nb,0,0,3\nc,0,0,0\n",
    "tril": ",a,b,c\na,0,0,0\nb,0.5,0,0\nc,2,3,0\n",
    "asymmetric": ",a,b,c\na,0.1,0,NA\nb,1,0.2,3\nc,2,3,NaN\n",
    "pairs": "a,b,dissimilarity\nc,b,3\na,b,0.5\na,c,2\n",
    "repeats": "Distance;Stimulus 1;Stimulus 2;trial\n0,25;a;b;1\n0,75;b;a;2\n2;a;c;3\n3;b;c;4\n0;c;c;5\n",
    "files": "file_1,file_2,value\na.png,b.png,.5\na.png,c.png,2\nb.png,c.png,3\na.png,unused.png,\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_pairs(read, spelling):
    found = read(SPELLINGS[spelling])
    assert (found.names, found.subjects) == (["a.png", "b.png", "pets/c.png"], ["ratings"])
    assert_array_equal(found.values, np.array([[0.5, 2, 3]]), strict=True)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_shuffled_matrix_with_numeric_labels_comes_back_in_scipys_order(tmp_path, suffix):
    rng = np.random.default_rng(0)
    n = 210 if suffix == "csv" else 12
    condensed = rng.integers(1, 8, n * (n - 1) // 2)
    frame = pd.DataFrame(squareform(condensed)).iloc[rng.permutation(n), rng.permutation(n)]
    (frame.to_csv if suffix == "csv" else frame.to_excel)(tmp_path / f"m.{suffix}")
    found = read_dissimilarities(tmp_path / f"m.{suffix}", [f"{i}.png" for i in range(n)])
    assert_array_equal(found.values, [condensed])


def test_subjects_and_missing_pairs(read):
    found = read("subject,a,b,value\n10,a,b,1\n002,a,b,-2\n002,b,c,n/a\n10,c,a,0\n")
    assert found.subjects == ["002", "10"]
    assert_array_equal(found.values, [[-2, nan, nan], [1, 0, nan]])


def test_a_folder_has_one_file_a_subject(tmp_path):
    (tmp_path / "s10.csv").write_text(MATRIX)
    (tmp_path / "s2.tsv").write_text("a\tb\tvalue\nb\tc\t7\n")
    for clutter in ("._s2.tsv", "~$s2.xlsx", "figure.png"):
        (tmp_path / clutter).write_bytes(b"\xff")
    found = read_dissimilarities(tmp_path, NAMES)
    assert found.subjects == ["s2", "s10"]
    assert_array_equal(found.values, [[nan, nan, 7], [0.5, 2, 3]])
    np.save(tmp_path / "s3.npy", np.zeros((4, 4)))
    with pytest.raises(ActstoreError, match=r"s3\.npy.*never by position"):
        read_dissimilarities(tmp_path, NAMES)
    (tmp_path / "s2.csv").write_text(MATRIX)
    with pytest.raises(ActstoreError, match="two files for subject s2"):
        read_dissimilarities(tmp_path, NAMES)


def test_short_names_must_be_unambiguous(read):
    names = ["1.10.png", "1.1.png", "cats/2.png", "dogs/2.png"]
    assert read("a,b,value\n1.10,dogs/2,1\n", names).names == ["1.10.png", "dogs/2.png"]
    with pytest.raises(ActstoreError, match=r"line 2: '2' could be any of cats/2\.png, dogs/2\.png"):
        read("a,b,value\n1.1,2,1\n", names)
    with pytest.raises(ActstoreError, match="No stimulus named 'new/a'"):
        read("a,b,value\nold/a,b,1\nnew/a,b,2\n")


def test_an_unlabelled_matrix_is_refused_even_if_its_edges_look_like_names(read):
    with pytest.raises(ActstoreError, match="never by position"):
        read("0,1,2,3\n1,0,1,2\n2,1,0,1\n3,2,1,0\n", ["0", "1", "2", "3"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0,0.5,2\n0.5,0,3\n2,3,0\n", "never by position"),
        ("x,y,rating\na.png,b.png,1\n", "starts with 'x,y,rating'.*columns a, b, dissimilarity"),
        (MATRIX.replace("b.png,0.5", "d.png,0.5"), "line 3: No stimulus named 'd.png'"),
        (",a,b,z\na,0,1,2\n", "line 1: No stimulus named 'z'"),
        (",a,b,c\na,1,0.5,0.2\nb,0.5,1,0.3\nc,0.2,0.3,1\n", "similarities"),
        (",a,b,c\na,40,5,2\nb,9,7,3\nc,2,3,31\n", "similarities"),
        ("a,b,similarity\na,b,1\n", "1 - similarity"),
        ("subject,a,b\n1,a,b\n", "no column named dissimilarity"),
        (",a,b,a.png\na,0,1,0\n", "line 1: a.png heads two columns"),
        (",a,b\na,0,1\nA,1,0\n", "line 3: A also starts line 2"),
        (",a,b,c\na,0,0,5,2\n", "line 2: 4 numbers under 3 names"),
        (",a,b,c\na,0.5,2\nb,3\n", "line 2: 2 numbers under 3 names"),
        ("a,b,value\na,b,inf\n", "line 2: 'inf' is not a finite number"),
        ('a,b,value\na,b,"1,200"\n', "line 2: '1,200' is not a finite number"),
        ("a,b,value\na,,1\n", "line 2: a stimulus name is missing"),
        ("a,b,value,subject\na,b,1,\n", "line 2: the subject is empty"),
        ("a,b,value\na,b,\n", "no dissimilarity between two stimuli"),
        ("a,b,value\n", "no rows"),
    ],
)
def test_mistakes(read, content, cause):
    with pytest.raises(ActstoreError, match=f"ratings.csv.*{cause}"):
        read(content)


def test_a_short_list_cannot_ask_for_a_huge_matrix(read):
    names = [str(i) for i in range(dissimilarities.MAX_STIMULI + 1)]
    with pytest.raises(ActstoreError, match="limit of 5,000 stimuli"):
        read("a,b,value\n" + "".join(f"0,{name},1\n" for name in names[1:]), names)
