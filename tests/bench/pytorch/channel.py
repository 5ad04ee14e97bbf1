"""JSON values, one on each line, over a stream socket."""

import json
import select
import socket
import time
from typing import Any


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.received = b""

    def send(self, value: object) -> None:
        self.connection.sendall(json.dumps(value).encode() + b"\n")

    def has_input(self, seconds: float | None = 0) -> bool:
        """Whether input arrives, or the other end closes, within that time."""
        return bool(self.received or select.select([self.connection], [], [], seconds)[0])

    def receive(self, seconds: float | None = None) -> Any:
        """Raises TimeoutError, or EOFError once the other end has closed."""
        began = time.monotonic()
        while b"\n" not in self.received:
            left = None if seconds is None else max(0, began + seconds - time.monotonic())
            if not select.select([self.connection], [], [], left)[0]:
                raise TimeoutError(f"no answer in {seconds:.0f} s")
            data = self.connection.recv(1 << 16)
            if not data:
                raise EOFError("it has exited")
            self.received += data
        line, _, self.received = self.received.partition(b"\n")
        return json.loads(line)

    def close(self) -> None:
        self.connection.close()
