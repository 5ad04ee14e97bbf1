"""The steps of a hosted job."""
from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any, Sequence, Union

from gpuarb import _abi
from gpuarb._memory import Buffer, Connection, Module
from gpuarb._values import size, text, uint32

_STEP_SIZE = ctypes.sizeof(_abi.Step)


def _encode_sizes(name: str, sizes: int | Sequence[int]) -> tuple[int, ...]:
    listed = sizes if isinstance(sizes, Sequence) else [sizes]
    if len(listed) > 3:
        raise ValueError(f"{name} has at most three dimensions")
    return tuple(uint32(name, each) for each in listed)


def _encode_arg(arg: Any, connection: Connection) -> _abi.Arg:
    if isinstance(arg, Buffer):
        return _abi.Arg(arg._id_for(connection))
    if isinstance(arg, tuple) and len(arg) == 2 and isinstance(arg[0], Buffer):
        return _abi.Arg(arg[0]._id_for(connection), size("an offset", arg[1]))
    try:
        value = memoryview(arg).tobytes()
    except TypeError:
        raise TypeError("a kernel's argument is a buffer, or a value with a C type such as "
                        f"numpy.float32(2) or ctypes.c_uint32(2), and not {arg!r}") from None
    return _abi.Arg(value=value, value_bytes=len(value))


@dataclass(frozen=True)
class Launch:
    """Runs a kernel of the module, or a built-in kernel.

    An argument is a Buffer, a (Buffer, offset) pair, or a NumPy or ctypes value. Give a grid, or
    the number of elements that need a thread each. slice_arg is the index of the argument that
    makes the launch sliceable.
    """

    kernel: str
    args: Sequence[object] = ()
    module: Module | None = None
    grid: int | Sequence[int] = ()
    block: int | Sequence[int] = ()
    elements: int = 0
    shared_bytes: int = 0
    slice_arg: int | None = None

    def _encode(self, connection: Connection) -> _abi.Step:
        args = [_encode_arg(arg, connection) for arg in self.args]
        return _abi.Step(
            _STEP_SIZE, _abi.STEP_LAUNCH, self.module._id_for(connection) if self.module else 0,
            text("kernel", self.kernel), _encode_sizes("grid", self.grid),
            _encode_sizes("block", self.block), size("elements", self.elements),
            (_abi.Arg * len(args))(*args), len(args), uint32("shared_bytes", self.shared_bytes),
            flags=0 if self.slice_arg is None else _abi.SLICEABLE,
            offset_arg=uint32("slice_arg", self.slice_arg or 0))


@dataclass(frozen=True)
class Copy:
    """Copies between buffers of either kind; by default, all of the source from its offset on."""

    to: Buffer
    source: Buffer
    nbytes: int | None = None
    to_offset: int = 0
    source_offset: int = 0

    def _encode(self, connection: Connection) -> _abi.Step:
        nbytes = self.source.nbytes - self.source_offset if self.nbytes is None else self.nbytes
        return _abi.Step(
            _STEP_SIZE, _abi.STEP_COPY, to=self.to._id_for(connection),
            to_offset=size("to_offset", self.to_offset), from_=self.source._id_for(connection),
            from_offset=size("source_offset", self.source_offset), bytes=size("nbytes", nbytes))


@dataclass(frozen=True)
class Fill:
    """Sets each byte to the value; by default, in all of the buffer from the offset on."""

    to: Buffer
    value: int = 0
    nbytes: int | None = None
    offset: int = 0

    def _encode(self, connection: Connection) -> _abi.Step:
        nbytes = self.to.nbytes - self.offset if self.nbytes is None else self.nbytes
        return _abi.Step(
            _STEP_SIZE, _abi.STEP_FILL, to=self.to._id_for(connection),
            to_offset=size("offset", self.offset), bytes=size("nbytes", nbytes),
            value=size("value", self.value))


Step = Union[Launch, Copy, Fill]


def encode_steps(steps: Sequence[Step], connection: Connection) -> ctypes.Array[_abi.Step]:
    for step in steps:
        if not isinstance(step, (Launch, Copy, Fill)):
            raise TypeError(f"a step is a Launch, a Copy or a Fill, and not {step!r}")
    return (_abi.Step * len(steps))(*(step._encode(connection) for step in steps))
