"""Files that are copied into the inbox, and the worklist."""

import copy
import csv
import io
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from pydicom.uid import generate_uid

from ctsel.running.cohort import Cohort
from ctsel.running.session import Session
from ctsel.synthetic.phantom import phantom
from ctsel.workflows.watch import bundles
from ctsel.workflows.watch.arrivals import Arrivals, group_of
from ctsel.workflows.watch.inbox import Inbox
from ctsel.workflows.watch.ledger import SMALL_KINDS, Ledger
from ctsel.workflows.watch.stopping import deferred_interrupt
from ctsel.workflows.watch.worklist import Worklist
from tests.commands import ctsel, ctsel_json, refusal, sql, worklist, write_phantom
from tests.pacs import read_worklist, series
from tests.writers import chest, dicom_slices, save_dicom, write_stack

RANKS = "select name from decisions join scans on scans.id = scan_id where run_id = 1 order by rank"
SIGTERM_WITHIN_A_QUERY = """
import os, signal, sqlalchemy

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "do_execute")
def signal_once(cursor, statement, *_):
    if os.path.exists("now") and statement.startswith("INSERT INTO scans"):
        os.remove("now")
        signal.raise_signal(signal.SIGTERM)
"""


def verdicts(rows):
    return sorted(
        (row["path"], row["decision"], row["probability"], row["finding"]) for row in rows
    )


def of(patient):
    return [row for row in read_worklist() if row["patient"] == patient]


def save_as_excel_would(rows):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), delimiter=";")
    writer.writeheader()
    writer.writerows(rows)
    Path("worklist-1.csv").write_bytes(content := text.getvalue().encode("cp1252"))
    return content


def test_every_format_gets_triages_own_decision_and_a_restart_repeats_nothing(watching):
    write_phantom("inbox/before.nii.gz", 1)
    watcher = watching()
    watcher.worklist(1)
    assert "Another ctsel is watching" in refusal("watch", "inbox", "--db", "b.db", "--workers", 0)

    first = series("A", 2, SeriesNumber=2)
    save_dicom("stage/a/ct", first[:20])
    save_dicom("stage/a/ct-rest", first[20:])
    study = {"StudyInstanceUID": first[0].StudyInstanceUID}
    save_dicom("stage/a/thin", series("A", 3, SeriesNumber=3, **study))
    scout = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    save_dicom("stage/a/scout", series("A", ImageType=scout, **study)[:1])
    write_stack("stage/pictures", phantom(4, size=96).scan.pixels())
    shutil.make_archive("stage/b", "zip", save_dicom("zipped", series("B", 5, "diffuse")))
    write_phantom("whole.nii", 6, lesions="diffuse")
    Path("stage/half.nii").write_bytes((whole := Path("whole.nii").read_bytes())[:50_000])
    for entry in Path("stage").iterdir():
        entry.rename(Path("inbox", entry.name))
    (half,) = [row for row in watcher.worklist(6) if "half" in row["scan"]]
    assert (half["decision"], half["probability"]) == ("review", "")
    with Path("inbox/half.nii").open("ab") as file:  # which changes no folder's date
        file.write(whole[50_000:])
    watcher.says("half.nii: positive")
    rows = read_worklist()
    assert [(row["scan"],) for row in rows] == sql(RANKS)
    assert sql("select rank from decisions order by rank") == [(n,) for n in range(1, 7)]
    watcher.stop(signal.SIGINT)

    triaged = worklist(ctsel_json("triage", "inbox", "--series", "all", "--db", "other.db"))
    assert verdicts(rows) == verdicts(triaged)
    assert [row["probability"] for row in rows] == [row["probability"] for row in triaged]

    timings = sql("select * from timings where scan_id is not null")
    write_phantom("inbox/meanwhile.nii", 7)
    Path("inbox/before.nii.gz").unlink()
    watcher = watching()
    watcher.worklist(7)  # a result outlasts its scan
    watcher.stop()
    assert sql("select * from timings where scan_id is not null")[: len(timings)] == timings
    assert sql("select command, status from runs") == [("watch", "finished")]
    assert "Continuing run 1." in watcher.log
    assert "half.nii" not in watcher.log
    ctsel("report")
    assert rows[0]["ticket"] in Path("report-1.html").read_text()


