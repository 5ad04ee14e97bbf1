#!/usr/bin/python3
"""Runs a job on gpuarbd with nothing but stock protobuf and the socket.

    protoc -Iproto --python_out=examples proto/gpuarb.proto
    examples/client.py [SOCKET]
"""

import ctypes
import fcntl
import mmap
import os
import socket
import struct
import sys
from typing import Any

import gpuarb_pb2 as pb

PACKET_MAX = 64 * 1024
COUNT = 1000

# Pythons built for an old glibc, conda's among them, lack these and os.memfd_create().
MFD_CLOEXEC, MFD_ALLOW_SEALING = 1, 2
F_ADD_SEALS, F_SEAL_SHRINK = 1033, 2


class Refused(Exception):
    """The daemon's reason for refusing a request or ending the connection."""


class Connection:
    def __init__(self, path: str) -> None:
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.connect(path)
        self.last_tag = 0
        self.receipts: dict[int, Any] = {}

    def receive(self) -> Any:
        """Returns the next whole reply, and stores it if it is a receipt."""
        fragments = b""
        while True:
            packet = self.socket.recv(PACKET_MAX)
            if not packet:
                raise Refused("gpuarbd went away")
            reply = pb.Reply.FromString(packet)
            if not reply.HasField("fragment"):
                break
            fragments += reply.fragment.data
            if reply.fragment.last:
                reply = pb.Reply.FromString(fragments)
                break
        if reply.HasField("error"):
            raise Refused(reply.error.reason)
        if reply.HasField("receipt"):
            self.receipts[reply.receipt.job] = reply.receipt
        return reply

    def call(self, fds: tuple[int, ...] = (), **body: Any) -> Any:
        self.last_tag += 1
        packet = pb.Request(tag=self.last_tag, **body).SerializeToString()
        socket.send_fds(self.socket, [packet], fds)
        while (reply := self.receive()).tag != self.last_tag:
            pass
        return reply

    def wait(self, job: int) -> Any:
        while job not in self.receipts:
            self.receive()
        return self.receipts.pop(job)

    def host_buffer(self, queue: int, size: int) -> tuple[int, mmap.mmap]:
        """Returns a handle and the memory, which kernels reach directly."""
        fd = ctypes.CDLL(None).memfd_create(b"buffer", MFD_CLOEXEC | MFD_ALLOW_SEALING)
        if fd < 0:
            raise OSError("cannot create a memfd")
        try:
            os.ftruncate(fd, size)
            fcntl.fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK)
            reply = self.call((fd,), allocate=pb.Allocate(queue=queue, bytes=size, host=True))
            return reply.handle, mmap.mmap(fd, size)
        finally:
            os.close(fd)


def find_socket() -> str:
    users = os.environ.get("XDG_RUNTIME_DIR", "/nonexistent") + "/gpuarb/gpuarbd.sock"
    default = users if os.path.exists(users) else "/run/gpuarb/gpuarbd.sock"
    return os.environ.get("GPUARB_SOCKET") or default


def main(path: str) -> int:
    daemon = Connection(path)
    device = daemon.call(hello=pb.Hello(version=1, name="client.py")).welcome.devices[0]
    print(f"device: {device.name} ({device.backend}, {device.cus} CUs)")
    queue = daemon.call(open_queue=pb.Contract(name="saxpy")).queue.queue

    # One buffer holds y and then x. The built-in saxpy computes y += 2 * x.
    buffer, memory = daemon.host_buffer(queue, 2 * 4 * COUNT)
    struct.pack_into(f"{2 * COUNT}f", memory, 0, *[1.0] * COUNT, *range(COUNT))
    launch = pb.Launch(
        kernel="saxpy",
        elements=COUNT,
        arguments=[
            pb.Argument(pointer=pb.Place(buffer=buffer)),
            pb.Argument(pointer=pb.Place(buffer=buffer, offset=4 * COUNT)),
            pb.Argument(value=struct.pack("<f", 2.0)),
            pb.Argument(value=struct.pack("<I", COUNT)),
        ],
    )
    daemon.call(submit=pb.Submit(queue=queue, job=pb.Job(number=1), steps=[pb.Step(launch=launch)]))

    receipt = daemon.wait(1)
    if receipt.HasField("error"):
        raise Refused(receipt.error.reason)
    waited, ran = receipt.start_ns - receipt.release_ns, receipt.end_ns - receipt.start_ns
    print(f"{pb.Outcome.Name(receipt.outcome)}: waited {waited / 1e3} us, ran {ran / 1e3} us")
    right = sum(y == 1 + 2 * x for x, y in enumerate(struct.unpack_from(f"{COUNT}f", memory)))
    print(f"{right} of {COUNT} results are right")
    return 0 if right == COUNT else 1


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1] if len(sys.argv) > 1 else find_socket()))
    except (OSError, Refused) as error:
        sys.exit(f"client.py: {error}")
