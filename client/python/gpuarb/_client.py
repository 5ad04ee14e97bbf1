"""The entry point, which opens queues and makes an operator's calls."""
from __future__ import annotations

import ctypes
import errno
import json
import os
import weakref
from typing import Any, Callable

from gpuarb import _abi
from gpuarb._abi import lib
from gpuarb._errors import Error, Unavailable, check
from gpuarb._hosted import HostedQueue
from gpuarb._memory import Connection
from gpuarb._requests import Queue
from gpuarb._values import int32, nanoseconds, size, text, uint32

_DURATIONS = "deadline", "timeout", "period", "budget"


def _contract(name: str, device: int | str | None, flags: dict[int, bool], *, cus: int = 0,
              memory: int = 0, priority: int, weight: int, cap: int, min: int,
              **durations: float | None) -> _abi.Contract:
    return _abi.Contract(
        ctypes.sizeof(_abi.Contract), sum(flag for flag, wanted in flags.items() if wanted),
        text("name", name), text("device", device), int32("priority", priority),
        uint32("cus", cus), weight=uint32("weight", weight), cap=uint32("cap", cap),
        memory_bytes=size("memory", memory), min=uint32("min", min),
        **{f"{term}_ns": nanoseconds(term, seconds or None) for term, seconds in durations.items()})


def _term_text(term: str, value: object) -> str:
    if term == "skip_late":
        term, value = "on_late", "skip" if value else "run"
    elif value is None or isinstance(value, bool):
        value = str(value).lower()
    elif term in _DURATIONS and isinstance(value, (int, float)):
        value = f"{nanoseconds(term, value or None)}ns"
    return f"{term}={value}"


def _call_for_json(function: Callable[..., int], *arguments: bytes | None) -> dict[str, Any]:
    answer = ctypes.c_void_p()
    try:
        check(function(*arguments, answer), connects=True)
        return dict(json.loads(ctypes.string_at(answer)))
    finally:
        lib.gpuarb_text_free(answer)


class Client:
    """A program's access to gpuarbd, which need not be running.

    socket, name, context and isolated are as in struct gpuarb_options. Closing the client closes
    its queues.
    """

    def __init__(self, socket: str | os.PathLike[str] | None = None, *, name: str | None = None,
                 context: str | None = None, isolated: bool = False) -> None:
        self._options = _abi.Options(
            ctypes.sizeof(_abi.Options), _abi.ISOLATED if isolated else 0,
            text("socket", socket and os.fspath(socket)), text("name", name),
            text("context", context))
        self._queues: weakref.WeakSet[Queue] = weakref.WeakSet()
        self._hosted: list[HostedQueue] = []
        self._connections: dict[None, Connection] = {}  # setdefault() settles a race to connect
        self._closed = False

    def _check_open(self) -> None:
        if self._closed:
            raise Error(errno.ESTALE, "the client is closed")

    def queue(self, name: str, *, device: int | str | None = None, priority: int = 0,
              deadline: float | None = None, timeout: float | None = None,
              period: float | None = None, budget: float | None = None, weight: int = 0,
              cap: int = 0, min: int = 0, skip_late: bool = False, overlap: bool = False,
              busy_poll: bool = False) -> Queue:
        """Opens a queue of requests. The terms are those of struct gpuarb_contract."""
        self._check_open()
        flags = {_abi.SKIP_LATE: skip_late, _abi.OVERLAP: overlap, _abi.BUSY_POLL: busy_poll}
        queue = Queue(self._options, _contract(
            name, device, flags, priority=priority, deadline=deadline, timeout=timeout,
            period=period, budget=budget, weight=weight, cap=cap, min=min))
        self._queues.add(queue)
        return queue

    def hosted_queue(self, name: str, *, device: int | str | None = None, priority: int = 0,
                     deadline: float | None = None, timeout: float | None = None,
                     period: float | None = None, budget: float | None = None, weight: int = 0,
                     cap: int = 0, min: int = 0, skip_late: bool = False, overlap: bool = False,
                     busy_poll: bool = False, out_of_order: bool = False, cus: int = 0,
                     exclusive: bool = False, memory: int = 0) -> HostedQueue:
        """Opens a queue of hosted jobs, which needs a daemon and ends with that daemon."""
        self._check_open()
        flags = {_abi.SKIP_LATE: skip_late, _abi.OVERLAP: overlap, _abi.BUSY_POLL: busy_poll,
                 _abi.OUT_OF_ORDER: out_of_order, _abi.EXCLUSIVE: exclusive}
        contract = _contract(
            name, device, flags, priority=priority, deadline=deadline, timeout=timeout,
            period=period, budget=budget, weight=weight, cap=cap, min=min, cus=cus, memory=memory)
        try:
            queue = HostedQueue(self._connect(), contract)
        except Unavailable:  # the connection may be to an earlier daemon
            self._connections.clear()
            queue = HostedQueue(self._connect(), contract)
        self._hosted = [*(other for other in self._hosted if not other._closed), queue]
        return queue

    def _connect(self) -> Connection:
        return (self._connections.get(None)
                or self._connections.setdefault(None, Connection(self._options)))

    def status(self) -> dict[str, Any]:
        """Returns what `gpuarbctl status --json` prints."""
        return _call_for_json(lib.gpuarb_status, self._options.socket)

    def set(self, target: str | int | None = None, *, tenant: str | None = None,
            **terms: float | str | None) -> dict[str, Any]:
        """Changes the terms of live queues or runs, and returns what `gpuarbctl set --json` prints.

        A value is a number, a bool, None to remove the term, or text such as "20ms".
        """
        written = ",".join(_term_text(term, value) for term, value in terms.items())
        return _call_for_json(lib.gpuarb_set, self._options.socket, text("target", target),
                              text("tenant", tenant), text("a term", written))

    def close(self) -> None:
        self._closed = True
        for queue in self._queues.copy():
            queue.close()
        while self._hosted:
            self._hosted.pop().close()
        self._connections.clear()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
