import pytest

from tests.pacs import COMPILER, ORTHANC, Orthanc, Watching


@pytest.fixture
def watching(workdir):
    """Starts watchers, none of which outlives the test."""
    started = []

    def start(*options, **settings):
        started.append(Watching(*options, **settings))
        return started[-1]

    yield start
    for one in started:
        one.process.kill()
        one.process.wait()


@pytest.fixture
def orthanc(tmp_path):
    """Not started yet."""
    if not (ORTHANC and COMPILER):
        pytest.skip("needs Orthanc and a C compiler")
    yield (server := Orthanc(tmp_path / "orthanc"))
    server.stop()
    for one in server.reservations:
        one.close()
