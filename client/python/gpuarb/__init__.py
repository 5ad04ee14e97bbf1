"""Requests and hosted jobs under gpuarbd, through libgpuarb-client.

Durations are seconds, and instants are those of time.monotonic(). A name that ends in _ns is in
nanoseconds instead.
"""
from gpuarb._client import Client
from gpuarb._errors import (Cancelled, Error, JobFailed, Skipped, Timeout, Unavailable,
                            UnmanagedWarning)
from gpuarb._hosted import HostedQueue, Job, Prepared
from gpuarb._memory import Buffer, HostBuffer, Module
from gpuarb._receipts import Receipt
from gpuarb._requests import Queue, Request
from gpuarb._steps import Copy, Fill, Launch
from gpuarb._streams import Stream

__version__ = "0.2.0"
__all__ = [
    "Buffer", "Cancelled", "Client", "Copy", "Error", "Fill", "HostBuffer", "HostedQueue", "Job",
    "JobFailed", "Launch", "Module", "Prepared", "Queue", "Receipt", "Request", "Skipped", "Stream",
    "Timeout", "Unavailable", "UnmanagedWarning",
]
