"""Finds the driver's handle in each framework's stream."""
from __future__ import annotations

import ctypes
from typing import Protocol, Union

from gpuarb._values import size


class TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class CupyStream(Protocol):
    @property
    def ptr(self) -> int: ...


class ProtocolStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


Stream = Union[int, ctypes.c_void_p, TorchStream, CupyStream, ProtocolStream]


def handle_of(stream: Stream) -> int:
    if isinstance(stream, int):
        return size("stream", stream)
    if isinstance(stream, ctypes.c_void_p):
        return stream.value or 0
    for name in "cuda_stream", "ptr":
        handle = getattr(stream, name, None)
        if handle is not None:
            return int(handle)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"a {type(stream).__name__} is not a stream of PyTorch or CuPy, or a handle")
