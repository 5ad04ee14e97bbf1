#!/usr/bin/python3
"""Tests the Python package's declarations, hosted jobs, status and set, on the CPU back end."""
import asyncio
import ctypes
import errno
import gc
import json
import os
import subprocess
import threading
import unittest

import numpy

from tests.python.rig import ClientTest, Daemon, control, run_async, until
from tests.python_tests import BUILD, ROOT, main

import gpuarb
from gpuarb import Copy, Fill, Launch, _abi


class DeclarationsTest(unittest.TestCase):
    def test_layouts_and_constants_are_the_headers(self):
        claims = [f"GPUARB_{name} == {value}" for name, value in vars(_abi).items()
                  if name.isupper() and isinstance(value, int)]
        for tag in ("options", "contract", "granted", "arg", "step", "job_options",
                    "lease_options", "receipt"):
            ours = getattr(_abi, tag.title().replace("_", ""))
            claims.append(f"sizeof(struct gpuarb_{tag}) == {ctypes.sizeof(ours)}")
            claims += [f"offsetof(struct gpuarb_{tag}, {name.rstrip('_')}) == "
                       f"{getattr(ours, name).offset}" for name, _ in ours._fields_]
        source = "".join(f'_Static_assert({claim}, "");\n' for claim in claims)
        subprocess.run(["cc", "-fsyntax-only", "-include", ROOT / "client/include/gpuarb.h", "-xc",
                        "-"], input=source, text=True, check=True)

    def test_the_version_is_the_programs(self):
        self.assertEqual(control("--version").split()[1], gpuarb.__version__)

    def test_the_chart_has_the_same_version(self):
        lines = (ROOT / "configs/kubernetes/chart/Chart.yaml").read_text().splitlines()
        self.assertIn(f"version: {gpuarb.__version__}", lines)
        self.assertIn(f"appVersion: {gpuarb.__version__}", lines)


