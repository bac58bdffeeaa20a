import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from ctsel.reports.page import page as render
from tests.commands import ctsel, ctsel_json, refusal, write_phantom

HOSTILE = "<img src=x onerror=document.title='run'>'\"&"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url),
    )
    yield lambda path: page.goto(Path(path).absolute().as_uri()) and page
    page.close()
    assert trouble == []


def column(page, number):
    return page.locator(f"#scans td:nth-child({number})").all_inner_texts()


def test_a_compress_page_shows_the_slices_and_keeps_names_as_text(workdir, visit):
    write_phantom(f"scans/{HOSTILE}.nii", 0, lesions="nodule")
    write_phantom("scans/gone.nii", 1)
    ctsel("compress", "scans", "--method", "focus", "-m", 4, "--format", "none")
    Path("scans/gone.nii").unlink()
    ctsel("report")
    page = visit("report-1.html")
    assert set(column(page, 1)) == {HOSTILE, "gone"}
    assert page.title() == "ctsel run 1: compress"
    assert page.locator("figure").count() == 1 + 4
    assert "moved or changed" in page.inner_text("#scans")
    assert "is no report" in refusal("report", "--out", "ctsel.db")


def test_a_triage_page_has_its_plots_and_a_worklist_that_sorts(workdir, trained, visit):
    shutil.copy(trained / "ctsel.db", "ctsel.db")
    ctsel("triage")
    ctsel("report", "--out", "r.html")
    page = visit("r.html")
    titles = page.eval_on_selector_all(
        "img.plot", "all => all.filter(i => i.naturalWidth).map(i => i.alt)"
    )
    assert [title.split()[0] for title in titles] == ["Learning", "As", "ROC", "Calibration"]
    assert column(page, 4)[0] == "positive"
    page.get_by_role("button", name="probability").click()
    assert column(page, 5) == sorted(column(page, 5))
    assert column(page, 4)[0] == "negative"
    page.fill("#filter", "ill/00")
    assert len(column(page, 2)) == 5


def test_two_thousand_scans_are_paged(workdir, trained, visit):
    summary = ctsel_json("runs", "show", 1, "--db", trained / "ctsel.db")
    summary["scans"] = [summary["scans"][n % 48] | {"id": f"scan {n}"} for n in range(2000)]
    Path("r.html").write_text(
        render(summary, summary | summary["record"], [], {}), encoding="utf-8"
    )
    page = visit("r.html")
    page.click("#next")
    assert column(page, 1) == [f"scan {n}" for n in range(25, 50)]
    assert "shortcut" in page.inner_text("body")


def test_a_benchmark_page_has_its_tables_and_plot(workdir, visit):
    write_phantom("a.nii", 0)
    Path("l.csv").write_text("scan,kind,first_slice,last_slice\na,<b>odd</b>,14,26\n")
    ctsel(
        "benchmark", "lesions", "a.nii", "--lesions", "l.csv", "--method", "ess", "--method", "si"
    )
    ctsel("report")
    page = visit("report-1.html")
    assert "<b>odd</b> (1)" in page.inner_text("body")
    assert page.locator("img.plot").count() == 1
