"""A reader's marks, from the page to the database."""

import csv
import shutil
from pathlib import Path

import pytest

from tests.commands import ctsel, ctsel_json, sql, write_phantom

NAMES = ["=1+1", '@a,"b";"c', "# 3", "'x'", "007", "7", "肺 -é", "two\nlines,a,b,c"]


@pytest.fixture
def page(workdir, trained, visit):
    """The report of run 2, a triage of 48 scans."""
    shutil.copy(trained / "ctsel.db", "ctsel.db")
    ctsel("triage")
    ctsel("report")
    return visit("report-2.html")


def ids(page):
    return page.locator("#scans td.id").all_text_contents()


def button(page, number, name):
    return page.locator("#scans tbody").nth(number).get_by_role("button", name=name)


def pressed(page):
    """The reads on this page, by scan."""
    script = """all => all.map(b => [b.closest("tr").querySelector(".id").textContent, b.value])"""
    return dict(page.eval_on_selector_all("[aria-pressed=true]", script))


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page, act):
    with page.expect_download() as download:
        act()
    download.value.save_as(path := Path(download.value.suggested_filename))
    return path


def recorded(path):
    run = ctsel_json("triage", "--reads", path)["run"]
    query = f"select name, answer from reads join scans on id = scan_id where run_id = {run}"
    return dict(sql(query))


def warns(page):
    return not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def test_marks_by_mouse_and_keyboard_reach_their_scans(page, visit):
    first = ids(page)
    button(page, 0, "negative").click()
    button(page, 3, "negative").click()
    button(page, 3, "clear").click()
    press(page, "jpjnjpc")
    wanted = {first[0]: "negative", first[4]: "positive", first[5]: "negative"}
    assert pressed(page) == wanted
    button(page, 24, "positive").click()
    press(page, "jn")  # on to the second page
    wanted |= {first[24]: "positive", ids(page)[0]: "negative"}
    assert ids(page)[0] not in first

    page.get_by_role("button", name="read", exact=True).click()
    assert pressed(page) == wanted
    page.locator("#filter").press_sequentially("normal/04")  # its n marks nothing
    press(page, ["Enter", "Control+n", "j", "P"])
    wanted[ids(page)[1]] = "positive"
    assert recorded(saved(page, lambda: press(page, "s"))) == wanted

    ctsel("report")
    page = visit("report-3.html")
    page.get_by_role("button", name="read", exact=True).click()
    assert pressed(page) == wanted
    assert page.inner_text("#status") == "6 of 48 read."
    button(page, 0, "positive").click()
    button(page, 1, "positive").click()
    button(page, 1, "clear").click()  # its recorded read stands
    wanted[ids(page)[0]] = "positive"
    assert pressed(page) == wanted
    assert recorded(saved(page, lambda: page.click("#save"))) == wanted


def test_unsaved_marks_are_not_lost_silently(page):
    assert not warns(page)
    button(page, 1, "positive").click()
    assert page.inner_text("#status") == "1 of 48 read. 1 mark not saved."
    dialogs = []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.type), dialog.accept()))
    page.reload()
    assert dialogs == ["beforeunload"]
    assert pressed(page) == {ids(page)[1]: "positive"}
    saved(page, lambda: page.click("#save"))
    assert not warns(page)
    button(page, 1, "clear").click()  # the file still has it
    assert warns(page)


def test_a_key_never_marks_a_scan_that_is_out_of_sight(page):
    page.locator("#scans tbody").nth(12).scroll_into_view_if_needed()
    press(page, "p")
    assert pressed(page) == {}
    press(page, "p")
    assert pressed(page) == {ids(page)[0]: "positive"}


def test_names_stay_text_and_a_scan_that_failed_can_be_read_too(workdir, visit):
    for seed, name in enumerate(NAMES):
        write_phantom(f"scans/{name}.nii", seed, n_slices=20, size=64)
    Path("scans/cut.nii").write_bytes(Path("scans/7.nii").read_bytes()[:2000])
    ctsel("triage", "scans", code=1)
    ctsel("report")
    page = visit("report-1.html")
    wanted = {name: ("negative", "positive")[n % 2] for n, name in enumerate(ids(page))}
    assert len(wanted) == len(NAMES) + 1
    for number, read in enumerate(wanted.values()):
        button(page, number, read).click()
    path = saved(page, lambda: page.click("#save"))
    with path.open(encoding="utf-8-sig", newline="") as file:
        names = {row["scan"] for row in csv.DictReader(file)}
    assert {"'=1+1", '\'@a,"b";"c', "肺 -é"} < names
    ctsel("triage", "--reads", path, code=1)
    assert dict(sql("select name, answer from reads join scans on id = scan_id")) == wanted
