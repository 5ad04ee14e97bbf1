#!/usr/bin/python3
"""Tests requests that name streams, under the gate: on the CUDA double, or on HIP's stand-in."""
import asyncio
import ctypes
import os
import signal
import subprocess
import sys
import threading
import types
import uuid
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_void_p

from tests.python.rig import CONTROL, ClientTest, Daemon, control, run_async, until, until_async
from tests.python_tests import BUILD, main

import gpuarb

HIP = os.environ.get("GPUARB_HIP_LIBRARY")


def succeed(result):
    assert result == 0, f"the runtime returned {result}"


class Cuda:
    def __init__(self):
        self.driver, self.context = ctypes.CDLL("libcuda.so.1"), c_void_p()
        succeed(self.driver.cuInit(0))
        succeed(self.driver.cuDevicePrimaryCtxRetain(byref(self.context), 0))
        succeed(self.driver.cuCtxSetCurrent(self.context))

    def stream(self):
        stream = c_void_p()
        succeed(self.driver.cuStreamCreateWithPriority(byref(stream), 1, 0))
        return stream

    def launch(self, stream, microseconds=50):
        succeed(self.driver.cuCtxSetCurrent(self.context))
        succeed(self.driver.cuLaunchKernel(c_void_p(microseconds), 1, 1, 1, 1, 1, 1, 0, stream,
                                           None, None))


class Hip:
    def __init__(self):
        self.runtime = ctypes.CDLL(HIP, ctypes.RTLD_GLOBAL)
        module, self.function, self.buffer = c_void_p(), c_void_p(), c_void_p()
        self.image = (BUILD / "kernels/builtin.hipfb").read_bytes()
        succeed(self.runtime.hipModuleLoadData(byref(module), self.image))
        succeed(self.runtime.hipModuleGetFunction(byref(self.function), module, b"iota"))
        succeed(self.runtime.hipMalloc(byref(self.buffer), c_size_t(256)))

    def stream(self):
        stream = c_void_p()
        succeed(self.runtime.hipStreamCreateWithFlags(byref(stream), 1))
        return stream

    def launch(self, stream):
        values = self.buffer, ctypes.c_uint32(0), ctypes.c_uint32(64)
        succeed(self.runtime.hipModuleLaunchKernel(
            self.function, 1, 1, 1, 64, 1, 1, 0, stream,
            (c_void_p * 3)(*map(ctypes.addressof, values)), None))


