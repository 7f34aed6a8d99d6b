import threading

import httpx
import pytest

from glie.lab.app import LabApplication
from glie.lab.server import LabServer


@pytest.fixture(scope="module")
def server():
    """A lab server on a free port."""
    lab_server = LabServer(LabApplication(), 0)
    thread = threading.Thread(target=lab_server.run)
    thread.start()
    yield lab_server
    lab_server.stop()
    thread.join()


@pytest.fixture(scope="module")
def client(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=120) as http_client:
        yield http_client
