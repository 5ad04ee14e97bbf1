"""A program in JAX. Its argument names a workload, and its standard input is its channel."""

import socket
import sys
from pathlib import Path

import jax

import molecules
import program
from channel import Channel


class JaxProgram(program.Program):
    @staticmethod
    def load(workload: str) -> program.Work:
        if jax.default_backend() != "gpu":
            raise RuntimeError("JAX has found no GPU")
        return molecules.WORKLOADS[workload]()

    @staticmethod
    def drain() -> None:
        jax.block_until_ready(jax.live_arrays())


def main() -> None:
    # Every trial then runs the kernels that the first trial compiled and autotuned.
    jax.config.update("jax_compilation_cache_dir", str(Path(__file__).with_name("jax-cache")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    program.run(JaxProgram, Channel(socket.socket(fileno=sys.stdin.fileno())), sys.argv[1])


if __name__ == "__main__":
    main()
