"""A TCP path to a loopback port that can be cut, as a failed switch or a failover cuts it: with no reset."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Wire(socketserver.ThreadingTCPServer):
    def __init__(self, target: int) -> None:
        super().__init__(("127.0.0.1", 0), _Carrier)
        self.target, self.port = target, self.server_address[1]
        self.severed, self.closed = threading.Event(), threading.Event()

    @contextmanager
    def cut(self) -> Iterator[None]:
        """Connections made before the end of this stay open and silent for good. Later ones work."""
        self.severed.set()
        try:
            yield
        finally:
            self.severed = threading.Event()


class _Carrier(socketserver.BaseRequestHandler):
    server: Wire

    def handle(self) -> None:
        severed = self.server.severed
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as far:
            other = {self.request: far, far: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self.server.closed.is_set():
                readable, _, _ = select.select(list(other), [], [], 0.1)
                if severed.is_set():
                    self.server.closed.wait()
                    return
                for end in readable:
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)


@contextmanager
def wire_to(port: int) -> Iterator[Wire]:
    with Wire(port) as wire:
        threading.Thread(target=wire.serve_forever, args=(0.05,)).start()
        try:
            yield wire
        finally:
            wire.closed.set()
            wire.shutdown()
