"""A private gpuarbd for the tests of the Python package. Import this module before gpuarb."""
import asyncio
import ctypes
import os
import subprocess
import sys
import tempfile
import time
import unittest

from tests.python_tests import BUILD, ROOT

TIMEOUT_S = 30
CONTROL = BUILD / "bin/gpuarbctl"

# The loader then finds the library by its soname, as it would find an installed copy.
ctypes.CDLL(BUILD / "lib/libgpuarb-client.so.0")
sys.path.insert(0, str(ROOT / "client/python"))


def until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return value


async def until_async(condition):
    return await asyncio.to_thread(until, condition)


def run_async(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, TIMEOUT_S))


def control(*arguments):
    return subprocess.run([CONTROL, *arguments], check=True, stdout=subprocess.PIPE,
                          text=True).stdout


class Daemon:
    """Programs that this process starts find the daemon through $GPUARB_SOCKET."""

    def __init__(self, backend):
        self.folder = tempfile.TemporaryDirectory(prefix="gpuarb-")
        self.backend, self.process = backend, None
        os.environ["GPUARB_SOCKET"] = f"{self.folder.name}/socket"

    def start(self):
        self.process = subprocess.Popen(
            [BUILD / "bin/gpuarbd", "--backend", self.backend, "--config", "/dev/stdin",
             "--socket", os.environ["GPUARB_SOCKET"]], stdin=subprocess.PIPE)
        self.process.stdin.write(b'{"log_level": "error", "silence_timeout": "10s"}')
        self.process.stdin.close()
        until(lambda: subprocess.run([CONTROL, "status"], capture_output=True).returncode == 0)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        self.folder.cleanup()


class ClientTest(unittest.TestCase):
    def setUp(self):
        import gpuarb

        self.client = self.enterContext(gpuarb.Client())

    def queue_status(self, name):
        queue, = (queue for queue in self.client.status()["queues"] if queue["name"] == name)
        return queue

    def in_child(self, function):
        """Runs the function in a forked child, which must return true."""
        pid = os.fork()
        if pid == 0:
            status = 1
            try:
                status = 0 if function() else 2
            finally:
                os._exit(status)
        self.assertEqual(os.waitpid(pid, 0)[1], 0)
