import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from ctsel.reports.page import page as render
from tests.commands import ctsel, ctsel_json, refusal, worklist, write_phantom

HOSTILE = "<img src=x onerror=document.title='run'>'\"&"


def column(page, name):
    return page.locator(f"#scans td.{name}").all_inner_texts()


def test_a_compress_page_shows_the_slices_and_keeps_names_as_text(workdir, visit):
    write_phantom(f"scans/{HOSTILE}.nii", 0, lesions="nodule")
    write_phantom("scans/gone.nii", 1)
    ctsel("compress", "scans", "--method", "focus", "-m", 4, "--format", "none")
    Path("scans/gone.nii").unlink()
    ctsel("report")
    page = visit("report-1.html")
    assert set(column(page, "id")) == {HOSTILE, "gone"}
    assert page.title() == "ctsel run 1: compress"
    assert page.locator(".kept figure").count() == 4
    assert page.get_by_role("button", name="negative").count() == 0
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
    assert column(page, "decision")[0] == "positive"
    page.get_by_role("button", name="probability").click()
    assert column(page, "probability") == sorted(column(page, "probability"))
    assert column(page, "decision")[0] == "negative"
    page.fill("#filter", "ill/00")
    assert len(column(page, "id")) == 5


def test_a_report_shows_what_the_worklist_names_without_the_detector(workdir, visit, monkeypatch):
    write_phantom("scans/ann.nii", 0, lesions="nodule", size=192)
    write_phantom("scans/bob.nii", 1, lesions="diffuse", size=192)
    rows = worklist(ctsel_json("triage", "scans"))
    shutil.rmtree("cache")
    monkeypatch.delattr("ctsel.detection.detector.detect")
    ctsel("report")
    page = visit("report-1.html")
    assert column(page, "patient") == [row["patient"] for row in rows]
    assert column(page, "finding") == [row["finding"] for row in rows]
    for body, row in zip(page.locator("#scans tbody").all(), rows, strict=True):
        first = body.locator("figcaption").first.inner_text()
        assert re.fullmatch(rf"{row['finding'].split(';')[0]} p\s=\s[01]\.\d\d", first)
    assert page.eval_on_selector_all("#scans img", "all => all.every(i => i.naturalWidth)")
    narrow = page.locator("#scans img").first.bounding_box()["width"]
    page.keyboard.press("z")
    assert page.locator("#scans img").first.bounding_box()["width"] > 1.5 * narrow


def test_a_released_runs_slices_get_their_pictures_and_no_possibly(workdir, visit):
    write_phantom("a.nii", 0)
    ctsel("compress", "a.nii", "--method", "ess", "-m", 2, "--format", "none")
    with closing(sqlite3.connect("ctsel.db")) as database, database:
        database.execute("update runs set method = 'focus'")
        database.execute("update slices set reason = 'possibly solid, about 5 mm'")
    ctsel("report")
    details = visit("report-1.html").locator("figcaption span").all_inner_texts()
    assert details == ["solid, about 5 mm, p\xa0<\xa00.5"] * 2


def test_two_thousand_scans_are_paged(workdir, trained, visit):
    summary = ctsel_json("runs", "show", 1, "--db", trained / "ctsel.db")
    entries = [{"id": f"scan {n}"} for n in range(2000)]
    Path("r.html").write_text(
        render(summary, summary | summary["record"], [], entries), encoding="utf-8"
    )
    page = visit("r.html")
    page.click("#next")
    assert column(page, "id") == [f"scan {n}" for n in range(25, 50)]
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