class JobsTest(ClientTest):
    def setUp(self):
        super().setUp()
        self.queue = self.client.hosted_queue("hosted")

    def test_a_kernel_changes_a_numpy_view(self):
        host, device = self.queue.host_buffer(256), self.queue.device_buffer(256)
        pixels = host.array(shape=(16, 16))
        pixels.flat = range(256)
        module = self.queue.load_module(BUILD / "kernels/brighten.so")
        brighten = Launch("brighten", [(device, 16), numpy.uint32(9), ctypes.c_uint32(240)], module,
                          elements=240)
        receipt = self.queue.submit(Copy(device, host), brighten, Copy(host, device),
                                    label="frame é").wait()
        self.assertEqual((receipt.outcome, receipt.label), ("ok", "frame é"))
        self.assertEqual(list(pixels.flat), [*range(16), *range(25, 256), *[255] * 9])

    def test_a_view_outlives_its_buffer_and_its_client(self):
        with gpuarb.Client() as client:
            queue = client.hosted_queue("brief")
            buffer = queue.host_buffer(1 << 20)
            queue.prepare(Fill(buffer, 1)).start().wait()
            view = buffer.array("uint16")[100:]
            buffer.free()
            self.assertRaisesRegex(gpuarb.Error, "was freed", queue.submit, Fill(buffer))
        del client, queue, buffer
        gc.collect()
        self.assertEqual(set(view), {0x0101})

    def test_errors_carry_the_reason(self):
        buffer = self.queue.device_buffer(16)
        with self.assertRaisesRegex(gpuarb.Error, "absent") as caught:
            self.queue.submit(Launch("absent", elements=1))
        self.assertEqual(caught.exception.errno, errno.ENOENT)
        self.assertRaises(gpuarb.Error, self.queue.submit, Fill(buffer, nbytes=17))
        self.assertRaisesRegex(gpuarb.Error, "priority", self.client.queue, "q", priority=100)
        for device in 7, "GPU-absent":
            self.assertRaisesRegex(gpuarb.Error, "device", self.client.queue, "q", device=device)
        self.assertRaises(ValueError, self.client.queue, "q", priority=1 << 32)
        self.assertRaises(ValueError, self.client.queue, "q\0", deadline=1)
        self.assertRaises(ValueError, self.client.queue, "q", deadline=float("nan"))
        self.assertRaisesRegex(TypeError, "C type", self.queue.submit, Launch("iota", [buffer, 1]))

    def test_waits_time_out_and_a_cancelled_job_raises(self):
        queue = self.client.hosted_queue("paused")
        control("pause", "paused")
        job = queue.submit(Fill(queue.device_buffer(16)))
        self.assertRaises(TimeoutError, job.wait, 0.01)

        async def wait_twice():
            with self.assertRaises(asyncio.TimeoutError):
                await asyncio.wait_for(job.receipt(), 0.01)
            waits = asyncio.gather(job.receipt(), job.receipt(), return_exceptions=True)
            job.cancel()
            return await waits

        self.assertEqual([failure.receipt.outcome for failure in run_async(wait_twice())],
                         ["cancelled"] * 2)

    def test_one_thread_waits_for_many_receipts(self):
        queue = self.client.hosted_queue("awaited")
        buffer = queue.device_buffer(16)
        control("pause", "awaited")
        jobs = [queue.submit(Fill(buffer), label=i) for i in range(600)]

        async def wait_for_all():
            threads = threading.active_count()
            receipts = asyncio.gather(*(job.receipt() for job in jobs))
            with self.assertRaises(gpuarb.Timeout):
                await jobs[0].receipt(timeout=0.01)
            self.assertLessEqual(threading.active_count(), threads + 1)
            control("resume", "awaited")
            return [receipt.label for receipt in await receipts]

        self.assertEqual(run_async(wait_for_all()), [str(i) for i in range(600)])

    def test_tokens_pass_a_buffer_and_a_job_to_another_client(self):
        with gpuarb.Client(context="chain") as first, gpuarb.Client(context="chain") as second:
            producer, consumer = first.hosted_queue("producer"), second.hosted_queue("consumer")
            frame, result = producer.device_buffer(64), consumer.host_buffer(64)
            job = producer.submit(Fill(frame, 7))
            self.assertRaisesRegex(gpuarb.Error, "another connection", consumer.submit,
                                   Fill(result), after=[job])
            consumer.submit(Copy(result, consumer.import_buffer(frame.export())),
                            after=[job.export()]).wait()
            self.assertEqual(bytes(result.view()), bytes([7] * 64))
            self.assertEqual(producer.import_buffer(result.export()).array()[63], 7)
            self.assertRaisesRegex(gpuarb.Error, "context", self.queue.import_buffer,
                                   frame.export())

    def test_a_forked_child_opens_queues_of_its_own(self):
        def run_a_job():
            queue = self.client.hosted_queue("child")
            return queue.submit(Fill(queue.device_buffer(16))).wait().outcome == "ok"

        self.in_child(run_a_job)
        self.assertEqual(self.queue.submit(Fill(self.queue.device_buffer(16))).wait().outcome, "ok")


class OperatorTest(ClientTest):
    def test_status_and_set_agree_with_gpuarbctl(self):
        queue = self.client.queue("tuned", cap=50)
        answer = self.client.set("tuned", priority=7, deadline=0.02, cap=None, skip_late=True,
                                 timeout="3s")
        asked = self.queue_status("tuned")["asked"]
        self.assertEqual(answer["queue"]["asked"], asked)
        self.assertEqual([asked[key] for key in ("priority", "deadline_ns", "timeout_ns")],
                         [7, 20_000_000, 3_000_000_000])
        self.assertTrue(asked["on_late"] == "skip" and not asked["cap"])
        printed = json.loads(control("status", "--json"))
        self.assertEqual(printed.keys(), self.client.status().keys())
        self.assertIn(asked, [listed["asked"] for listed in printed["queues"]])

        self.assertRaisesRegex(gpuarb.Error, "nobody", self.client.set, "nobody", priority=1)
        self.assertRaisesRegex(gpuarb.Error, "priority", self.client.set, "tuned", priorty=1)
        self.assertRaisesRegex(gpuarb.Error, "needs a term", self.client.set, "tuned")
        queue.close()
        until(lambda: not self.client.status()["queues"])

    def test_they_raise_without_a_daemon(self):
        with gpuarb.Client(os.environ["GPUARB_SOCKET"] + ".absent") as client:
            self.assertRaises(gpuarb.Unavailable, client.status)
            self.assertRaises(gpuarb.Unavailable, client.hosted_queue, "q")


if __name__ == "__main__":
    with Daemon("cpu"):
        main()
