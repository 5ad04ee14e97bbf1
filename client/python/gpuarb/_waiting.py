"""Waits for the library without blocking signals or the event loop.

A Poll waits for at most that many nanoseconds, and returns whether the wait is over. Python runs
signal handlers only between calls, so every wait is a series of short polls.
"""
from __future__ import annotations

import asyncio
import errno
import math
import os
import queue
import threading
import time
from concurrent.futures import Future
from typing import Callable

from gpuarb._errors import Timeout

Poll = Callable[[int], bool]

SLICE_NS = 50_000_000
IDLE_THREAD_S = 10


def deadline_of(timeout: float | None) -> float:
    if timeout is not None and math.isnan(timeout):
        raise ValueError("timeout is not a number")
    return math.inf if timeout is None else time.monotonic() + timeout


def wait(poll: Poll, until: float, what: str, is_wanted: Callable[[], bool] = lambda: True) -> None:
    while not poll(int(min(max(until - time.monotonic(), 0) * 1e9, SLICE_NS))) and is_wanted():
        if time.monotonic() >= until:
            raise Timeout(errno.ETIMEDOUT, f"no {what} came in time")


class _Threads:
    """Gives each wait a thread at once.

    In a pool of fixed size, an urgent request would queue behind those that are held. And unlike
    an executor's threads, these do not keep the interpreter from exiting.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def run(self, task: Callable[[], None]) -> None:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="gpuarb-wait", daemon=True).start()
        self._tasks.put(task)

    def _serve(self) -> None:
        while True:
            try:
                self._tasks.get(timeout=IDLE_THREAD_S)()
                self._idle.release()
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return


_threads = _Threads()
os.register_at_fork(after_in_child=_threads.reset)


async def wait_async(poll: Poll, until: float, what: str) -> None:
    """After a cancellation, the poll that is under way still runs to its end."""
    done: Future[None] = Future()
    wanted = True

    def task() -> None:
        if done.set_running_or_notify_cancel():
            try:
                wait(poll, until, what, lambda: wanted)
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)

    _threads.run(task)
    try:
        await asyncio.wrap_future(done)
    finally:
        wanted = False
