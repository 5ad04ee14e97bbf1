"""Converts Python's values to C's. ctypes alone would wrap large numbers and cut text at a NUL."""
from __future__ import annotations

import math
import operator
import os


def _in_range(name: str, value: int, low: int, high: int) -> int:
    number = operator.index(value)
    if not low <= number < high:
        raise ValueError(f"{name} is out of range: {value}")
    return number


def int32(name: str, value: int) -> int:
    return _in_range(name, value, -1 << 31, 1 << 31)


def uint32(name: str, value: int) -> int:
    return _in_range(name, value, 0, 1 << 32)


def size(name: str, value: int) -> int:
    return _in_range(name, value, 0, 1 << 63)


def nanoseconds(name: str, seconds: float | None) -> int:
    """Gives 0 for None. The library reads 0 as "none", so no other value may round to it."""
    if seconds is None:
        return 0
    if not 0 <= seconds < 9e9:
        raise ValueError(f"{name} must be a number of seconds from 0 on, and is {seconds}")
    return math.floor(seconds * 1e9 + 0.5) or 1


def text(name: str, value: object) -> bytes | None:
    """Takes any object that has a text form, such as a number, a UUID or a path."""
    if value is None:
        return None
    encoded = value if isinstance(value, bytes) else os.fsencode(str(value))
    if 0 in encoded:
        raise ValueError(f"{name} contains a NUL character")
    return encoded


def decoded(value: bytes) -> str:
    return value.decode(errors="replace")
