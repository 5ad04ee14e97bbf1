"""Waits for the library without blocking signals.

A Poll waits for at most that many nanoseconds, and returns whether the wait is over. Python runs
signal handlers only between calls, so every wait is a series of short polls.
"""
from __future__ import annotations

import errno
import math
import time
from typing import Callable

from gpuarb._errors import Timeout

Poll = Callable[[int], bool]

SLICE_NS = 50_000_000


def deadline_of(timeout: float | None) -> float:
    if timeout is not None and math.isnan(timeout):
        raise ValueError("timeout is not a number")
    return math.inf if timeout is None else time.monotonic() + timeout


def check_deadline(until: float, what: str) -> None:
    if time.monotonic() >= until:
        raise Timeout(errno.ETIMEDOUT, f"no {what} came in time")


def wait(poll: Poll, until: float, what: str) -> None:
    while not poll(int(min(max(until - time.monotonic(), 0) * 1e9, SLICE_NS))):
        check_deadline(until, what)
