"""A server or a trainer that knows nothing of gpuarb.

Each message to it is a method's name and arguments. It answers with {"value": ...}, or with
{"error": ...} before it exits. Times are from the monotonic clock, which all processes share.
"""

import abc
import contextlib
import math
import os
import random
import sys
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

from channel import Channel

Work = Callable[[], object]

WARM_UP_RUNS = 3
GAP_SPREAD = 0.4
SHORTEST_PAUSE_S = 0.001


class Arrivals:
    """Arrival times: exactly a gap apart if periodic, and otherwise random with a fixed seed."""

    def __init__(self, gap_s: float, periodic: bool) -> None:
        self.gap_s, self.periodic = gap_s, periodic
        self.random = random.Random(1)
        self.due = time.monotonic()

    def wait(self) -> None:
        now = time.monotonic()
        if self.periodic:  # a request that overran skips arrivals, so that the phase is kept
            self.due += self.gap_s * max(1, math.ceil((now - self.due) / self.gap_s))
            time.sleep(max(0, self.due - now))
        else:
            self.due += self.gap_s * self.random.uniform(1 - GAP_SPREAD, 1 + GAP_SPREAD)
            time.sleep(max(SHORTEST_PAUSE_S, self.due - now))


class Program(abc.ABC):
    """Each framework has a subclass."""

    def __init__(self, channel: Channel, workload: str) -> None:
        self.channel = channel
        self.work = self.load(workload)

    @staticmethod
    @abc.abstractmethod
    def load(workload: str) -> Work:
        """The function returned runs one request or step, and waits for the GPU."""

    @staticmethod
    @abc.abstractmethod
    def drain() -> None:
        """Waits for all of the program's work on the GPU."""

    def answer(self, value: object) -> None:
        self.channel.send({"value": value})

    def warm_up(self) -> None:
        for _ in range(WARM_UP_RUNS):
            self.work()
        self.drain()
        self.answer(None)

    def repeat(self) -> None:
        """Repeats the step. Answers with the first step's end time, and when stopped with all."""
        self.work()
        ends = [time.monotonic()]
        self.answer(ends[0])
        while not self.channel.has_input():
            self.work()
            ends.append(time.monotonic())
        self.drain()
        self.answer(ends)

    def serve(self, gap_s: float, periodic: bool, warm_up_requests: int, warm_up_s: float,
              requests: int, limit_s: float) -> None:
        """Answers with the time when it begins to measure, and at the end with the latencies."""
        arrivals = Arrivals(gap_s, periodic)
        warm = time.monotonic() + warm_up_s
        while (warm_up_requests > 0 or time.monotonic() < warm) and not self.channel.has_input():
            arrivals.wait()
            self.work()
            warm_up_requests -= 1
        latencies: list[float] = []
        began = ended = time.monotonic()
        self.answer(began)
        while len(latencies) < requests and ended < began + limit_s:
            arrivals.wait()
            arrived = time.monotonic()
            self.work()
            ended = time.monotonic()
            latencies.append(ended - arrived)
            if self.channel.has_input():
                break
        self.answer({"latencies": latencies, "ended": ended})

    def time_request(self) -> None:
        began = time.monotonic()
        self.work()
        self.answer(time.monotonic() - began)

    def stop(self) -> None:
        """Any message ends repeat() and serve(). This message does nothing else."""


def run(kind: type[Program], channel: Channel, workload: str) -> NoReturn:
    """Runs the methods that the channel names, and exits when the channel closes."""
    try:
        program = kind(channel, workload)
        while True:
            method, *arguments = channel.receive()
            getattr(program, method)(*arguments)
    except (EOFError, ConnectionError):
        pass
    except Exception as error:
        traceback.print_exc()
        with contextlib.suppress(ConnectionError):
            channel.send({"error": f"{type(error).__name__}: {error}"})
    with contextlib.suppress(RuntimeError):
        kind.drain()  # a client that leaves with work in flight can hang MPS
    if "GPUARB_DEBUG" in os.environ:
        sys.exit()  # slower, but the gate prints its counts from an exit handler
    os._exit(0)
