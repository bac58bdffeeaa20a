"""Real DICOM peers on loopback, and a watcher in a process of its own."""

import csv
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import psutil
import pydicom

from ctsel.synthetic.phantom import phantom
from tests.commands import COMMAND, command_after
from tests.writers import dicom_slices

ORTHANC = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
COMPILER = shutil.which("cc")
# pynetdicom puts programs of the same names beside Python.
STORESCU, ECHOSCU = (shutil.which(name, path="/usr/bin") for name in ("storescu", "echoscu"))
PATIENCE_S = 90
NAME = "Quillfeather^Odalys"


def until(condition, explain=lambda: ""):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.02)
    return value


def reservation():
    """It refuses connections, and keeps its port from all but a server that asks for that one."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def series(patient, seed=0, lesions="nodule", n_slices=None, **tags):
    scan = phantom(seed, lesions=lesions, size=96, n_slices=n_slices).scan
    tags = {"PatientID": patient, "PatientName": NAME} | tags
    return dicom_slices(scan.pixels(), spacing_mm=scan.spacing_mm, **tags)


def storescu(port, *paths, options=(), called="CTSEL", **popen):
    """A process whose output tells what was acknowledged."""
    words = [STORESCU, "-v", "+sd", "+r", "-aec", called, *options, "127.0.0.1", port, *paths]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(list(map(str, words)), **pipes, **popen)


def acknowledged(sender):
    """The files for which storescu was answered with success."""
    parts = sender.communicate(timeout=PATIENCE_S)[0].split("Sending file: ")[1:]
    return [Path(part.splitlines()[0]) for part in parts if "Response (Success)" in part]


def read_worklist(path="worklist-1.csv"):
    text = Path(path).read_text(encoding="utf-8-sig") if Path(path).exists() else ""
    return list(csv.DictReader(io.StringIO(text)))


class Watching:
    def __init__(self, *options, inbox="inbox", quiet=0.3, prelude=None, **popen):
        Path(inbox).mkdir(exist_ok=True)
        self.log_path = Path(f"log-{len(list(Path().glob('log-*')))}.txt").absolute()
        words = ["watch", inbox, "--quiet-for", quiet, "--workers", 1, *options]
        command = command_after(prelude) if prelude else COMMAND
        # A shell's background jobs ignore Ctrl-C.
        popen["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, words)], stdout=log, stderr=log, **popen
            )

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def port(self):
        return int(self.until(lambda: re.search(r"port (\d+), unencrypted", self.log))[1])

    def until(self, condition):
        def checked():
            assert self.process.poll() is None, self.log
            return condition()

        return until(checked, lambda: self.log)

    def says(self, text, times=1):
        self.until(lambda: self.log.count(text) >= times)

    def worklist(self, length):
        """Once it is so long."""
        return self.until(lambda: len(rows := read_worklist()) == length and rows)

    @contextmanager
    def frozen(self):
        """So that it sees the block's writes as one, however long they take."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        yield
        self.process.send_signal(signal.SIGCONT)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.ends(-how if how == signal.SIGKILL else 0)

    def ends(self, code):
        assert self.process.wait(PATIENCE_S) == code, self.log
        assert "Traceback" not in self.log
        assert not any(word in self.log for word in NAME.split("^"))


class Orthanc:
    def __init__(self, folder):
        self.folder, self.reservations = Path(folder), [reservation(), reservation()]
        self.port, self.http_port = (one.getsockname()[1] for one in self.reservations)
        self.address, self.process = f"ORTHANC@127.0.0.1:{self.port}", None

    def start(self, lua=""):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "script.lua").write_text(lua)
        settings = {
            "StorageDirectory": str(self.folder),
            "DicomAet": "ORTHANC",
            "DicomPort": self.port,
            "HttpPort": self.http_port,
            "SyncStorageArea": False,
            "LuaScripts": [str(self.folder / "script.lua")],
        }
        (self.folder / "orthanc.json").write_text(json.dumps(settings))
        shim = self.folder / "loopback.so"
        source = Path(__file__).with_name("loopback.c")
        subprocess.run([COMPILER, "-shared", "-fPIC", "-o", shim, source], check=True)
        with (log := self.folder / "log.txt").open("w") as file:
            self.process = subprocess.Popen(
                [ORTHANC, "--verbose", self.folder / "orthanc.json"],
                stdout=file,
                stderr=file,
                env=os.environ | {"TCP_NODELAY": "1", "LD_PRELOAD": str(shim)},
            )
        until(lambda: "Orthanc has started" in log.read_text(), log.read_text)
        sockets = psutil.Process(self.process.pid).net_connections()
        assert {one.laddr for one in sockets} == {
            ("127.0.0.1", self.port),
            ("127.0.0.1", self.http_port),
        }

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def ask(self, path, body=None, method=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        url = f"http://127.0.0.1:{self.http_port}{path}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(url, data, method=method)) as answer:
            content = answer.read()
        return content if path.endswith("/file") or not content else json.loads(content)

    def send(self, resources, port):
        self.ask("/modalities/ctsel", {"AET": "CTSEL", "Host": "127.0.0.1", "Port": port}, "PUT")
        assert self.ask("/modalities/ctsel/store", resources)["FailedInstancesCount"] == 0

    def results(self):
        """What ctsel has made, by Orthanc's id."""
        query = {"Level": "Instance", "Query": {"Modality": "SEG\\SR\\KO"}}
        files = {one: self.ask(f"/instances/{one}/file") for one in self.ask("/tools/find", query)}
        objects = {one: pydicom.dcmread(io.BytesIO(file)) for one, file in files.items()}
        return {one: made for one, made in objects.items() if made.Manufacturer == "ctsel"}

    @property
    def repeats(self):
        """How often it was sent what it had."""
        return (self.folder / "log.txt").read_text().count("Already stored")
