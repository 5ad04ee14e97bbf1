"""Times uncontested requests of the Python package: `python_requests.py BUILD SOCKET SAMPLES`.

Prints a JSON list of figures. Each is the median time from making a request to having left it,
less that of a block which does nothing.
"""
import asyncio
import contextlib
import ctypes
import json
import statistics
import sys
import time

IDLE_S = 0.001  # long enough for the daemon to go to sleep


class Nothing:
    def request(self, stream, label):
        return contextlib.nullcontext()


async def plain(queue, stream):
    began = time.perf_counter_ns()
    with queue.request(stream, label="request-1234") as request:
        pass
    return time.perf_counter_ns() - began, request


async def asynchronous(queue, stream):
    began = time.perf_counter_ns()
    async with queue.request(stream, label="request-1234") as request:
        pass
    return time.perf_counter_ns() - began, request


async def median_us(timed, queue, stream, samples, idle_s):
    times = []
    for _ in range(samples):
        elapsed_ns, request = await timed(queue, stream)
        times.append(elapsed_ns)
        if request:
            assert request.wait().outcome == "ok"
        if idle_s:
            time.sleep(idle_s)
    return statistics.median(times) / 1000


def cuda_stream():
    cuda, context, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
                or cuda.cuCtxSetCurrent(context)
                or cuda.cuStreamCreateWithPriority(ctypes.byref(stream), 1, 0))
    return stream


async def measure(client, samples):
    streams = {"no stream": None}
    if client.status()["devices"][0]["backend"] == "cuda":
        streams["stream"] = cuda_stream()
    queue, figures = client.queue("python"), []
    for name, timed, goal in ("plain", plain, 15), ("async", asynchronous, 40):
        empty_us = await median_us(timed, Nothing(), None, samples, 0)
        for variant, stream in streams.items():
            for idle_s, count in (0, samples), (IDLE_S, min(samples, 300)):
                added_us = await median_us(timed, queue, stream, count, idle_s) - empty_us
                figures.append({"name": f"{name}{', after idling' if idle_s else ''}",
                                "variant": variant, "unit": "us", "value": added_us,
                                "at_most": goal, "advisory": bool(idle_s)})
    return figures


def main(build, socket, samples):
    ctypes.CDLL(f"{build}/lib/libgpuarb-client.so.0")
    sys.path.insert(0, f"{build}/python")
    import gpuarb

    with gpuarb.Client(socket) as client:
        print(json.dumps(asyncio.run(measure(client, int(samples)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
