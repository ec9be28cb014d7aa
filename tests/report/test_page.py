"""`actstore report` and `actstore run`."""

import base64
import html
import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import TINY, cli, contents, tiny_net, write_contrast

import actstore
from actstore.errors import ActstoreError
from actstore.report.depths import Depth, in_words, verdicts_with_depths
from actstore.report.page import number
from actstore.store.results import publish


def part(page, tag, name):
    return re.search(rf'<{tag} id="{re.escape(name)}">.*?</{tag}>', page, re.S)[0]


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).replace("\N{MINUS SIGN}", "-").split())


def sources(markup):
    return [base64.b64decode(data) for data in re.findall(r'src="data:[^,]*,([^"]*)"', markup)]


@pytest.fixture(scope="module")
def page(filled):
    """Written by a process of its own, to see what it imports."""
    code = "import sys, actstore; actstore.open(sys.argv[1]).report(); print(*sys.modules)"
    ran = subprocess.run([sys.executable, "-c", code, filled.store.path], capture_output=True, text=True, check=True)
    assert not {"torch", "onnxruntime", "matplotlib.pyplot"} & set(ran.stdout.split())
    return (filled.store.path / "report.html").read_text(encoding="utf-8")


@pytest.fixture
def copy(filled, tmp_path):
    return actstore.open(shutil.copytree(filled.store.path, tmp_path / "copy"))


def test_the_page_is_self_contained_and_its_figures_are_files(filled, page):
    assert all(target.startswith(("data:", "#")) for target in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert not re.search(r"<script|<link|url\(", page)
    assert all(f'id="{anchor}"' in page for anchor in re.findall(r'href="#([^"]*)"', page))
    files = list((filled.store.path / "report-figures").iterdir())
    assert sorted(file.name.partition("-")[0] for file in files) == [
        "cka",
        "distances",
        *["effect"] * 3,
        *["likeness"] * 2,
        "rsa",
    ]
    assert {file.read_bytes() for file in files} <= set(sources(page))


def test_names_stay_text(page, awkward):
    assert awkward in words(page)
    assert "Are the <i>near pairs further apart than the far pairs?" in words(page)
    assert "_<b>" not in page
    assert "<i>near" not in page


def test_every_verdict_is_shown_with_its_value_and_interval(filled, page):
    query = "select verdict, reason, value, ci_low, ci_high, p_corrected, n from verdicts where metric = 'euclidean'"
    rows = filled.sql(query).fetchall()
    assert len(rows) == 4
    for verdict, reason, *numbers, p, n in rows:
        cell = "{} {} {} [{}, {}]".format(verdict, reason if verdict == "undetermined" else "", *map(number, numbers))
        assert words(f"{cell} p {p:.2g}, n {n}") in words(part(page, "section", "verdicts"))


def test_numbers_keep_their_sign():
    assert [words(number(value)) for value in (0.12345, -0.00002, 0.0, None)] == ["0.123", "-2e-05", "0.000", "n/a"]


def test_only_built_in_sets_are_called_drawn_or_quick(page):
    drawn, own = (words(part(page, "article", f"effect-{name}")) for name in ("dots", "flips"))
    for caveat in ("Noise stands in for dots", "too few items"):
        assert caveat in drawn
    assert "Noise" not in own
    assert "too few" not in own
    assert "--weights random:0" not in page


def test_the_examples_are_the_sets_own_images(filled, page):
    first = Image.open(io.BytesIO(sources(part(page, "article", "effect-flips"))[0]))
    np.testing.assert_array_equal(first, Image.open(filled.store.path.parent / "flips" / "000.png"))


def test_disagreements_with_the_paper_and_between_metrics_are_marked(copy, tmp_path):
    with publish(copy.store) as update:
        update.connection.execute("""
            update verdicts set paper = 'yes', verdict = if(battery = 'own' and metric = 'euclidean', 'no', 'yes');
            update verdicts set by_sign = verdict
        """)
    page = copy.report(tmp_path / "page.html", models="control", format="svg").read_text(encoding="utf-8")
    assert part(page, "section", "verdicts").count("<mark>paper: yes</mark>") == 1
    robustness = part(page, "section", "robustness")
    assert robustness.count("<mark>changes</mark>") == 1
    assert "builtin:quick : 1 of 1 verdicts survive" in words(robustness)
    assert "Your own sets: 0 of 1 verdicts survive" in words(robustness)


def test_options_choose_the_place_format_model_and_metric(filled, awkward, tmp_path):
    out, folder = tmp_path / "new" / "page.html", tmp_path / "figures"
    options = ["--out", out, "--figures", folder, "--format", "pdf", "--model", "control", "--metric", "cosine"]
    assert cli(filled, "report", *options).stdout == f"{out}\n"
    assert (folder / "effect-flips-flips-cosine.pdf").read_bytes().startswith(b"%PDF")
    page = out.read_text(encoding="utf-8")
    assert "data:image/svg+xml" in page
    assert awkward not in words(part(page, "section", "verdicts"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "contrl"], "No model in this store named 'contrl'"),
        (["--metric", "cityblock"], "actstore analyze --metric"),
        (["--out", "results.duckdb"], "an .html file"),
        (["--figures", "results.duckdb"], "is a file"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(filled, monkeypatch, options, message):
    monkeypatch.chdir(filled.store.path)
    before = contents(filled.store.path)
    result = cli(filled, "report", *options)
    assert result.exit_code == 1
    assert message in result.stderr
    assert contents(filled.store.path) == before


def test_a_store_without_results_says_what_to_run(lab, photos):
    lab.extract(tiny_net(), photos, **TINY)
    with pytest.raises(ActstoreError, match="no results to report"):
        lab.report()


def test_the_report_outlives_the_activations_and_the_images(lab, tmp_path):
    folder = write_contrast(tmp_path / "flips", 3)
    lab.extract(tiny_net(), folder, **TINY)
    lab.analyze()
    lab.remove("tiny")
    assert len(sources(lab.report().read_text(encoding="utf-8"))) == 1 + 8
    shutil.rmtree(folder)
    page = lab.report().read_text(encoding="utf-8")
    assert len(sources(page)) == 1
    for advice in ("no longer in the store", "--weights random:0", "analyze --metric cosine"):
        assert advice in page


def test_depths_apply_the_verdicts_rule_to_each_layer(filled):
    with filled.cursor() as cursor:
        verdicts = verdicts_with_depths(cursor, None, "euclidean")
        assert len(verdicts) == 4
        for row in verdicts.itertuples():
            query = """
                select layer, case when ci_high < $3 then 'no' when ci_low > $3 then 'yes' else 'undetermined' end
                from effects where model = $1 and stimuli = $2 and metric = 'euclidean' and layer != 'classifier.3'
                order by depth
            """
            assert row.depths == cursor.execute(query, [row.model, row.stimuli, row.brain / 10]).fetchall()
            assert row.depths[-1].state == row.verdict


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("---", "0/3"), ("-++-+", "3/5: 1 to 2, 4"), ("+-++-++-+++", "8/11: 2 to 3, 5 to 6, 8 to 10 and others")],
)
def test_depths_in_words(pattern, expected):
    assert in_words([Depth(str(n), "yes" if sign == "+" else "no") for n, sign in enumerate(pattern)]) == expected


