"""A server or a trainer that knows nothing of gpuarb.

Each message to it is a method's name and arguments. It answers with {"value": ...}, or with
{"error": ...} before it exits. Times are from the monotonic clock, which all processes share.
"""

import contextlib
import math
import random
import time
import traceback

import torch

import ballast
import models
from channel import Channel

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


class Program:
    def __init__(self, channel: Channel, workload: str) -> None:
        self.channel = channel
        self.work = models.load(workload)
        self.ballast = ballast.Ballast()

    def answer(self, value: object) -> None:
        self.channel.send({"value": value})

    def warm_up(self) -> None:
        for _ in range(WARM_UP_RUNS):
            self.work()
        models.drain()
        self.answer(None)

    def repeat(self) -> None:
        """Repeats the step. Answers with the first step's end time, and when stopped with all."""
        self.work()
        ends = [time.monotonic()]
        self.answer(ends[0])
        while not self.channel.has_input():
            self.work()
            ends.append(time.monotonic())
        models.drain()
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

    def hold(self, total_bytes: int) -> None:
        """Takes more memory until it has this much, and answers with the checksums."""
        self.ballast.grow(total_bytes - torch.cuda.memory_reserved() + ballast.PIECE_BYTES - 1)
        self.checksums()

    def fill_gpu(self) -> None:
        self.ballast.grow(torch.cuda.mem_get_info()[0] - ballast.PIECE_BYTES // 4)
        self.checksums()

    def checksums(self) -> None:
        self.answer(self.ballast.checksums())

    def free_bytes(self) -> None:
        self.answer(torch.cuda.mem_get_info()[0])

    def time_pinned_copies(self, total_bytes: int) -> None:
        self.answer(ballast.pinned_copy_rates(total_bytes))

    def stop(self) -> None:
        """Any message ends repeat() and serve(). This message does nothing else."""


def run(channel: Channel, workload: str) -> None:
    """Runs the methods that the channel names, until the channel closes."""
    try:
        program = Program(channel, workload)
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
        models.drain()  # a client that leaves with work in flight can hang MPS
