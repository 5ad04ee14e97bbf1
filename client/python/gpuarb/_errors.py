"""The library's errors as exceptions."""
from __future__ import annotations

import errno
from typing import TYPE_CHECKING

from gpuarb._abi import lib
from gpuarb._values import decoded

if TYPE_CHECKING:
    from gpuarb._receipts import Receipt


class Error(OSError):
    """A call failed. errno is the library's code, and strerror is the reason."""

    def __str__(self) -> str:
        return self.strerror or super().__str__()


class Unavailable(Error, ConnectionError):
    """There is no daemon, or it went away."""


class Timeout(Error, TimeoutError):
    """No grant or receipt came within the timeout."""


class Skipped(Error):
    """A request of a skip_late queue was not granted by its deadline."""


class Cancelled(Error):
    """A waiting request was cancelled by an operator, or its queue was closed."""


class JobFailed(Error):
    """A hosted job did not run to its end."""

    receipt: Receipt


class UnmanagedWarning(RuntimeWarning):
    """Requests run without the daemon."""


_KINDS: dict[int, type[Error]] = {
    errno.EPIPE: Unavailable, errno.ESHUTDOWN: Unavailable, errno.ECONNREFUSED: Unavailable,
    errno.ETIMEDOUT: Timeout, errno.ETIME: Skipped, errno.ECANCELED: Cancelled,
}


def check(result: int, *, connects: bool = False) -> None:
    """Raises if the result is an error. Call this in the thread that made the call."""
    if result < 0:
        kind = _KINDS.get(-result, Error)
        if connects and result == -errno.ENOENT:
            kind = Unavailable
        raise kind(-result, decoded(lib.gpuarb_error()))
