#!/usr/bin/python3
"""Tests the Python package's requests with no stream and no gate, on the CPU back end."""
import asyncio
import contextlib
import json
import os
import signal
import threading
import time
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from tests.python.rig import ClientTest, Daemon, control, run_async, until, until_async
from tests.python_tests import main

import gpuarb
from gpuarb._abi import lib

DAEMON = Daemon("cpu")


def outcome_of(queue, **terms):
    with queue.request(**terms) as request:
        pass
    return request.wait().outcome


class RequestsTest(ClientTest):
    def setUp(self):
        super().setUp()
        self.name = f"q{uuid.uuid4().hex[:8]}"
        self.queue = self.client.queue(self.name, priority=10)

    def pending(self):
        return self.queue_status(self.name)["pending"]

    def test_one_thread_keeps_many_requests_open(self):
        with contextlib.ExitStack() as stack:
            requests = [stack.enter_context(self.queue.request(label=i)) for i in range(40)]
            until(lambda: self.pending() == 40)
        receipts = [request.wait() for request in requests]
        self.assertEqual([(each.outcome, each.label) for each in receipts],
                         [("ok", str(i)) for i in range(40)])

    def test_an_urgent_request_overtakes_hundreds(self):
        order = []

        async def serve(label, priority):
            async with self.queue.request(label=label, priority=priority):
                order.append(label)
                await asyncio.sleep(0)

        async def scenario():
            async with self.queue.request(priority=30):
                await until_async(self.pending)  # the pregrant is gone by then
                tasks = [asyncio.create_task(serve("bulk", 1)) for _ in range(150)]
                tasks.append(asyncio.create_task(serve("default", None)))
                await until_async(lambda: self.pending() == 152)
                await serve("urgent", 40)
            await asyncio.gather(*tasks)

        run_async(scenario())
        self.assertEqual(order, ["urgent", "default", *["bulk"] * 150])

    def wait_in_tasks(self, count, release):
        """Calls release() once that many tasks wait for grants, and returns their outcomes."""
        async def serve():
            async with self.queue.request(priority=1) as request:
                await asyncio.sleep(0)
            return (await request.receipt()).outcome

        async def scenario():
            threads = threading.active_count()
            tasks = asyncio.gather(*(serve() for _ in range(count)))
            await until_async(lambda: self.pending() == count)
            self.assertLessEqual(threading.active_count(), threads + 2)  # until_async() has one
            release()
            return set(await tasks)

        control("pause", self.name)
        return run_async(scenario())

    def test_one_thread_waits_for_a_thousand_tasks(self):
        self.assertEqual(self.wait_in_tasks(1000, lambda: control("resume", self.name)), {"ok"})

    def test_a_task_behind_an_equal_request_does_not_block_the_event_loop(self):
        async def serve(priority):
            async with self.queue.request(priority=priority):
                pass

        async def scenario():
            tasks = asyncio.gather(*map(serve, (1, 1, 1, 2)))
            await until_async(lambda: self.pending() == 4)
            control("resume", self.name)
            await tasks
            await serve(2)

        control("pause", self.name)
        begin = mock.Mock(wraps=lib.gpuarb_request_begin)
        with mock.patch.object(lib, "gpuarb_request_begin", begin):
            run_async(scenario())
        may_block = [call.args[2] > 0 for call in begin.call_args_list]
        self.assertEqual(may_block, [True, False, False, True, True])

    def test_waiting_tasks_outlive_the_daemon(self):
        self.addCleanup(DAEMON.start)
        with self.assertWarns(gpuarb.UnmanagedWarning):
            self.assertEqual(self.wait_in_tasks(20, DAEMON.kill), {"unmanaged"})

    def test_closing_the_queue_ends_the_waits_of_tasks(self):
        self.assertRaises(gpuarb.Cancelled, self.wait_in_tasks, 1, self.queue.close)

    def test_a_request_has_its_own_deadline(self):
        with self.queue.request(deadline=5) as request:
            pass
        self.assertEqual(request.wait().deadline_ns - request.wait().release_ns, 5_000_000_000)
        self.assertEqual(outcome_of(self.queue, deadline_at=time.monotonic() - 1), "late")
        self.client.set(self.name, skip_late=True)
        with self.assertRaisesRegex(gpuarb.Skipped, "deadline"):
            outcome_of(self.queue, deadline_at=time.monotonic() - 1)

    def test_a_label_reaches_the_trace_and_explain(self):
        label = ('"%s é\\' * 18) + "x"
        self.assertEqual(len(label.encode()), 127)
        with self.queue.request(label=label) as request:
            pass
        self.assertEqual(request.wait().label, label)
        trace = f"{DAEMON.folder.name}/trace.jsonl"
        control("record", "--last", "1min", "-o", trace)
        with open(trace) as lines:
            self.assertIn(label, [json.loads(line).get("label") for line in lines])
        self.assertIn(f'"{label}"', control("explain", self.name))
        explained = json.loads(control("explain", self.name, "--trace", trace, "--json"))
        self.assertEqual(explained["worst"]["label"], label)
        for bad in label + "x", "two\nlines", b"\xff":
            self.assertRaisesRegex(gpuarb.Error, "label", outcome_of, self.queue, label=bad)

    def test_a_timeout_or_a_cancelled_task_withdraws_the_request(self):
        async def enter():
            async with self.queue.request(priority=1):
                self.fail("a held request was entered")

        async def scenario():
            task = asyncio.create_task(enter())
            await until_async(lambda: self.pending() == 1)
            task.cancel()
            with self.assertRaises(asyncio.CancelledError):
                await task

        control("pause", self.name)
        self.assertRaises(gpuarb.Timeout, outcome_of, self.queue, priority=1, timeout=0.01)
        until(lambda: self.pending() == 0)
        run_async(scenario())
        until(lambda: self.pending() == 0)

    def test_ctrl_c_withdraws_the_request(self):
        control("pause", self.name)
        self.addCleanup(signal.signal, signal.SIGINT,
                        signal.signal(signal.SIGINT, signal.default_int_handler))
        threading.Thread(target=lambda: until(self.pending)
                         and os.kill(os.getpid(), signal.SIGINT)).start()
        self.assertRaises(KeyboardInterrupt, outcome_of, self.queue, priority=1)
        until(lambda: self.pending() == 0)

    def test_closing_the_client_ends_a_wait(self):
        control("pause", self.name)
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(outcome_of, self.queue, priority=1)
            until(self.pending)
            self.client.close()
            self.assertRaises(gpuarb.Cancelled, waiting.result)
        self.assertRaisesRegex(gpuarb.Error, "closed", outcome_of, self.queue)

    def test_threads_share_a_queue(self):
        with ThreadPoolExecutor(8) as pool:
            outcomes = pool.map(lambda i: outcome_of(self.queue, priority=i % 3), range(400))
        self.assertEqual(set(outcomes), {"ok"})

    def test_a_forked_child_gets_its_own_connection(self):
        with warnings.catch_warnings(), self.queue.request() as request:
            warnings.simplefilter("ignore")
            self.in_child(lambda: not request.__exit__(None, None, None)
                          and until(lambda: outcome_of(self.queue, priority=20) == "ok"))
            until(lambda: len(self.client.status()["queues"]) == 1)
            self.assertEqual(self.pending(), 1)
        self.assertEqual(request.wait().outcome, "ok")

    def test_requests_outlive_the_daemon_with_one_warning_for_each_outage(self):
        control("pause", self.name)
        with warnings.catch_warnings(record=True) as warned, ThreadPoolExecutor() as pool:
            warnings.simplefilter("always")
            waiting = pool.submit(outcome_of, self.queue, priority=1)
            until(self.pending)
            DAEMON.kill()
            self.assertEqual(waiting.result(), "unmanaged")
            late_queue = self.client.queue("late", priority=20)
            for queue in self.queue, late_queue, late_queue:
                self.assertEqual(outcome_of(queue), "unmanaged")
            self.assertEqual([each.category for each in warned], [gpuarb.UnmanagedWarning])

            DAEMON.start()
            until(lambda: len(self.client.status()["queues"]) == 2)
            until(lambda: outcome_of(late_queue) == "ok")
            self.assertEqual(self.queue_status("late")["asked"]["priority"], 20)
            warned.clear()
            DAEMON.kill()
            self.assertEqual({outcome_of(late_queue) for _ in range(3)}, {"unmanaged"})
            self.assertEqual(len(warned), 1)
            DAEMON.start()

    def test_a_stopped_daemon_does_not_block_the_event_loop(self):
        async def enter():
            async with self.queue.request(priority=1):
                pass

        async def scenario():
            task = asyncio.create_task(enter())
            await asyncio.sleep(0)
            self.assertFalse(task.done())
            await task

        DAEMON.process.send_signal(signal.SIGSTOP)
        try:
            run_async(scenario())
        finally:
            DAEMON.process.send_signal(signal.SIGCONT)


if __name__ == "__main__":
    with DAEMON:
        main()