def test_a_grown_series_replaces_its_result_and_no_answer_is_lost(watching):
    growing = series("G", 2)
    save_dicom("inbox/g", growing[:25])
    for seed in (3, 4):
        save_dicom(f"inbox/p{seed}", series(f"P{seed}", seed))
    watcher = watching()
    opened = watcher.worklist(3)
    assert of("G")[0]["decision"] != "negative"

    with watcher.frozen():
        save_dicom("inbox/g", growing[25:], "more{:04}.dcm")
        save_dicom("inbox/p5", series("P5", 5))
    watcher.worklist(4)
    sizes = "select n_slices from decisions join scans on id = scan_id where name like 'G/%'"
    watcher.until(lambda: sql(sizes) == [(len(growing),)])
    watcher.until(lambda: of("G")[0]["ticket"] not in {row["ticket"] for row in opened})

    answers = {"G": "negative", "P3": "Positive", "P4": "ask Dr Müller"}
    with watcher.frozen():
        saved = save_as_excel_would([row | {"read": answers[row["patient"]]} for row in opened])
    watcher.says("Not recorded", times=2)
    watcher.until(lambda: Path("worklist-1.csv").read_bytes() != saved)
    assert {row["patient"]: row["read"] for row in read_worklist()} == {
        **dict.fromkeys(["G", "P4", "P5"], ""),  # G's reader saw only half of it
        "P3": "positive",
    }
    assert Path("worklist-1-saved.csv").read_bytes() == saved
    assert "its scan has changed" in watcher.log

    rewritten = "select seconds from timings join scans on id = scan_id where name like 'P3%'"
    before = sql(rewritten)
    os.utime("inbox/p3/0003.dcm")
    watcher.until(lambda: sql(rewritten) != before)
    watcher.stop(signal.SIGKILL)
    save_as_excel_would([of("P5")[0] | {"read": "negative"}])  # while nobody watches
    watcher = watching()
    watcher.says("Watching")
    assert (of("P3")[0]["read"], of("P5")[0]["read"]) == ("positive", "negative")
    assert ctsel_json("triage", "--reads", "worklist-1.csv")["scans"]
    watcher.stop()


def test_a_signal_within_a_query_stops_it_cleanly_after_the_round(watching):
    watcher = watching(prelude=SIGTERM_WITHIN_A_QUERY)
    write_phantom("a.nii", 1)
    watcher.says("Watching")
    Path("now").touch()
    Path("a.nii").rename("inbox/a.nii")
    watcher.ends(0)
    assert sql("select status from runs") == [("finished",)]
    assert len(read_worklist()) == 1


def test_a_second_signal_does_not_wait_for_the_round():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), deferred_interrupt() as stopping:
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, before)
    assert stopping.is_set()


@pytest.fixture
def inbox(tmp_path, monkeypatch):
    monkeypatch.setattr("ctsel.workflows.watch.inbox.FOLDERS_S", 60)  # all of them, at each poll
    (root := tmp_path / "inbox").mkdir()
    ledger = Ledger(tmp_path / "ledger", root, root / "received")
    yield Inbox(ledger, 0, [root / "ctsel.db"])
    ledger.close()


@pytest.mark.parametrize("cut", [0, 11, 14])
def test_a_save_that_pauses_is_waited_for(inbox, tmp_path, monkeypatch, cut):
    whole, path = b"scan,read\r\na,negative\r\n", tmp_path / "worklist.csv"
    with path.open("wb", buffering=0) as file:
        file.write(whole[:cut])
        parts = iter([b"", b"", whole[cut:]])
        monkeypatch.setattr(time, "sleep", lambda _: file.write(next(parts)))
        Worklist(None, path, None, None, None, inbox.ledger).publish()
    assert path.read_bytes() == whole


def owed_files(inbox):
    """Of each bundle, once all is quiet."""
    while inbox.poll() == 0 or inbox.arrivals.by_key:
        pass
    bundles = inbox.ledger.owed()
    files = [{str(p.relative_to(inbox.root)) for p in inbox.ledger.files(b)} for b in bundles]
    inbox.ledger.finish(bundles)
    return files


@pytest.mark.parametrize("layout", ["{0}/ct/{1}.dcm", "all/2026/{0}/{1}.dcm", "{0}-{1}.dcm"])
def test_an_arrival_concerns_its_own_study_however_many_there_are(inbox, layout):
    def add(patient, part=slice(2), **tags):
        slices = dicom_slices(chest(4, 8, 8), PatientID=patient, **tags)[part]
        paths = [layout.format(patient, one.InstanceNumber) for one in slices]
        for one, path in zip(slices, paths, strict=True):
            save_dicom((inbox.root / path).parent, [one], Path(path).name)
        return set(paths)

    for n in range(SMALL_KINDS + 1):
        add(f"p{n}")
    owed_files(inbox)
    first = add("new", StudyInstanceUID=(study := generate_uid()))
    assert owed_files(inbox) == [first]
    second = add("new", slice(2, 4), StudyInstanceUID=study)
    assert owed_files(inbox) == [first | second]
    assert owed_files(inbox) == []


