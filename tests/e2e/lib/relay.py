"""Stands between a daemon and its database, to count round trips, to pause, or to fall silent."""
import contextlib
import select
import socket
import threading

from lib.harness import connect


class Relay:
    """Listens on the Unix socket `path` for as long as a `with` block lasts."""

    def __init__(self, path, target):
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(path))
        self.listener.listen()
        self.target = target
        self.connections = self.syncs = self.swallowed = 0
        self.is_silent = False
        self.is_open = threading.Event()
        self.is_open.set()

    def __enter__(self):
        threading.Thread(target=self.accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=self.listener.accept()[:1], daemon=True).start()
                self.connections += 1

    def serve(self, client):
        with contextlib.suppress(OSError), client, connect(self.target) as server:
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(1 << 20)):
                        return
                    self.is_open.wait()
                    if self.is_silent:
                        self.swallowed += 1
                        continue
                    # libpq waits for the server only after a Sync message.
                    self.syncs += source is client and data.endswith(b"S\0\0\0\4")
                    (server if source is client else client).sendall(data)
