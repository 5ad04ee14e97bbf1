"""Hosted jobs: work that the program describes, and the daemon's worker launches."""
from __future__ import annotations

import ctypes
import errno
import os
from typing import Sequence

from gpuarb import _abi
from gpuarb._abi import lib
from gpuarb._errors import Error, JobFailed, check
from gpuarb._memory import Buffer, Connection, Handle, HostBuffer, Module, Resource
from gpuarb._receipts import HasReceipt, Receipt
from gpuarb._steps import Step, encode_steps
from gpuarb._values import decoded, int32, nanoseconds, size, text
from gpuarb._watching import Source


class Job(HasReceipt):
    """A submitted job. Waiting for it raises JobFailed unless it ran to its end."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._handle = Handle(connection, lib.gpuarb_discard)

    def cancel(self) -> None:
        check(lib.gpuarb_cancel(self._handle.connection.pointer, self._handle.id))

    def export(self) -> str:
        """Returns a token that another process of the same context may put in `after`."""
        return self._handle.export(lib.gpuarb_job_export)

    def _collect(self, timeout_ns: int, raw: _abi.Receipt) -> int:
        return int(lib.gpuarb_wait(self._handle.connection.pointer, self._handle.id, timeout_ns,
                                   raw))

    def _source(self) -> Source:
        connection = self._handle.connection
        return Source(connection.pointer.value or 0, self._handle.id.value, connection)

    def _result(self) -> Receipt:
        receipt = super()._result()
        if receipt.errno:
            failure = JobFailed(receipt.errno, receipt.reason)
            failure.receipt = receipt
            raise failure
        return receipt


def _number_of(job: Job | str, connection: Connection) -> int:
    if not isinstance(job, Job):
        number = ctypes.c_uint64()
        check(lib.gpuarb_job_import(connection.pointer, text("a token", job), number))
        return number.value
    if job._handle.connection is not connection:
        raise Error(errno.ESTALE, "a job in after belongs to another connection: export it")
    return job._handle.id.value


def _job_options(connection: Connection, label: object, priority: int | None,
                 deadline: float | None, deadline_at: float | None,
                 after: Sequence[Job | str]) -> _abi.JobOptions:
    if isinstance(after, str):
        raise TypeError("after is a list of jobs and tokens")
    numbers = [_number_of(job, connection) for job in after]
    return _abi.JobOptions(
        ctypes.sizeof(_abi.JobOptions), 0 if priority is None else _abi.OWN_PRIORITY,
        int32("priority", priority or 0), deadline_ns=nanoseconds("deadline", deadline),
        after=(ctypes.c_uint64 * len(numbers))(*numbers), after_count=len(numbers),
        deadline_at_ns=nanoseconds("deadline_at", deadline_at), label=text("label", label))


class Prepared(Resource):
    """Steps that the daemon has checked once, from HostedQueue.prepare()."""

    def start(self, *, label: object = None, priority: int | None = None,
              deadline: float | None = None, deadline_at: float | None = None,
              after: Sequence[Job | str] = ()) -> Job:
        """Like HostedQueue.submit(), without a round trip to the daemon."""
        handle = self._handle
        options = _job_options(handle.connection, label, priority, deadline, deadline_at, after)
        job = Job(handle.connection)
        check(lib.gpuarb_start(handle.connection.pointer, handle.id, options, job._handle.id))
        return job


class HostedQueue:
    """A queue of hosted jobs, from Client.hosted_queue(). Any thread or task may use it."""

    def __init__(self, connection: Connection, contract: _abi.Contract) -> None:
        self._connection, self._id = connection, ctypes.c_uint64()
        self._closed = False
        granted = _abi.Granted(ctypes.sizeof(_abi.Granted))
        check(lib.gpuarb_queue_open(connection.pointer, contract, self._id, granted))
        self.warning = decoded(granted.warning)

    def _call(self, name: str, *arguments: object) -> None:
        check(getattr(lib, name)(self._connection.pointer, self._id, *arguments))

    def device_buffer(self, nbytes: int) -> Buffer:
        handle = Handle(self._connection, lib.gpuarb_buffer_free)
        self._call("gpuarb_device_alloc", size("nbytes", nbytes), handle.id)
        return Buffer(handle, nbytes)

    def host_buffer(self, nbytes: int) -> HostBuffer:
        handle, data = Handle(self._connection, lib.gpuarb_buffer_free), ctypes.c_void_p()
        self._call("gpuarb_host_alloc", size("nbytes", nbytes), handle.id, data)
        return HostBuffer(handle, nbytes, data.value or 0)

    def import_buffer(self, token: str) -> Buffer:
        """Takes the result of Buffer.export(). A host buffer's token gives a HostBuffer."""
        handle, data = Handle(self._connection, lib.gpuarb_buffer_free), ctypes.c_void_p()
        nbytes = ctypes.c_uint64()
        self._call("gpuarb_buffer_import", text("token", token), handle.id, nbytes, data)
        if data.value:
            return HostBuffer(handle, nbytes.value, data.value)
        return Buffer(handle, nbytes.value)

    def load_module(self, source: bytes | str | os.PathLike[str]) -> Module:
        """Takes the image itself as bytes, or else its path."""
        handle = Handle(self._connection, lib.gpuarb_module_unload)
        if isinstance(source, bytes):
            self._call("gpuarb_module_load", source, len(source), handle.id)
        else:
            self._call("gpuarb_module_load_file", text("the path", os.fspath(source)), handle.id)
        return Module(handle)

    def submit(self, *steps: Step, label: object = None, priority: int | None = None,
               deadline: float | None = None, deadline_at: float | None = None,
               after: Sequence[Job | str] = ()) -> Job:
        """Queues the steps as one job. after holds jobs, and tokens from Job.export()."""
        options = _job_options(self._connection, label, priority, deadline, deadline_at, after)
        job = Job(self._connection)
        self._call("gpuarb_submit", encode_steps(steps, self._connection), len(steps), options,
                   job._handle.id)
        return job

    def prepare(self, *steps: Step) -> Prepared:
        handle = Handle(self._connection, lib.gpuarb_prepared_free)
        self._call("gpuarb_prepare", encode_steps(steps, self._connection), len(steps), handle.id)
        return Prepared(handle)

    def close(self) -> None:
        """Cancels the queue's pending jobs. A queue whose daemon has gone is closed already."""
        if not self._closed:
            self._closed = True
            lib.gpuarb_queue_close(self._connection.pointer, self._id)

    def __enter__(self) -> HostedQueue:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
