"""The declarations of gpuarb.h. A test compares the layouts with the header's."""
import ctypes
from ctypes import (POINTER, Structure, c_char, c_char_p, c_int, c_int32, c_int64, c_size_t,
                    c_uint32, c_uint64, c_void_p)
from typing import Any

LIBRARY = "libgpuarb-client.so.0"

ISOLATED = 1 << 0
SKIP_LATE, OUT_OF_ORDER, BUSY_POLL, EXCLUSIVE, OVERLAP = (1 << bit for bit in range(5))
OWN_PRIORITY, KEEP_WAITING = 1 << 0, 1 << 2
SUSPECT = 1 << 0
SLICEABLE = 1 << 0
STEP_LAUNCH, STEP_COPY, STEP_FILL = 1, 2, 3
NO_STREAM, CUDA, HIP, DEVICE_RUNTIME = range(4)
TOKEN_BYTES = 64

CuMask = c_uint64 * 16


class Options(Structure):
    _fields_ = [("size", c_uint32), ("flags", c_uint32), ("socket", c_char_p), ("name", c_char_p),
                ("context", c_char_p)]


class Contract(Structure):
    _fields_ = [("size", c_uint32), ("flags", c_uint32), ("name", c_char_p), ("device", c_char_p),
                ("priority", c_int32), ("cus", c_uint32), ("cu_mask", c_void_p),
                ("deadline_ns", c_int64), ("timeout_ns", c_int64), ("period_ns", c_int64),
                ("budget_ns", c_int64), ("weight", c_uint32), ("cap", c_uint32),
                ("memory_bytes", c_int64), ("min", c_uint32), ("unused", c_uint32)]


class Granted(Structure):
    _fields_ = [("size", c_uint32), ("device", c_uint32), ("cu_mask", CuMask),
                ("timeout_ns", c_int64), ("warning", c_char * 256)]


class Arg(Structure):
    _fields_ = [("buffer", c_uint64), ("offset", c_uint64), ("value", c_char_p),
                ("value_bytes", c_size_t)]


class Step(Structure):
    _fields_ = [("size", c_uint32), ("kind", c_uint32), ("module", c_uint64), ("kernel", c_char_p),
                ("grid", c_uint32 * 3), ("block", c_uint32 * 3), ("elements", c_uint64),
                ("args", POINTER(Arg)), ("arg_count", c_uint32), ("shared_bytes", c_uint32),
                ("to", c_uint64), ("to_offset", c_uint64), ("from_", c_uint64),
                ("from_offset", c_uint64), ("bytes", c_uint64), ("value", c_uint64),
                ("flags", c_uint32), ("offset_arg", c_uint32)]


class JobOptions(Structure):
    _fields_ = [("size", c_uint32), ("flags", c_uint32), ("priority", c_int32), ("cus", c_uint32),
                ("cu_mask", c_void_p), ("deadline_ns", c_int64), ("after", POINTER(c_uint64)),
                ("after_count", c_size_t), ("patches", c_void_p), ("patch_count", c_size_t),
                ("deadline_at_ns", c_int64), ("label", c_char_p)]


class LeaseOptions(Structure):
    _fields_ = [("size", c_uint32), ("flags", c_uint32), ("deadline_ns", c_int64),
                ("priority", c_int32), ("runtime", c_uint32), ("stream", c_void_p),
                ("deadline_at_ns", c_int64), ("label", c_char_p)]


class Receipt(Structure):
    _fields_ = [("size", c_uint32), ("flags", c_uint32), ("job", c_uint64), ("queue", c_uint64),
                ("outcome", c_uint32), ("error", c_int32), ("release_ns", c_int64),
                ("grant_ns", c_int64), ("start_ns", c_int64), ("end_ns", c_int64),
                ("deadline_ns", c_int64), ("held_ns", c_int64), ("held_by", c_char * 64),
                ("cu_mask", CuMask), ("reason", c_char * 256), ("steps", c_void_p),
                ("max_steps", c_uint32), ("step_count", c_uint32), ("label", c_char * 128)]


_pointer, _handle, _ns = c_void_p, c_uint64, c_int64
_out_pointer, _out_handle = POINTER(c_void_p), POINTER(c_uint64)

# Each function's result, and then its parameters.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "error": (c_char_p,),
    "outcome_name": (c_char_p, c_uint32),
    "connect": (c_int, POINTER(Options), _out_pointer),
    "disconnect": (None, _pointer),
    "queue_open": (c_int, _pointer, POINTER(Contract), _out_handle, POINTER(Granted)),
    "queue_close": (c_int, _pointer, _handle),
    "device_alloc": (c_int, _pointer, _handle, c_uint64, _out_handle),
    "host_alloc": (c_int, _pointer, _handle, c_uint64, _out_handle, _out_pointer),
    "buffer_free": (c_int, _pointer, _handle),
    "buffer_export": (c_int, _pointer, _handle, c_char_p),
    "buffer_import": (c_int, _pointer, _handle, c_char_p, _out_handle, POINTER(c_uint64),
                      _out_pointer),
    "module_load": (c_int, _pointer, _handle, c_char_p, c_size_t, _out_handle),
    "module_load_file": (c_int, _pointer, _handle, c_char_p, _out_handle),
    "module_unload": (c_int, _pointer, _handle),
    "submit": (c_int, _pointer, _handle, POINTER(Step), c_size_t, POINTER(JobOptions), _out_handle),
    "prepare": (c_int, _pointer, _handle, POINTER(Step), c_size_t, _out_handle),
    "prepared_free": (c_int, _pointer, _handle),
    "start": (c_int, _pointer, _handle, POINTER(JobOptions), _out_handle),
    "cancel": (c_int, _pointer, _handle),
    "job_export": (c_int, _pointer, _handle, c_char_p),
    "job_import": (c_int, _pointer, c_char_p, _out_handle),
    "wait": (c_int, _pointer, _handle, _ns, POINTER(Receipt)),
    "watch": (c_int, _pointer, _handle),
    "wait_watched": (c_int, _pointer, _ns, _out_handle, c_size_t, POINTER(c_size_t)),
    "discard": (c_int, _pointer, _handle),
    "request_queue_open": (c_int, POINTER(Options), POINTER(Contract), _out_pointer,
                           POINTER(Granted)),
    "request_queue_close": (None, _pointer),
    "request_queue_free": (None, _pointer),
    "request_begin": (c_int, _pointer, POINTER(LeaseOptions), _ns, _out_pointer),
    "request_await": (c_int, _pointer, _ns),
    "request_end": (c_int, _pointer),
    "request_wait": (c_int, _pointer, _ns, POINTER(Receipt)),
    "request_lease": (c_void_p, _pointer, _out_handle),
    "request_warning": (c_char_p, _pointer),
    "request_free": (None, _pointer),
    "status": (c_int, c_char_p, _out_pointer),
    "set": (c_int, c_char_p, c_char_p, c_char_p, c_char_p, _out_pointer),
    "text_free": (None, _pointer),
}


def _load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(LIBRARY)
        for name, (result, *parameters) in PROTOTYPES.items():
            function = getattr(library, f"gpuarb_{name}")
            function.restype, function.argtypes = result, parameters
    except (OSError, AttributeError) as error:
        raise ImportError(f"gpuarb needs {LIBRARY} from this release or a later one: install "
                          f"gpuarb, or add its lib folder to LD_LIBRARY_PATH ({error})") from None
    return library


lib = _load()