def test_run_prints_its_own_verdicts_and_then_the_path(copy):
    result = cli(copy, "run", "--model", "control", "--stimuli", "flips", "--metric", "cosine")
    header, row, *_, likeness, path = result.stdout.splitlines()
    ((verdict, value, low, high, p, by_sign),) = copy.sql("""
        select verdict, value, ci_low, ci_high, p_corrected, by_sign from verdicts
        where (model, battery, metric) = ('control', 'own', 'cosine')
    """).fetchall()
    assert header.split()[:4] == ["property", "verdict", "measure", "value"]
    assert words(row).startswith(f"Flips {verdict} flips {value:+.3f} [{low:+.3f}, {high:+.3f}] {p:.1g} 0.25 {by_sign}")
    assert likeness.split()[:2] == ["control", f"{max(0, value / 0.25):.3f}"]
    assert path == str(copy.store.path / "report.html")


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("dots", [], "no row has the condition far"),
        ("faces", [], "not named after an effect"),
        ("flips", ["--metric", "cosin"], "No metric named"),
        ("flips", ["--quick"], "builtin:EFFECT:quick"),
        ("flips", ["--study", "sample"], "either --study or --stimuli"),
    ],
)
def test_run_finds_a_mistake_before_it_loads_the_model(lab, tmp_path, folder, options, message):
    result = cli(lab, "run", "--model", "no-such-model", "--stimuli", write_contrast(tmp_path / folder, 2), *options)
    assert result.exit_code == 1
    assert message in result.stderr
    assert not lab.store.path.exists()
