"""Receipts, and waiting for them."""
from __future__ import annotations

import abc
import ctypes
import errno
import threading
from dataclasses import dataclass

from gpuarb import _abi, _waiting, _watching
from gpuarb._abi import lib
from gpuarb._errors import check
from gpuarb._values import decoded


@dataclass(frozen=True)
class Receipt:
    """How a job went. Instants are as of time.monotonic_ns(), or 0 if it did not get that far."""

    outcome: str  # "ok", "late", "skipped", "cancelled", "failed" or "unmanaged"
    label: str
    release_ns: int
    grant_ns: int
    start_ns: int
    end_ns: int
    deadline_ns: int
    held_ns: int
    held_by: str
    errno: int  # 0 if the job ran to its end
    reason: str
    suspect: bool

    @property
    def latency(self) -> float:
        """The seconds from the job's release to its end."""
        return max(self.end_ns - self.release_ns, 0) / 1e9


def _convert(raw: _abi.Receipt) -> Receipt:
    return Receipt(decoded(lib.gpuarb_outcome_name(raw.outcome)), decoded(raw.label),
                   raw.release_ns, raw.grant_ns, raw.start_ns, raw.end_ns, raw.deadline_ns,
                   raw.held_ns, decoded(raw.held_by), -raw.error, decoded(raw.reason),
                   bool(raw.flags & _abi.SUSPECT))


class HasReceipt(abc.ABC):
    """The library hands out a receipt once. This keeps it for any number of waiters."""

    _raw: _abi.Receipt | None = None  # Ctrl-C may come between collecting and converting it
    _receipt: Receipt | None = None

    def __init__(self) -> None:
        self._collecting = threading.Lock()

    @abc.abstractmethod
    def _collect(self, timeout_ns: int, raw: _abi.Receipt) -> int:
        """Makes the library's call."""

    @abc.abstractmethod
    def _source(self) -> _watching.Source:
        """Says which job to watch."""

    def _poll_receipt(self, timeout_ns: int) -> bool:
        if self._receipt is None and (timeout_ns or not self._collecting.locked()):
            with self._collecting:
                self._raw = self._raw or _abi.Receipt(ctypes.sizeof(_abi.Receipt))
                result = 0 if self._raw.outcome else self._collect(timeout_ns, self._raw)
                if result != -errno.ETIMEDOUT:
                    check(result)
                    self._receipt = _convert(self._raw)
        return self._receipt is not None

    def _result(self) -> Receipt:
        assert self._receipt is not None
        return self._receipt

    def wait(self, timeout: float | None = None) -> Receipt:
        """Waits until the work has run. After Timeout or Ctrl-C, the work goes on."""
        _waiting.wait(self._poll_receipt, _waiting.deadline_of(timeout), "receipt")
        return self._result()

    async def receipt(self, timeout: float | None = None) -> Receipt:
        """Like wait(), for asyncio. Cancelling the task does not cancel the work."""
        if not self._poll_receipt(0):
            await _watching.wait(self._poll_receipt, self._source(), _waiting.deadline_of(timeout),
                                 "receipt")
        return self._result()
