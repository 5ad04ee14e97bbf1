"""Starts and ends fork servers and their programs. No wait here is unbounded."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from channel import Channel

IMPORT_TIMEOUT_S = 180
TIMEOUT_S = 45
EXIT_TIMEOUT_S = 10


class TrialError(Exception):
    pass


class Program:
    """The benchmark's handle on a process that runs program.Program."""

    def __init__(self, workload: str, pid: int, channel: Channel) -> None:
        self.workload, self.pid, self.channel = workload, pid, channel

    def send(self, method: str, *arguments: object) -> None:
        with contextlib.suppress(OSError):  # if the program has gone, receive() says why
            self.channel.send([method, *arguments])

    def receive(self, seconds: float = 0) -> Any:
        """Waits for an answer that is expected after `seconds`, with a timeout on top of that."""
        try:
            answer = self.channel.receive(seconds + TIMEOUT_S)
        except (OSError, EOFError) as error:
            raise TrialError(f"{self.workload}: {error}") from error
        if "error" in answer:
            raise TrialError(f"{self.workload}: {answer['error']}")
        return answer["value"]

    def call(self, method: str, *arguments: object) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def exits_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while Path(f"/proc/{self.pid}").exists():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True


def end_programs(programs: list[Program]) -> None:
    """Waits for the programs to exit. All are told first, since one may starve another."""
    for program in programs:
        program.channel.close()
    stuck = [program for program in programs if not program.exits_within(EXIT_TIMEOUT_S)]
    for program in stuck:
        with contextlib.suppress(ProcessLookupError):
            os.kill(program.pid, signal.SIGKILL)
        program.exits_within(EXIT_TIMEOUT_S)
    if stuck:
        raise TrialError(f"{stuck[0].workload}: it hung, and was killed")


class ForkServer:
    def __init__(self, prefix: list[str]) -> None:
        self.requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        script = Path(__file__).with_name("fork_server.py")
        with theirs:
            # The server ends when its socket closes. A session of its own shields it from signals
            # to the benchmark's process group, which would kill MPS clients with work in flight.
            self.process = subprocess.Popen([*prefix, sys.executable, str(script)], stdin=theirs,
                                            stdout=sys.stderr, start_new_session=True)

    def receive(self, seconds: float) -> bytes:
        self.requests.settimeout(seconds)
        answer = self.requests.recv(64)
        if not answer:
            raise TrialError("a fork server has exited")
        return answer

    def await_import(self) -> None:
        self.receive(IMPORT_TIMEOUT_S)

    def fork(self, workload: str, variables: dict[str, str]) -> Program:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self.requests, [json.dumps([workload, variables]).encode()],
                            [theirs.fileno()])
        return Program(workload, int(self.receive(TIMEOUT_S)), Channel(ours))

    def close(self) -> None:
        self.requests.close()
        try:
            self.process.wait(EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()


def cpu_seconds(pids: Iterable[int]) -> float:
    """The CPU time of these processes and their children, including children that have exited."""
    wanted, ticks = set(pids), 0
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # the process has just exited
            fields = (path / "stat").read_bytes().rpartition(b")")[2].split()
            parent, times = int(fields[1]), fields[11:15]
            if int(path.name) in wanted or parent in wanted:
                ticks += sum(map(int, times))
    return ticks / os.sysconf("SC_CLK_TCK")
