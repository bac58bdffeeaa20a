"""The receiver against DCMTK, and the sender against a PACS that has a will of its own."""

import os
import socket
import subprocess
import threading
import zipfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pydicom
import pytest
from pydicom import uid

from ctsel.pacs import filing, receiver, sender
from ctsel.pacs.nodes import Door, Peer
from ctsel.pacs.outbox import Outbox
from ctsel.scans.discovery.search import find_scans
from tests.pacs import ECHOSCU, NAME, STORESCU, acknowledged, storescu, until
from tests.writers import chest, dicom_slices, save_dicom

pynetdicom = pytest.importorskip("pynetdicom")
pytestmark = pytest.mark.skipif(not STORESCU, reason="needs DCMTK")


@pytest.fixture
def door(workdir, monkeypatch):
    """The port of a receiver, and what it has said."""
    monkeypatch.setattr(pynetdicom._config, "UNRESTRICTED_STORAGE_SERVICE", False)  # to restore it
    Path("inbox/.own").mkdir(parents=True)
    store, said = filing.Filing(Path("inbox/received"), Path("inbox/.own")).store, []
    allowed = Door.of("127.0.0.1", 0, ["STORESCU", "ECHOSCU", "PYNETDICOM"])
    with receiver.receiving("CTSEL", allowed, store, said.append) as port:
        yield port, said


def received():
    return sorted(path for path in Path("inbox/received").rglob("*") if path.is_file())


def associate(port, *contexts):
    contexts = [pynetdicom.build_context(*one) for one in contexts or [(uid.CTImageStorage,)]]
    return pynetdicom.AE().associate("127.0.0.1", port, contexts, "CTSEL")


def test_it_answers_only_to_its_own_title_and_those_allowed(door):
    port, said = door

    def echo(*options):
        return subprocess.run([ECHOSCU, *options, "127.0.0.1", str(port)]).returncode

    assert echo("-aec", "CTSEL") == 0
    assert echo("-aec", "OTHER") != 0
    until(lambda: said)  # it says so after it has answered
    assert echo("-aec", "CTSEL", "-aet", "STRANGER") != 0
    until(lambda: len(said) == 2)
    assert "--ae-title" in said[0]
    assert "STRANGER at 127.0.0.1: its AE title is not among --allow" in said[1]


def test_repeats_are_one_file_and_reused_uids_replace_nothing(door):
    slices = dicom_slices(chest(6), PatientID="A", PatientName=NAME)
    save_dicom("a", slices)
    for name, tags in {"b": {"PatientID": "B"}, "c": {"PatientName": "Other^Person"}}.items():
        for one, image in zip(slices, chest(6, seed=ord(name)), strict=True):
            one.update(tags | {"PixelData": (image + 1024).tobytes()})
        save_dicom(name, slices)
    senders = [storescu(door[0], folder) for folder in "aabc"]
    assert [len(acknowledged(one)) for one in senders] == [6] * 4
    assert len(received()) == 18
    pixels = {scan.pixels().tobytes() for scan in find_scans("inbox")}
    assert pixels == {chest(6, seed=seed).tobytes() for seed in (0, ord("b"), ord("c"))}


@pytest.mark.filterwarnings("ignore")
def test_a_sender_chooses_no_path_and_no_name_is_logged(door):
    (one,) = dicom_slices(chest(1), PatientName=NAME, PatientID="../../id")
    one.StudyInstanceUID, one.SeriesInstanceUID = str(Path("escaped").absolute()), "../../.."
    one.SOPInstanceUID = f"../../../{NAME}"
    nobodys = pydicom.Dataset()
    nobodys.update({"SOPClassUID": one.SOPClassUID, "SOPInstanceUID": "1.2", "PatientName": NAME})
    nobodys.file_meta = one.file_meta
    association = associate(door[0])
    assert [association.send_c_store(d).Status for d in (one, nobodys)] == [0, 0xC000]
    association.release()
    (file,) = received()
    assert set("".join(file.with_suffix("").parts[2:])) <= set("0123456789abcdef")
    assert [path.name for path in Path().iterdir()] == ["inbox"]
    assert "Quillfeather" not in " ".join(door[1])


def test_success_comes_after_the_file_and_its_folders_are_synced(door, monkeypatch):
    synced, fsync = [], os.fsync

    def spy(descriptor):
        synced.append((os.fstat(descriptor).st_ino, len(received())))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", spy)
    assert acknowledged(storescu(door[0], save_dicom("a", dicom_slices(chest(1)))))
    (file,) = received()
    folders = [(folder.stat().st_ino, 1) for folder in file.parents[:4]]
    assert synced == [(file.stat().st_ino, 0), *folders]  # the content before it has a name


