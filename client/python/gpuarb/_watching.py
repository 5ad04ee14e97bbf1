"""Waits for the library without blocking the event loop.

A task polls its own job, with a timeout of 0. Between polls, one thread for each connection waits
on behalf of all the tasks. With a thread for each task, hundreds of them would fight for the GIL.
"""
from __future__ import annotations

import asyncio
import contextlib
import ctypes
import errno
import math
import os
import threading
import time
from collections import defaultdict
from typing import Iterable, NamedTuple

from gpuarb import _waiting
from gpuarb._abi import lib
from gpuarb._errors import check

IDLE_THREAD_S = 10
JOBS_PER_CALL = 256


class Source(NamedTuple):
    """The library's client and job, and an object that keeps that client connected."""

    client: int
    job: int
    owner: object


class _Watcher:
    """The thread of one connection. `_lock` guards its members."""

    def __init__(self, client: int) -> None:
        self.client = client
        self.sleepers: dict[int, dict[asyncio.Future[None], object]] = {}  # by job, with owners
        self.has_sleepers = threading.Condition(_lock)
        threading.Thread(target=self._serve, name="gpuarb-wait", daemon=True).start()

    def add(self, source: Source, news: asyncio.Future[None]) -> None:
        self.sleepers.setdefault(source.job, {})[news] = source.owner
        self.has_sleepers.notify()

    def remove(self, source: Source, news: asyncio.Future[None]) -> None:
        futures = self.sleepers.get(source.job, {})
        if futures.pop(news, None) is not None and not futures:
            self.sleepers.pop(source.job, None)

    def _await_sleeper(self) -> list[object]:
        """Returns the owners of some watched job, or none if the thread is to end."""
        with _lock:
            if self.has_sleepers.wait_for(lambda: self.sleepers, IDLE_THREAD_S):
                return list(next(reversed(self.sleepers.values())).values())
            if _watchers.get(self.client) is self:
                del _watchers[self.client]
            return []

    def _wake(self, jobs: Iterable[int]) -> None:
        by_loop = defaultdict(list)
        for job in jobs:
            for news in self.sleepers.pop(job, ()):
                by_loop[news.get_loop()].append(news)
        for loop, futures in by_loop.items():
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(_finish, *futures)

    def _serve(self) -> None:
        jobs, count = (ctypes.c_uint64 * JOBS_PER_CALL)(), ctypes.c_size_t()
        while owners := self._await_sleeper():
            result = lib.gpuarb_wait_watched(self.client, _waiting.SLICE_NS, jobs, len(jobs), count)
            if result != -errno.ETIMEDOUT:
                with _lock:
                    self._wake(list(self.sleepers) if result else jobs[:count.value])
            owners.clear()  # an idle thread must not keep the client connected


# The garbage collector may end an abandoned task's wait in a thread that holds the lock.
_lock = threading.RLock()
_watchers: dict[int, _Watcher] = {}


def _reset_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _watchers.clear()


os.register_at_fork(after_in_child=_reset_in_child)


def _finish(*futures: asyncio.Future[None]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


async def _await_news(news: asyncio.Future[None], until: float) -> None:
    if until == math.inf:
        return await news
    timer = news.get_loop().call_later(until - time.monotonic(), _finish, news)
    try:
        await news
    finally:
        timer.cancel()


async def wait(poll: _waiting.Poll, source: Source, until: float, what: str) -> None:
    """The job is watched before each poll, so that no news can fall between the two."""
    while True:
        news: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        with _lock:
            watcher = _watchers.get(source.client) or _Watcher(source.client)
            _watchers[source.client] = watcher
            watcher.add(source, news)
        try:
            result = lib.gpuarb_watch(source.client, source.job)
            if poll(0):
                return
            check(result)
            _waiting.check_deadline(until, what)
            await _await_news(news, until)
        finally:
            with _lock:
                watcher.remove(source, news)
