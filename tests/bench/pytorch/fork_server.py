"""Imports PyTorch once, which is slow, and then forks a fresh process for each program.

Its standard input is a packet socket. A request names a workload and the variables to set, and
carries the program's end of a channel; the answer is the program's pid. The fork server never
touches the GPU, so each program makes a context of its own, under the fork server's contract.
The process of a JAX workload executes a new interpreter, which does not have PyTorch loaded.
"""

import contextlib
import ctypes
import gc
import json
import os
import signal
import socket
import sys
import warnings
from pathlib import Path
from typing import NoReturn

import program
from channel import Channel

PR_SET_PDEATHSIG = 1
EXIT_TIMEOUT_S = 10


def become_program(connection: socket.socket, workload: str, variables: dict[str, str]) -> NoReturn:
    from torch_program import TorchProgram

    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.environ.update(variables)
    if workload.startswith("jax "):
        os.dup2(connection.fileno(), sys.stdin.fileno())
        connection.close()
        # By default JAX takes three quarters of the GPU's memory, so two programs would not fit.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        script = Path(__file__).with_name("jax_program.py")
        os.execv(sys.executable, [sys.executable, str(script), workload])
    program.run(TorchProgram, Channel(connection), workload)


def await_programs() -> None:
    """Waits for the programs, which exit once their channels close. Any left is killed with us."""
    signal.alarm(EXIT_TIMEOUT_S)
    with contextlib.suppress(ChildProcessError):
        os.wait()  # while SIGCHLD is ignored, this returns only when no child is left


def main() -> None:
    # Without this, a library that asks whether there is a GPU initialises CUDA before the fork.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    import torch_program  # noqa: F401

    # Some libraries start a thread when they are imported. Nothing here gives those threads work,
    # so forking is as safe as it is for PyTorch's own data loaders.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    gc.freeze()  # otherwise a collection in a program would copy the pages of every module
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(sys.stdin.fileno()))
    with contextlib.suppress(ConnectionError):
        requests.send(b"imported")
        while True:
            request, descriptors, _, _ = socket.recv_fds(requests, 4096, 1)
            if not request:
                break
            with socket.socket(fileno=descriptors[0]) as connection:
                pid = os.fork()
                if pid == 0:
                    requests.close()
                    become_program(connection, *json.loads(request))
            requests.send(str(pid).encode())
    await_programs()
    os._exit(0)  # unloading PyTorch takes seconds


if __name__ == "__main__":
    main()
