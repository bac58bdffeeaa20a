"""The whole way, between a real Orthanc and DCMTK's storescu, with all that can go wrong on it."""

import glob
import signal
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pydicom
import pytest

from ctsel.errors import is_expected
from tests.commands import sql
from tests.pacs import NAME, STORESCU, acknowledged, read_worklist, series, storescu, until
from tests.writers import save_dicom

pytest.importorskip("pynetdicom")
pytestmark = pytest.mark.skipif(not STORESCU, reason="needs DCMTK")

OUTBOX = Path("inbox/.ctsel-watch/outbox")
HOLD_THE_SECOND = """
function ReceivedInstanceFilter()
  count = (count or 0) + 1
  if count == 2 then
    io.open("held", "w"):close()
    while os.rename("held", "held") do end
  end
  return true
end
"""
NEVER_DECIDE = """
import signal
from ctsel.workflows.watch.worklist import Worklist
Worklist.update = lambda *_: signal.pause()
"""
WHILE_RECEIVING = 3600  # a quiet time that no pause in a transfer outlasts


def instances(files):
    """Reading the pixels shows that each file is whole."""
    read = map(pydicom.dcmread, files)
    return sorted((one.SOPInstanceUID, one.pixel_array.tobytes()) for one in read)


def received():
    return list(Path("inbox/received").glob("*/*/*"))


def kinds(orthanc):
    return Counter((one.PatientID, one.Modality) for one in orthanc.results().values())


def once(*patients):
    return {(patient, kind): 1 for patient in patients for kind in ("SEG", "SR", "KO")}


def test_a_real_series_comes_back_into_its_study(watching, orthanc, real_dicom):
    options = "--listen", 0, "--send", orthanc.address
    watcher = watching(*options, quiet=WHILE_RECEIVING)
    orthanc.start()
    for file in (real_dicom / "LIDC-IDRI-0001").rglob("*.dcm"):
        study = orthanc.ask("/instances", file.read_bytes())["ParentStudy"]
    orthanc.send([study], watcher.port)
    watcher.stop()
    watcher = watching(*options)
    watcher.until(lambda: kinds(orthanc) == once("LIDC-IDRI-0001"))
    assert orthanc.ask("/studies") == [study]
    (row,) = read_worklist()
    assert (row["patient"], row["decision"]) == ("LIDC-IDRI-0001", "positive")

    orthanc.send(list(orthanc.results()), watcher.port)  # as a routing rule would
    watcher.until(lambda: len(sql("select * from skipped where reason like '%own output%'")) == 3)
    watcher.stop()
    assert read_worklist() == [row]
    assert (kinds(orthanc), orthanc.repeats) == (once("LIDC-IDRI-0001"), 0)


