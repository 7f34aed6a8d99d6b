"""Serves the lab on the loopback address."""

import socket

import uvicorn

from glie.lab.app import LabApplication
from glie.lab.security import LOOPBACK_HOST
from glie.utils.errors import GlieError
from glie.utils.validation import check_integer

DEFAULT_PORT = 8642


class LabServer:
    """Listens from construction, so a browser may open `url` before `run` is called.

    Args:
        port: 0 for any free port. By default `DEFAULT_PORT` if it is free, so that links persist.
    """

    def __init__(self, application: LabApplication, port: int | None = None) -> None:
        self._socket = _create_listening_socket(
            None if port is None else check_integer("port", port, 0, 65_535)
        )
        # Nagle's algorithm and delayed ACKs would add up to 40 ms to a response.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address: tuple[str, int] = self._socket.getsockname()
        self.url = "http://{}:{}/".format(*self.address)
        config = uvicorn.Config(
            application.app, log_level="warning", lifespan="off", ws="none", proxy_headers=False
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until Ctrl-C or `stop`."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _create_listening_socket(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK_HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _create_listening_socket(0)
        reason = str(error.strerror).partition(" (")[0]
        raise GlieError(f"cannot listen on port {port}: {reason}. Give another --port.") from None