class StreamsTest(ClientTest):
    """A request that held its own thread would fail at the queue's timeout, so none may fail."""

    @classmethod
    def setUpClass(cls):
        cls.gpu = Hip() if HIP else Cuda()
        cls.first, cls.second, cls.side = (cls.gpu.stream() for _ in range(3))

    def setUp(self):
        super().setUp()
        self.names = {level: f"{level}-{uuid.uuid4().hex[:8]}" for level in ("low", "high")}
        self.low = self.client.queue(self.names["low"], priority=10)
        self.high = self.client.queue(self.names["high"], priority=50)

    def launches(self):
        gates = (self.queue_status(name)["gate"] for name in self.names.values())
        return [gate["launches"]["plain"] if gate else 0 for gate in gates]

    def pending(self, level):
        return self.queue_status(self.names[level])["pending"]

    def assert_ok(self, *requests):
        self.assertEqual([request.wait().outcome for request in requests], ["ok"] * len(requests))

    def test_every_kind_of_stream_is_taken(self):
        handle = self.first.value
        for stream in (self.first, handle, types.SimpleNamespace(cuda_stream=handle),
                       types.SimpleNamespace(ptr=handle),
                       types.SimpleNamespace(__cuda_stream__=lambda: (0, handle)), 0):
            with self.high.request(stream) as request:
                self.gpu.launch(self.first if stream else None)
            self.assert_ok(request)
        self.assertEqual(self.launches(), [0, 6])
        self.assertRaises(TypeError, self.high.request, "stream")

    def test_a_launch_belongs_to_the_request_that_names_its_stream(self):
        with self.low.request(self.first) as low, self.high.request(self.second) as high:
            for stream in self.first, self.second, self.first, self.first:
                self.gpu.launch(stream)
            with ThreadPoolExecutor() as pool:
                pool.submit(self.gpu.launch, self.second).result()
        self.assert_ok(low, high)
        self.assertEqual(self.launches(), [3, 2])

    def test_a_waiting_request_holds_no_launch_of_a_running_one(self):
        async def bulk():
            async with self.low.request(self.first, priority=5) as request:
                self.gpu.launch(self.first)
            return request

        async def scenario():
            async with self.high.request(self.first, priority=60) as high:
                task = asyncio.create_task(bulk())
                await until_async(lambda: self.pending("low"))
                self.gpu.launch(self.first)
                self.gpu.launch(self.side)
                await asyncio.to_thread(self.gpu.launch, self.side)
            return high, await task

        self.assert_ok(*run_async(scenario()))
        self.assertEqual(self.launches(), [1, 3])

    def test_tasks_of_one_queue_interleave_their_launches(self):
        async def serve(stream, priority):
            async with self.high.request(stream, priority=priority) as request:
                for target in stream, self.side, stream:
                    await asyncio.sleep(0.001)
                    self.gpu.launch(target)
            return await request.receipt()

        async def scenario():
            streams = [self.gpu.stream() for _ in range(12)]
            return await asyncio.gather(*map(serve, streams, [1, 2, 3, 4] * 3))

        self.assertEqual([receipt.outcome for receipt in run_async(scenario())], ["ok"] * 12)
        self.assertEqual(self.launches(), [0, 36])

    def test_an_urgent_request_holds_another_threads_request_of_its_queue(self):
        opened, go, launched = (threading.Event() for _ in range(3))

        def bulk():
            with self.high.request(self.first, priority=1) as request:
                opened.set()
                go.wait()
                self.gpu.launch(self.first)
                launched.set()
            return request

        with ThreadPoolExecutor() as pool:
            future = pool.submit(bulk)
            opened.wait()
            with self.high.request(self.second, priority=60) as urgent:
                until(lambda: self.pending("high") == 2)
                go.set()
                self.gpu.launch(self.side)
                self.assertFalse(launched.wait(0.05))
            self.assert_ok(urgent, future.result())

    def test_a_cancelled_task_ends_its_open_request(self):
        async def serve():
            async with self.high.request(self.first):
                self.gpu.launch(self.first)
                await asyncio.Event().wait()

        async def scenario():
            task = asyncio.create_task(serve())
            await until_async(lambda: self.launches()[1])
            task.cancel()
            async with self.low.request(self.second, priority=5) as request:
                self.gpu.launch(self.second)
            return request

        self.assert_ok(run_async(scenario()))
        self.assertEqual(self.queue_status(self.names["high"])["ok"], 1)

    def test_ctrl_c_ends_a_waiting_event_loop(self):
        async def serve():
            async with self.low.request(self.first, priority=5):
                self.fail("a paused queue's request was entered")

        control("pause", self.names["low"])
        self.addCleanup(signal.signal, signal.SIGINT,
                        signal.signal(signal.SIGINT, signal.default_int_handler))
        threading.Thread(target=lambda: until(lambda: self.pending("low"))
                         and os.kill(os.getpid(), signal.SIGINT)).start()
        self.assertRaises(KeyboardInterrupt, run_async, serve())
        until(lambda: not self.pending("low"))
        self.gpu.launch(self.first)

    def test_a_fork_leaves_the_parents_request_open(self):
        def is_served():
            with self.high.request(priority=60) as own:
                pass
            return own.wait().outcome == "ok"

        with self.high.request(self.first) as request:
            self.in_child(lambda: until(is_served))
            self.gpu.launch(self.first)
        self.assert_ok(request)

    def test_a_short_request_ends_before_an_earlier_long_one(self):
        if HIP:
            self.skipTest("only the CUDA double has a kernel that waits to be released")
        with self.high.request(self.first) as long:
            self.gpu.launch(self.first, 1 << 40)
        try:
            with self.high.request(self.second) as short:
                self.gpu.launch(self.second)
            self.assert_ok(short)
            self.assertRaises(gpuarb.Timeout, long.wait, 0)
        finally:
            self.gpu.driver.double_unblock()
        self.assert_ok(long)


def run_under_the_gate():
    if not HIP:
        os.environ["LD_LIBRARY_PATH"] = str(BUILD / "tests/gate")
    with Daemon("hip" if HIP else "cuda"):
        return subprocess.run([CONTROL, "run", "--strict", "--", sys.executable, __file__,
                               "gated"]).returncode


if __name__ == "__main__":
    sys.exit(main() if sys.argv[1:] == ["gated"] else run_under_the_gate())