def test_compressed_slices_arrive_as_they_are(door, data):
    with zipfile.ZipFile(data / "dicom" / "transfer-syntaxes.zip") as archive:
        archive.extractall("sent")
    files = [path for path in Path("sent").rglob("*") if path.suffix == ".dcm"]
    sent = [pydicom.dcmread(path) for path in files]
    contexts = [(one.SOPClassUID, one.file_meta.TransferSyntaxUID) for one in sent]
    either = [uid.JPEGBaseline8Bit, uid.MPEG2MPML, uid.JPEGLSLossless, uid.ImplicitVRLittleEndian]
    association = associate(door[0], *contexts, (uid.EnhancedCTImageStorage, either))
    assert association.accepted_contexts[-1].transfer_syntax == [uid.JPEGLSLossless]
    assert {association.send_c_store(one).Status for one in sent} == {0}
    association.release()

    def pixels(paths):
        return {find_scans(path)[0].pixels().tobytes() for path in paths}

    assert pixels(received()) == pixels(files)
    assert len({pydicom.dcmread(path).file_meta.TransferSyntaxUID for path in received()}) > 10


def test_the_limits_on_size_and_connections(door, monkeypatch):
    port, said = door
    monkeypatch.setattr(receiver, "MAX_OBJECT_BYTES", 2**20)
    small = save_dicom("small", dicom_slices(chest(3, 512, 512)))  # together past the limit
    assert not acknowledged(storescu(port, save_dicom("large", dicom_slices(chest(1, 900, 900)))))
    assert "over 1 MiB" in said[0]
    assert len(acknowledged(storescu(port, small))) == len(received()) == 3
    # One that ended in between would free a place for the last.
    until(lambda: not any(isinstance(t, pynetdicom.Association) for t in threading.enumerate()))
    with ExitStack() as stack:
        for _ in range(receiver.MAX_CONNECTIONS + 1):
            last = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
        assert last.recv(1) == b""
    until(lambda: acknowledged(storescu(port, small)))


@contextmanager
def pacs(answer, classes):
    entity = pynetdicom.AE("PACS")
    for one in classes:
        entity.add_supported_context(one, uid.ImplicitVRLittleEndian)
    handlers = [(pynetdicom.evt.EVT_C_STORE, answer)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    yield Peer("PACS", *server.server_address)
    entity.shutdown()


def test_a_result_that_is_withdrawn_on_its_way_is_known_as_far_as_it_came(workdir):
    """Or the report that replaces it would not name it."""
    outbox, stored = Outbox(workdir), []
    outbox.put("old", save_dicom("new", dicom_slices(chest(3))))
    outbox.put("other", save_dicom("new", dicom_slices(chest(1))))
    os.utime(outbox.waiting / "old", (0, 0))
    withdrawing = threading.Thread(target=outbox.withdraw, args=[["old"]])

    def answer(event):
        if not stored:
            outbox.withdraw(["other"])  # which must not wait for this answer
            withdrawing.start()
            until(lambda: outbox._withdrawing)
        stored.append(event.dataset.SOPInstanceUID)
        return 0

    with pacs(answer, [uid.CTImageStorage]) as peer:
        files_of = lambda folder: sorted(folder.iterdir())  # noqa: E731
        with sender.Sender("CTSEL", peer, outbox, files_of, print).running():
            until(lambda: stored and not withdrawing.is_alive())
    known = [pydicom.dcmread(file).SOPInstanceUID for file in sorted(outbox.sent.glob("old/*"))]
    assert known == stored
    assert len(stored) == 1
    assert not outbox.results()


def test_an_object_that_is_refused_for_good_holds_up_no_other(workdir, monkeypatch):
    monkeypatch.setattr(sender, "FIRST_WAIT_S", 0.05)
    outbox, said, offered = Outbox(workdir), [], []
    for result, names in {"1": ["refused", "fatal", "a"], "2": ["unknown"], "3": ["b"]}.items():
        for n, name in enumerate(names):
            kind = uid.SegmentationStorage if name == "unknown" else uid.CTImageStorage
            save_dicom("new", dicom_slices(chest(1), PatientID=name, SOPClassUID=kind), f"{n}.dcm")
        outbox.put(result, Path("new"))

    def answer(event):
        offered.append(name := event.dataset.PatientID)
        if name == "fatal":
            event.assoc.abort()
        return {"refused": 0xA900, "a": 0xB000}.get(name, 0)

    with pacs(answer, [uid.CTImageStorage]) as peer:
        files_of = lambda folder: sorted(folder.iterdir())  # noqa: E731
        with sender.Sender("CTSEL", peer, outbox, files_of, said.append).running():
            until(
                lambda: offered.count("refused") > 2 and (outbox.sent / "1/2.dcm").exists(),
                lambda: (offered, said),
            )
    assert offered.count("a") == offered.count("b") == 1
    assert sorted(f"{f.parent.name}/{f.stem}" for f in outbox.waiting.glob("*/*")) == [
        *("1/0", "1/1", "2/0")
    ]
    assert len(said) == 3
    for reason in ("status 0xA900", "hung up", "takes no Segmentation Storage"):
        assert reason in " ".join(said)
