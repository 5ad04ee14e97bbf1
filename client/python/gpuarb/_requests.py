"""Requests: work that the program launches itself, in its own GPU context."""
from __future__ import annotations

import ctypes
import errno
import warnings

from gpuarb import _abi, _waiting, _watching
from gpuarb._abi import lib
from gpuarb._errors import Error, UnmanagedWarning, check
from gpuarb._receipts import HasReceipt
from gpuarb._streams import Stream, handle_of
from gpuarb._values import decoded, int32, nanoseconds, text

# A daemon that is awake answers within this time, which is less than a helper thread would take.
FIRST_ANSWER_NS = 100_000

_OPTIONS_SIZE = ctypes.sizeof(_abi.LeaseOptions)
_WAITING = -errno.EINPROGRESS


class Queue:
    """A queue of requests, from Client.queue(). Any thread or task may use it."""

    _free = staticmethod(lib.gpuarb_request_queue_free)
    _last_waiting: _abi.LeaseOptions | None = None  # of the newest request, while a task awaits it

    def __init__(self, options: _abi.Options, contract: _abi.Contract) -> None:
        self._handle = ctypes.c_void_p()
        granted = _abi.Granted(ctypes.sizeof(_abi.Granted))
        check(lib.gpuarb_request_queue_open(options, contract, self._handle, granted))
        self.warning = decoded(granted.warning)

    def request(self, stream: Stream | None = None, *, label: object = None,
                priority: int | None = None, deadline: float | None = None,
                deadline_at: float | None = None, timeout: float | None = None) -> Request:
        """Makes a request, which `with` or `async with` then begins and ends.

        The request lasts until the stream has run what the block put into it. With no stream, it
        ends with the block, so synchronize there. priority and deadline replace the queue's.
        timeout limits the wait for the grant.
        """
        options = _abi.LeaseOptions(_OPTIONS_SIZE, _abi.KEEP_WAITING)
        if stream is not None:
            options.runtime, options.stream = _abi.DEVICE_RUNTIME, handle_of(stream)
        if label is not None:
            options.label = text("label", label)
        if priority is not None:
            options.flags = _abi.KEEP_WAITING | _abi.OWN_PRIORITY
            options.priority = int32("priority", priority)
        if deadline is not None:
            options.deadline_ns = nanoseconds("deadline", deadline)
        if deadline_at is not None:
            options.deadline_at_ns = nanoseconds("deadline_at", deadline_at)
        return Request(self, options, timeout)

    def close(self) -> None:
        """Cancels the queue's requests, and refuses new ones."""
        lib.gpuarb_request_queue_close(self._handle)

    def __enter__(self) -> Queue:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._free(self._handle)


class Request(HasReceipt):
    """One use of the GPU, from Queue.request(). Entering it waits for the grant."""

    _free = staticmethod(lib.gpuarb_request_free)

    def __init__(self, queue: Queue, options: _abi.LeaseOptions, timeout: float | None) -> None:
        self._handle = ctypes.c_void_p()
        HasReceipt.__init__(self)
        self._queue, self._options, self._timeout = queue, options, timeout

    def _check_new(self) -> None:
        if self._handle:
            raise RuntimeError("a request can be entered only once")

    def _begin(self, timeout_ns: int) -> bool:
        return self._is_granted(lib.gpuarb_request_begin(self._queue._handle, self._options,
                                                         timeout_ns, self._handle))

    def _is_behind_another(self) -> bool:
        """Whether a request with equal terms is still waiting, and so will be granted first."""
        ahead, own = self._queue._last_waiting, self._options
        return (ahead is not None and ahead.flags == own.flags and ahead.priority == own.priority
                and ahead.deadline_ns == own.deadline_ns
                and ahead.deadline_at_ns <= own.deadline_at_ns)

    async def _await_grant(self) -> None:
        self._queue._last_waiting = self._options
        try:
            await _watching.wait(self._poll_grant, self._source(),
                                 _waiting.deadline_of(self._timeout), "grant")
        finally:
            if self._queue._last_waiting is self._options:
                self._queue._last_waiting = None

    def _poll_grant(self, timeout_ns: int) -> bool:
        return self._is_granted(lib.gpuarb_request_await(self._handle, timeout_ns))

    @staticmethod
    def _is_granted(result: int) -> bool:
        if result and result != _WAITING:
            check(result)
        return not result

    def _warn_if_unmanaged(self) -> None:
        if warning := lib.gpuarb_request_warning(self._handle):
            warnings.warn(decoded(warning), UnmanagedWarning, stacklevel=3)

    def _withdraw(self) -> None:
        if self._handle:
            lib.gpuarb_request_end(self._handle)

    def __enter__(self) -> Request:
        self._check_new()
        try:
            if not self._begin(FIRST_ANSWER_NS):
                _waiting.wait(self._poll_grant, _waiting.deadline_of(self._timeout), "grant")
            self._warn_if_unmanaged()
        except BaseException:
            self._withdraw()
            raise
        return self

    async def __aenter__(self) -> Request:
        self._check_new()
        try:
            # The first wait blocks the event loop, and is useless behind another request.
            if not self._begin(0 if self._is_behind_another() else FIRST_ANSWER_NS):
                await self._await_grant()
            self._warn_if_unmanaged()
        except BaseException:
            self._withdraw()
            raise
        return self

    def __exit__(self, kind: object, value: object, traceback: object) -> None:
        result = lib.gpuarb_request_end(self._handle)
        if result and kind is None:
            check(result)

    async def __aexit__(self, kind: object, value: object, traceback: object) -> None:
        self.__exit__(kind, value, traceback)

    def _collect(self, timeout_ns: int, raw: _abi.Receipt) -> int:
        if not self._handle:
            raise Error(errno.ENOENT, "the request never began, so it has no receipt")
        return int(lib.gpuarb_request_wait(self._handle, timeout_ns, raw))

    def _source(self) -> _watching.Source:
        job = ctypes.c_uint64()
        client = lib.gpuarb_request_lease(self._handle, job)
        return _watching.Source(client, job.value, self)

    def __del__(self) -> None:
        self._free(self._handle)
