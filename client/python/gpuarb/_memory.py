"""The daemon's objects that hosted jobs use.

Each object keeps what it depends on alive, and is freed when nothing refers to it. So a NumPy view
is never left pointing at unmapped memory, and no thread ever uses a freed connection.
"""
from __future__ import annotations

import ctypes
import errno
from typing import TYPE_CHECKING, Any, Callable, Sequence

from gpuarb import _abi
from gpuarb._abi import lib
from gpuarb._errors import Error, check
from gpuarb._values import decoded

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


class Connection:
    _disconnect = staticmethod(lib.gpuarb_disconnect)

    def __init__(self, options: _abi.Options) -> None:
        self.pointer = ctypes.c_void_p()
        check(lib.gpuarb_connect(options, self.pointer), connects=True)

    def __del__(self) -> None:
        self._disconnect(self.pointer)


class Handle:
    """The library's call writes the id, so that an interruption after the call leaks nothing."""

    def __init__(self, connection: Connection, free: Callable[..., int]) -> None:
        self.connection, self.id, self._free = connection, ctypes.c_uint64(), free

    def export(self, function: Callable[..., int]) -> str:
        token = ctypes.create_string_buffer(_abi.TOKEN_BYTES)
        check(function(self.connection.pointer, self.id, token))
        return decoded(token.value)

    def __del__(self) -> None:
        if self.id:
            self._free(self.connection.pointer, self.id)


class Resource:
    def __init__(self, handle: Handle) -> None:
        self._held: Handle | None = handle

    @property
    def _handle(self) -> Handle:
        handle = self._held
        if handle is None:
            raise Error(errno.ESTALE, f"the {type(self).__name__} was freed")
        return handle

    def _id_for(self, connection: Connection) -> int:
        """Another daemon may have given the same id to another object."""
        handle = self._handle
        if handle.connection is not connection:
            raise Error(errno.ESTALE, f"the {type(self).__name__} belongs to another connection")
        return handle.id.value

    def free(self) -> None:
        """Frees the object as soon as no job and no view uses it."""
        self._held = None


class Module(Resource):
    """Kernels, from HostedQueue.load_module()."""


class Buffer(Resource):
    """Memory that hosted jobs use."""

    def __init__(self, handle: Handle, nbytes: int) -> None:
        super().__init__(handle)
        self.nbytes = nbytes

    def export(self) -> str:
        """Returns a token for HostedQueue.import_buffer(), in a process of the same context."""
        return self._handle.export(lib.gpuarb_buffer_export)


class HostBuffer(Buffer):
    """Pinned memory that both the program and its jobs reach, with no copy."""

    def __init__(self, handle: Handle, nbytes: int, address: int) -> None:
        super().__init__(handle, nbytes)
        self._address = address

    def view(self) -> memoryview:
        memory = (ctypes.c_ubyte * self.nbytes).from_address(self._address)
        setattr(memory, "owner", self._handle)
        return memoryview(memory).cast("B")

    def array(self, dtype: DTypeLike = "uint8", shape: int | Sequence[int] = -1) -> NDArray[Any]:
        """Returns a NumPy view of the whole buffer."""
        import numpy

        return numpy.frombuffer(self.view(), dtype).reshape(shape)
