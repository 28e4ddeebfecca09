"""A Unix-socket relay between one worker and Redis, which can be cut."""

import socket
import threading
from contextlib import contextmanager, suppress


class Relay:
    def __init__(self, path, upstream):
        self.url = f"unix://{path}"
        self._upstream = str(upstream)
        self._flowing = threading.Event()
        self._flowing.set()
        self._refusing = False
        self._clients = set()
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=512)
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def silent(self):
        """Bytes are held up, both ways, and arrive when the cut ends."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    @contextmanager
    def refusing(self):
        """Connections break, and what was on its way is lost."""
        self._refusing = True
        _hang_up(*self._clients.copy())
        try:
            yield
        finally:
            self._refusing = False

    def close(self):
        _hang_up(self._listener, *self._clients.copy())
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        self._clients.add(client)
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            if not self._refusing:
                server.connect(self._upstream)
                replies = threading.Thread(target=self._pump, args=[server, client], daemon=True)
                replies.start()
                self._pump(client, server)
                replies.join()
        self._clients.discard(client)

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                self._flowing.wait()
                sink.sendall(data)
        _hang_up(source, sink)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