def test_kills_and_a_pacs_that_is_down_lose_nothing_and_repeat_nothing(watching, orthanc):
    options = "--listen", 0, "--send", orthanc.address
    for seed, patient in enumerate("ABC"):
        slices = series(patient, seed + 2, n_slices=48)
        save_dicom(f"sent/{patient}", slices)

    watcher = watching(*options, quiet=WHILE_RECEIVING)
    # Their output is not read yet, so a small pipe holds them up well before their last slice.
    senders = [storescu(watcher.port, f"sent/{patient}", pipesize=4096) for patient in "ABC"]
    watcher.until(lambda: len(received()) > 12)
    watcher.stop(signal.SIGKILL)  # while receiving
    safe = [file for one in senders for file in acknowledged(one)]
    assert 0 < len(safe) < 3 * 48
    assert set(instances(safe)) <= set(instances(received()))

    watcher = watching(*options, quiet=WHILE_RECEIVING)
    senders = [storescu(watcher.port, f"sent/{patient}") for patient in "ABC"]
    assert sum(len(acknowledged(one)) for one in senders) == 3 * 48
    watcher.stop(signal.SIGKILL)

    watcher = watching(*options, quiet=0, prelude=NEVER_DECIDE)
    watcher.until(lambda: sql("select * from results"))
    watcher.stop(signal.SIGKILL)  # while screening
    assert len(sql("select * from decisions")) < 3

    watcher = watching(*options)
    watcher.until(lambda: len(list(OUTBOX.iterdir())) == 3)
    watcher.says("Cannot send to ORTHANC")
    orthanc.start(HOLD_THE_SECOND)
    watcher.until(Path("held").exists)
    watcher.stop(signal.SIGKILL)  # while sending
    Path("held").unlink()
    until(lambda: len(orthanc.ask("/instances")) == 2)
    assert len(list(OUTBOX.glob("*/*.dcm"))) == 8

    watcher = watching(*options)
    # Path.glob fails on a folder that is removed while it looks.
    watcher.until(lambda: not glob.glob(f"{OUTBOX}/*/*.dcm"))  # noqa: PTH207
    watcher.says("Watching")
    watcher.stop()
    assert kinds(orthanc) == once(*"ABC")
    assert orthanc.repeats == 1  # the one whose answer the kill cut off
    assert instances(received()) == instances(Path("sent").glob("*/*"))
    assert sorted(row["patient"] for row in read_worklist()) == list("ABC")
    assert sql("select count(*), count(distinct run_id) from predictions") == [(3, 1)]
    assert not list(Path().glob("worklist-*-saved*"))
    assert NAME[:8].encode() not in Path("ctsel.db").read_bytes()


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_grown_series_report_names_the_one_that_it_replaces(watching, orthanc):
    options = "--listen", 0, "--send", orthanc.address
    watcher = watching(*options, quiet=WHILE_RECEIVING)
    slices = series("G", 2, n_slices=48)
    for one in slices:  # pydicom and pynetdicom would quote this
        one.SOPInstanceUID = f"{NAME}.{one.InstanceNumber}"

    def grow(part):
        files = acknowledged(storescu(watcher.port, save_dicom(f"to{part.stop}", slices[part])))
        assert len(files) == len(slices[part])

    def reports():
        return [one for one in orthanc.results().values() if one.Modality == "SR"]

    grow(slice(0, 46))
    watcher.stop()
    watcher = watching(*options)  # from here on by one slice, which no pause can split
    (outdated,) = watcher.until(lambda: list(OUTBOX.iterdir()))
    grow(slice(46, 47))
    watcher.until(lambda: not outdated.exists() and list(OUTBOX.iterdir()))
    orthanc.start()
    (first,) = watcher.until(reports)  # the one that had not been sent never is
    assert "PredecessorDocumentsSequence" not in first
    watcher.until(lambda: not list(OUTBOX.iterdir()))
    grow(slice(47, 48))
    watcher.until(lambda: len(reports()) == 2)
    (second,) = [one for one in reports() if one.SOPInstanceUID != first.SOPInstanceUID]
    (named,) = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert named.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID
    assert len(read_worklist()) == 1
    watcher.until(lambda: not list(OUTBOX.iterdir()))
    watcher.stop()

    orthanc.stop()  # so that whatever is queued stays
    save_dicom("inbox/later", series("H", 3))
    watcher = watching("--send", orthanc.address, "--db", "new.db", "--out", "new.csv")
    watcher.says("G/1-")
    watcher.says("H/1-")
    watcher.stop()  # which ends the round, and so has queued what it would
    queued = {pydicom.dcmread(file).PatientID for file in OUTBOX.glob("*/report.dcm")}
    assert "H" in queued
    assert "G" not in queued


@pytest.fixture
def small_disk(workdir):
    (disk := workdir / "inbox").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "ctsel-test", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("may not mount a file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, leave=0):
    with suppress(OSError), (disk / ".filler").open("ab", buffering=0) as file:
        while file.write(bytes(4096)):
            pass
    with (disk / ".filler").open("ab") as file:
        file.truncate(max(0, file.tell() - leave))


def test_a_full_disk_refuses_pauses_and_recovers(small_disk, watching, orthanc):
    places = "--db", "inbox/ctsel.db", "--cache", "inbox/cache"
    watcher = watching("--listen", 0, "--send", orthanc.address, *places)
    orthanc.start()
    sent, port = save_dicom("sent", series("F", 2, n_slices=48)), watcher.port
    fill(small_disk, leave=200_000)
    safe = acknowledged(storescu(port, sent, options=["--no-halt"]))
    fill(small_disk)
    assert 0 < len(safe) < 48
    assert instances(received()) == instances(safe)
    watcher.says("No space left on device")
    watcher.says("Paused")

    (small_disk / ".filler").unlink()
    assert len(acknowledged(storescu(port, sent))) == 48
    watcher.until(lambda: kinds(orthanc).keys() == once("F").keys())
    sizes = "select n_slices from decisions join scans on id = scan_id"
    watcher.until(lambda: sql(sizes, "inbox/ctsel.db") == [(48,)])
    assert len(read_worklist()) == 1
    watcher.stop()


def test_a_disk_that_fills_within_an_export_is_no_fault_of_the_scan(small_disk):
    fill(small_disk, leave=4096)
    with pytest.raises(OSError) as raised, (small_disk / "a.dcm").open("wb", buffering=0) as file:
        for _ in range(2):
            series("F")[0].save_as(file)
    assert is_expected(raised.value)
