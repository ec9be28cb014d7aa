"""The explorer in headless Chromium."""

import csv
import os
import shutil

import pytest
from support import SIZE, write_noise

import actstore

playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright")
CHROMIUM = os.environ.get("ACTSTORE_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH or in ACTSTORE_CHROMIUM")
expect = playwright.expect
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a page. In the end no script has failed, no policy has been broken, and no other host has been asked."""
    page, faults, asked = browser.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))

    def opened(server, place=""):
        page.goto(f"{server.http.base_url}/{place}")
        return page

    yield opened
    page.close()
    assert not faults
    assert all(address.startswith(("http://127.0.0.1:", "data:")) for address in asked)


def settled(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    assert page.locator(".error:visible").all_inner_texts() == []


def downloaded(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button, exact=True).click()
    return download.value.path().read_text(encoding="utf-8")


def test_from_a_verdict_to_its_curve_and_its_stimuli(visit, server, filled, awkward):
    page = visit(server)
    values = dict(filled.sql("select metric, value from verdicts where model = 'tiny'").fetchall())
    cell = page.get_by_role("row", name="Flips").get_by_role("button").last
    expect(cell).to_contain_text(f"{abs(values['euclidean']):.2f}")
    cell.click()
    expect(page.get_by_role("button", name="org/tiny:2")).to_have_attribute("aria-pressed", "false")
    settled(page)
    assert "org/tiny:2" not in downloaded(page, "SVG")

    page.get_by_role("button", name="org/tiny:2").click()
    page.get_by_label("Metric").select_option("cosine")
    expect(cell).to_contain_text(f"{abs(values['cosine']):.2f}")
    page.reload()  # the address holds the view
    expect(page.get_by_label("Metric")).to_have_value("cosine")
    settled(page)
    assert "org/tiny:2" in downloaded(page, "SVG")

    ranked = filled.sql(
        "select item from effect_items join models using (model) "
        "where model = 'tiny' and metric = 'cosine' and layer = output order by value desc"
    ).fetchall()
    names = page.locator("article h3").evaluate_all("titles => titles.map((title) => title.firstChild.data)")
    assert names == [item for (item,) in ranked]
    assert sorted(names) == sorted(awkward)
    assert page.locator("article img").evaluate_all("all => all.map((image) => image.naturalWidth)") == [SIZE] * 12
    assert page.title() == "actstore"


def test_stepping_through_the_matrices(visit, server, filled):
    page = visit(server, "#matrices?model=tiny&stimuli=a/b:c&first=16")
    page.get_by_role("button", name="features.3").click()
    page.keyboard.press("ArrowDown")
    expect(page.get_by_alt_text("a/b:c features.4 euclidean")).to_be_visible()
    _, *rows = csv.reader(downloaded(page, "CSV").splitlines())
    expected = filled.distances("tiny", "a/b:c", "features.4")[0, :16]
    assert [float(cell) for cell in rows[0][1:]] == pytest.approx(expected.to_numpy().tolist())


def test_the_console(visit, server, awkward):
    page = visit(server, "#sql")
    examples = page.locator(".examples button")
    expect(examples).to_have_count(7)
    for example in examples.all():
        example.click()
        settled(page)
    page.locator("summary", has_text="effect_items").click()
    expect(page.get_by_text("The item's own value")).to_be_visible()

    def run(statement):
        page.get_by_label("SQL").fill(statement)
        page.keyboard.press("Control+Enter")

    run("select distinct item, 9007199254740993 as large from effect_items order by item")
    expect(page.locator(".result td")).to_have_text(
        [cell for item in sorted(awkward) for cell in (item, str(2**53 + 1))]
    )
    assert "'=1+1" in downloaded(page, "Download CSV")
    run("from range(100000)")
    expect(page.get_by_role("status")).to_contain_text("The first 500 rows")
    assert downloaded(page, "Download CSV").split()[-1] == "99999"
    run('select "<b>nothing</b>" from models')
    expect(page.get_by_role("alert")).to_contain_text('"<b>nothing</b>" not found')


def test_the_reference_lists_every_route(visit, server):
    paths = server.http.get("/openapi.json").json()["paths"]
    routes = [f"{method.upper()} {path}" for path, methods in paths.items() for method in methods]
    expect(visit(server, "docs").locator("h3")).to_have_text(routes)


def test_signing_in_to_an_empty_store_and_then_seeing_a_study(visit, serving, tmp_path):
    lab, token = actstore.open(tmp_path / "store"), "a-token-for-this-test"
    lab.store.create()
    with serving(lab, ACTSTORE_TOKEN=token) as server:
        page = visit(server, "#finetune")
        page.get_by_label("Token").fill("not-the-token")
        page.keyboard.press("Enter")
        expect(page.get_by_text("That is not the token")).to_be_visible()
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text("No network has been fine-tuned")).to_be_visible()
        for tab, advice in [("Effects", "No effects have been analysed"), ("Matrices", "Nothing has been extracted")]:
            page.get_by_role("link", name=tab).click()
            expect(page.get_by_text(advice)).to_be_visible()
        assert page.context.cookies() == []

        for start, label in enumerate(("cats", "dogs")):
            write_noise(tmp_path / "pets" / label, 5, start=5 * start)
        study = lab.finetune("resnet18", tmp_path / "pets", pretrained=False, seeds=1, epochs=1, size=64)
        page.get_by_role("link", name="Fine-tuning").click()
        page.reload()
        expect(page.locator(".studies button")).to_contain_text(f"{study['validation_accuracy']:.1f}%")
        expect(page.locator(".picture figcaption")).to_have_text(["cats", "dogs"])
        settled(page)
        assert "Validation answers" in downloaded(page, "SVG")