def test_a_bundle_names_each_volume_and_no_result_is_a_patient(tmp_path, monkeypatch):
    def found_in(folder):
        files = dict.fromkeys(folder.iterdir(), "")
        return bundles.scans_in(Session(worker_count=0), Cohort([str(tmp_path)]), files)

    axial = dicom_slices(chest(24), PatientID="A")
    coronal = copy.deepcopy(axial)
    for n, one in enumerate(coronal):
        one.SOPInstanceUID, one.ImagePositionPatient = generate_uid(), [0, 2.5 * n, 0]
        one.ImageOrientationPatient = [1, 0, 0, 0, 0, -1]
    assert len({scan.id for scan in found_in(save_dicom(tmp_path / "a", axial + coronal))}) == 2

    for maker, refused in (("ctsel", 0), ("another", 1)):
        report = dicom_slices(chest(1), PatientID="B", Modality="SR", Manufacturer=maker)
        assert len(found_in(save_dicom(tmp_path / maker, report)).failed) == refused

    monkeypatch.setattr(bundles, "scans_of", lambda *_: 1 / 0)
    (problem,) = found_in(tmp_path / "a").failed
    assert (problem.path, "ZeroDivisionError" in problem.reason) == (tmp_path / "a", True)


def test_what_is_no_arrival(inbox):
    for name in (".x.nii.AbC123", "ctsel.db", "watch.log", ".hidden/a.nii", "out/a.nii"):
        (inbox.root / name).parent.mkdir(exist_ok=True)
        (inbox.root / name).touch()
    (inbox.root / "out/.ctsel-output").touch()
    (inbox.root / "loop").symlink_to(inbox.root)
    os.mkfifo(inbox.root / "pipe")
    (inbox.root / (odd := os.fsdecode(b"caf\xe9.nii"))).touch()
    assert owed_files(inbox) == [{odd}]


def test_each_series_of_a_folder_has_its_own_quiet_time(tmp_path):
    arrivals, scattered = Arrivals(10), dicom_slices(chest(3, 8, 8), PatientID="C")
    for one in scattered:
        one.SeriesInstanceUID = generate_uid()
    for patient, times in {"A": (1, 2, 3), "B": (1, 2, 8), "C": (4, 5, 6)}.items():
        slices = scattered if patient == "C" else dicom_slices(chest(3, 8, 8), PatientID=patient)
        for one, at_s in zip(slices, times, strict=True):
            path = save_dicom(tmp_path, [one], name := f"{patient}{at_s}") / name
            arrivals.note(path, "stamp", group_of(path), at_s)
    due = [(at_s, min(one.files).name[0]) for at_s, one in arrivals.due_times()]
    assert due == [(13, "A"), (16, "C"), (16, "C"), (16, "C"), (18, "B")]


def test_a_file_that_still_grows_is_not_quiet(inbox):
    inbox.arrivals.quiet_s = 0.05
    with (inbox.root / "big.nii").open("wb", buffering=0) as file:
        for _ in range(4):
            file.write(b"more")
            inbox.poll()
            assert not inbox.ledger.owed()
            time.sleep(0.06)
    assert owed_files(inbox) == [{"big.nii"}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "is no folder"),
        (["--listen", 0, "--bind", "0.0.0.0"], "--allow"),
        (["--listen", 0, "--bind", ""], "IP address"),
        (["--allow", "PACS"], "--listen"),
        (["--listen", 0, "--allow", " "], "no AE title"),
        (["--listen", 0, "--ae-title", "A" * 17], "no AE title"),
        (["--send", "127.0.0.1:4242"], "AE_TITLE@HOST:PORT"),
        (["--send", "PACS@127.0.0.1:70000"], "AE_TITLE@HOST:PORT"),
        (["--quiet-for", "inf"], "number of seconds"),
    ],
)
def test_a_wrong_request_makes_nothing(workdir, options, message):
    assert message in refusal("watch", "inbox", "--workers", 0, *options)
    assert not list(workdir.iterdir())


def test_the_missing_extra_is_named(workdir, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynetdicom", None)
    assert 'pip install ".[pacs]"' in refusal("watch", "inbox", "--listen", 0, "--workers", 0)
